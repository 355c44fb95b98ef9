"""Finds a nats-server, or fetches one. Nothing else in the product downloads anything."""
