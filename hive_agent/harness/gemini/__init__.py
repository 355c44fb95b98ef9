"""Google's Gemini CLI, as a preset of the `acp` harness."""
