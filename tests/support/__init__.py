"""What tests share: a real swarm in a temporary directory, and programs for it to run."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
