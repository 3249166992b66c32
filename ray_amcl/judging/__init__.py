"""Blind comparison of replies by people, as in both papers."""
