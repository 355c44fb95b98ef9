"""What every other layer builds on. Nothing here talks to the broker."""
