"""Measuring a model on changes whose findings are known."""
