"""Tells a person of alerts and questions.

`watcher.py` finds what holds now, `grouping.py` decides what is news, and `notifier.py` stores that
and hands it to each receiver.
"""
