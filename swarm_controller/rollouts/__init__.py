"""Rollouts. `verdict` decides, `steps` says what follows, and `writing` makes the agents' keys
match. `service` does that for as long as one is open, and `commands` for the operator."""
