"""A repository on this machine."""
