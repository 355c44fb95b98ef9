"""What an operator can do to a running swarm."""
