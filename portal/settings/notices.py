"""Mail and chat notifications."""

NOTICES_SCHEDULE: list[tuple[str, float]] = []
