"""The path at which migration 0015, which is released and never changes, finds its default."""

from reviews.repositories.models.settings import all_inheritable

__all__ = ["all_inheritable"]
