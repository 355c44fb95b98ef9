"""Shared budgets. `allotting` decides, `settling` reads and writes, and `service` does so again
whenever an agent spends."""
