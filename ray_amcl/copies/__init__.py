"""Finds near-copies of conversations, for leaks, splits, duplicates and exports alike."""
