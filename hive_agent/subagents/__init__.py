"""Subagents: a tree of conversations under one agent, in its process and on its hive.

`policy` decides what is allowed, `tree` keeps who exists and their mail, `mail` checks that mail,
and `running` starts and stops them.
"""
