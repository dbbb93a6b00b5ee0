"""The model, polling and limits."""
