"""Measures the real stack. docs/performance.md gives the method and the figures."""
