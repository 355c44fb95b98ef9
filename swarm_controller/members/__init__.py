"""Who is in the swarm. All of this needs its directory, with `swarm.toml` and the keys."""
