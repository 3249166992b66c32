"""Starting or joining Ray, the trainer as an actor, and sweeps under Tune.

`session`, `sweep` and `workers` must be imported before Ray is: see `session.connected`.
"""
