"""`./run bench`: the product beside its floor and its peers.

Each module of `measures` sets a stage and takes figures. What it compares is in `contenders`, each
of which runs in a process of its own. docs/reference/performance.md has the method.
"""
