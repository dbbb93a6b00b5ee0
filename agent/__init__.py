"""The review graph and all that it reads with. It knows nothing of Django."""
