"""The review page: the diff, the drafts on it, and what can be done to the review."""
