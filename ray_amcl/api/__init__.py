"""What a program calls: a run in this process, a finished one, its own loop, the checks."""
