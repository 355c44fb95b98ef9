"""Turns: taking mail, running a harness on it, and acting on how that ended."""
