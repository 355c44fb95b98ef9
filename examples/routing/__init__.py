"""A network that configures itself: an agent on each node, and no routing daemon."""
