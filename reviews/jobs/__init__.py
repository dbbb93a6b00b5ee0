"""The work that is due: its one record, whose turn it is, and how long it waits after a failure. Celery runs it."""
