"""Adding and finding people, teams and outside agents by the names that an operator types."""

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import models

from reviews.audit import log
from reviews.errors import Invalid, NotFound
from reviews.teams.models import Agent, Membership, Role, Team, User


def save_valid(instance: models.Model) -> None:
    try:
        instance.full_clean()
    except ValidationError as error:
        problems = (
            " ".join(messages) if field == "__all__" else f"{field}: {' '.join(messages)}"
            for field, messages in error.message_dict.items()
        )
        raise Invalid(" ".join(problems)) from error
    instance.save()


def user_named(name: str) -> User:
    if user := User.objects.filter(username__iexact=name.strip()).first():
        return user
    raise NotFound(f"There is no user named {name!r}.")


def team_named(name: str) -> Team:
    """A team is created on first mention."""
    team = Team.objects.filter(name__iexact=name.strip()).first()
    if team is None:
        save_valid(team := Team(name=name.strip()))
    return team


@log.atomic()
def add_user(name: str, *, password: str | None = None, **fields: str | bool) -> User:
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
def set_role(user: User, team_name: str, role: str = Role.APPROVER) -> Membership:
    return Membership.objects.update_or_create(user=user, team=team_named(team_name), defaults={"role": role})[0]


@log.atomic()
def add_agent(name: str, team_name: str) -> Agent:
    save_valid(agent := Agent(name=name.strip(), team=team_named(team_name)))
    return agent
