"""Words: the tokeniser, hashed terms, and what is built on them: vectors, BM25 and exemplars."""
