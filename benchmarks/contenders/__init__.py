"""What is compared. Each runs in a process of its own, and none imports another's library."""
