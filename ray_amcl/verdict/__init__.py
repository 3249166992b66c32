"""Run folders to numbers."""
