"""Plays one pull request through a scratch repository, to prove the adapter and the settings on a real host."""
