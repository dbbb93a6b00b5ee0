"""Learning what has changed on a host, by webhook or by polling."""
