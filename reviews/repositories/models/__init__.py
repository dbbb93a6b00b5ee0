from reviews.repositories.models.connection import Connection, Patterns, TeamPattern, split_patterns
from reviews.repositories.models.credential_fault import CredentialFault
from reviews.repositories.models.repository import (
    AnotherRepository,
    Lesson,
    MutedRule,
    Repository,
    has_reviewed_commits,
    pin,
    twin_of,
)
from reviews.repositories.models.settings import (
    ADDITIVE,
    INHERITABLE,
    PATTERN_LISTS,
    BaseFiles,
    ReviewSettings,
    TeamDefaults,
)
