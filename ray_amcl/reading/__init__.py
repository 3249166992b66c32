"""Files to whole conversations, each with its place."""
