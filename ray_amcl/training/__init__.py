"""The trainer, and the loop of one run. Knows nothing of Ray."""
