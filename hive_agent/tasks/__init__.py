"""Claims a task, works on it or reviews it in a clone, and hands back the result.

Read `worker.py`, and then `working.py`.
"""
