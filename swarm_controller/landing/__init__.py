"""Lands checked work on each project's branch. `up` and `serve` run it. Begin with `lander.py`."""
