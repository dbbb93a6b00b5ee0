"""Connecting, changing and following repositories, one at a time or by organisation."""
