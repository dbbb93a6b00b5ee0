"""The path at which migration 0014, which is released and never changes, finds its validator."""

from reviews.repositories.models.connection import validate_name_patterns

__all__ = ["validate_name_patterns"]
