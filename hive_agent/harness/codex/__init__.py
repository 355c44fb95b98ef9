"""OpenAI's Codex, as a preset of the `acp` harness."""
