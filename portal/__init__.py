"""Wiring, with no business rules: settings, URLs, the command line and the processes."""
