"""Tasks from end to end, which is both the agent and the controller."""
