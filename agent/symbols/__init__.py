"""Definitions and their uses, found by a real parser."""
