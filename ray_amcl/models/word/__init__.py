"""The papers' ten models, which learn from scratch on the corpus's own words."""
