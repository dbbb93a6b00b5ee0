"""Looks through the whole repository, for the first message and for the tools."""
