"""Adds, changes and finds people, teams and outside agents."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.conf import settings
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import models

from reviews.audit import log
from reviews.errors import Conflict, Invalid, NotFound
from reviews.teams.access import require_admin
from reviews.teams.models import Agent, Membership, Role, Team, User


@contextmanager
def _refusing_invalid() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        problems = (
            " ".join(messages) if field == "__all__" else f"{field}: {' '.join(messages)}"
            for field, messages in error.message_dict.items()
        )
        raise Invalid(" ".join(problems)) from error


def require_valid(instance: models.Model) -> None:
    with _refusing_invalid():
        instance.full_clean()


def save_valid(instance: models.Model) -> None:
    require_valid(instance)
    instance.save()


def user_named(name: str) -> User:
    if user := User.objects.filter(username__iexact=name.strip()).first():
        return user
    raise NotFound(f"There is no user named {name!r}.")


def team_named(name: str) -> Team:
    """Finds the team of that name, or creates it."""
    name = name.strip()
    with _refusing_invalid():
        Team(name=name).clean_fields()
    return Team.objects.get_or_create(name__iexact=name, defaults={"name": name})[0]


@log.atomic()
def add_user(name: str, *, password: str | None = None, **fields: Any) -> User:
    user = User(username=name.strip(), **fields)
    if password is not None:
        try:
            validate_password(password, user)
        except ValidationError as error:
            raise Invalid(" ".join(error.messages)) from error
    user.set_password(password)
    save_valid(user)
    return user


@log.atomic()
def update_user(*, actor: User | None, user: User) -> None:
    """Stores a changed account, unless no admin would be left who can sign in. No actor means a command."""
    # Locked, so that two admins who remove each other at once cannot both succeed.
    admins = list(User.objects.filter(is_admin=True, is_active=True).order_by("pk").select_for_update(no_key=True))
    require_admin(actor and User.objects.get(pk=actor.pk), "change an account")
    require_valid(user)
    if [each for each in admins if _can_administer(each)] == [user] and not _can_administer(user):
        raise Conflict("This is the last admin who can sign in. Make someone else an admin first.")
    user.save()


def _can_administer(user: User) -> bool:
    has_single_sign_on = bool(user.email and settings.SOCIALACCOUNT_PROVIDERS["openid_connect"]["APPS"])
    return user.is_admin and user.is_active and (user.has_usable_password() or has_single_sign_on)


def end_access(instance: User, update_fields: frozenset[str] | None, **signal: Any) -> None:
    """Ends the sessions and deletes the tokens of an account that is being closed or reopened.

    It runs on every save, so that no caller can leave it out. Reopening counts too, for an account that was closed
    with `update()` or by an earlier release.
    """
    if instance.pk is None or (update_fields and "is_active" not in update_fields):
        return
    salt = secrets.token_hex(16)
    if User.objects.filter(pk=instance.pk).exclude(is_active=instance.is_active).update(session_salt=salt):
        instance.session_salt = salt
        instance.tokens.all().delete()


def default_role(*, is_auditor: bool) -> Role:
    """The role to give when none is named. An auditor should change nothing, so is a viewer."""
    return Role.VIEWER if is_auditor else Role.APPROVER


@log.atomic()
def set_role(user: User, team_name: str, role: str | None = None) -> Membership:
    """Makes the person a member of the team. With no role given, a member keeps the one that they have."""
    team = team_named(team_name)
    if role:
        return Membership.objects.update_or_create(user=user, team=team, defaults={"role": role})[0]
    return Membership.objects.get_or_create(
        user=user, team=team, defaults={"role": default_role(is_auditor=user.is_auditor)}
    )[0]


@log.atomic()
def add_agent(name: str, team_name: str) -> Agent:
    save_valid(agent := Agent(name=name.strip(), team=team_named(team_name)))
    return agent
