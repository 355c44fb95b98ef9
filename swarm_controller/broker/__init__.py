"""nats-server itself: finding it, its config, and having it read that config again."""
