"""The word tokeniser, and what is built on its words: vectors and exemplars."""
