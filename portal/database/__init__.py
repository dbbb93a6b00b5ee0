"""Our database backend, its schema and its roles."""
