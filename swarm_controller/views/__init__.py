"""What an operator can ask of a running swarm. Nothing here writes."""
