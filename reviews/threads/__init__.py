"""Each posted finding's life, and what was said in its thread."""
