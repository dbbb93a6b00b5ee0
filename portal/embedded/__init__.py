"""The local PostgreSQL, Redis and processes behind `countersign up`."""
