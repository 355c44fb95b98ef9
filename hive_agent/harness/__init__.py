"""What runs a turn. Each folder is one harness, with a `declaration.py` and a `harness.py`."""
