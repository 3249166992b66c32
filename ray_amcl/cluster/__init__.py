"""Starting or joining Ray, the trainer as an actor, and sweeps under Tune."""
