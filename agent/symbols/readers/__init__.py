"""Reads the names that a file binds, in each language."""
