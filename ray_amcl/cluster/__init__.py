"""Starting or joining Ray, the trainer as an actor, and sweeps under Tune.

`session`, `sweep` and `workers` can be imported before Ray is, and must be: see `session.connected`.
"""
