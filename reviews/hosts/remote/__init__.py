"""What the adapters for HTTP hosts share."""
