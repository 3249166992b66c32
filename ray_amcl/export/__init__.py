"""Conversations back out, as a file that a trainer takes."""
