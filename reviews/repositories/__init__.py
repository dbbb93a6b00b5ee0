"""Repositories and connections as they are stored, with their settings, credentials, lessons and mirrors."""
