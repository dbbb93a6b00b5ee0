"""The models: what they are told, how each is called, and what is kept of a conversation."""
