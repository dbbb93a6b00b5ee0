"""The authentication backend, which accepts a user name or an email address, and the tokens in reset links.

Each session stores the backend's dotted path, so moving it would sign everyone out.
"""

import copy
from typing import Any

from django.contrib.auth.backends import ModelBackend
from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.db.models import Q
from django.http import HttpRequest

from reviews.teams.models import User


def people_called(typed: str) -> list[User]:
    """The accounts with this name or address, a match on the name first. Several may share an address."""
    if not (typed := typed.strip()):
        return []
    found = User.objects.filter(Q(username__iexact=typed) | Q(email__iexact=typed))
    return sorted(found, key=lambda user: user.username.lower() != typed.lower())


class NameOrEmailBackend(ModelBackend):
    def authenticate(
        self, request: HttpRequest | None, username: str | None = None, password: str | None = None, **others: Any
    ) -> User | None:
        people = people_called(username or "")
        if not people:
            User().set_password(password or "")  # So that an unknown name takes as long as a wrong password.
        return next((user for user in people if user.check_password(password or "") and user.is_active), None)


class ResetTokenGenerator(PasswordResetTokenGenerator):
    """Django's tokens, which also depend on the session salt, so that closing an account ends its links for good."""

    def make_token(self, user: Any) -> str:
        return super().make_token(_salted(user))

    def check_token(self, user: Any, token: str | None) -> bool:
        return super().check_token(user and _salted(user), token)


def _salted(user: Any) -> Any:
    salted = copy.copy(user)
    salted.password += user.session_salt
    return salted
