"""Which records of a heap to keep."""
