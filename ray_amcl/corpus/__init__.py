"""Conversations to pairs, splits and sources, as arrays."""
