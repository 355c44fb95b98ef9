"""The `command` harness: any program, one process a turn."""
