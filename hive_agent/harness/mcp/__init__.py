"""The harness behind `hive-agent mcp`, where somebody else's client does the thinking."""
