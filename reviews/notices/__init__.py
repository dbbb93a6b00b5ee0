"""Tells people, by mail and chat, what waits for them. Nothing calls this package: it watches the approvals."""
