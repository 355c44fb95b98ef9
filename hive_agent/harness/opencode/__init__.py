"""OpenCode, as a preset of the `acp` harness."""
