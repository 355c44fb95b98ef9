"""A sandbox's only way out: to the model, with the real key and at a cost, and to allowed hosts.

Only `gateway`, `listening`, `calls`, `usage` and `apis` are light enough for an idle agent to
import.
"""
