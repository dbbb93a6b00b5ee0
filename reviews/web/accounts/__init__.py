"""Signing in, invitations and each person's own settings."""
