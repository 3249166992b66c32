"""Observation to mixture, and learning from the reward. One policy a file."""
