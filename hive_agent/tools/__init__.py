"""What a model can call. Each is written once, and offered to every harness that has tools."""
