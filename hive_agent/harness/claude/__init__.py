"""The `claude` harness: Claude Code, driven through claude-agent-sdk."""
