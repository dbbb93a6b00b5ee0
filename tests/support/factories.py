import uuid
from datetime import timedelta

import factory
from django.utils import timezone
from factory.django import DjangoModelFactory, Password

from reviews.approvals.models import Approval, Rule
from reviews.approvals.opening import Draft, open_approval
from reviews.jobs.models import Job
from reviews.jobs.queue import schedule
from reviews.teams.models import Agent, Membership, Team, User
from reviews.teams.tokens import find_token

PASSWORD = "correct horse battery staple"


class TeamFactory(DjangoModelFactory):
    class Meta:
        model = Team

    name = factory.Sequence("team-{}".format)


class UserFactory(DjangoModelFactory):
    class Meta:
        model = User

    username = factory.Sequence("user-{}".format)
    email = factory.LazyAttribute(lambda user: f"{user.username}@example.invalid")
    password = Password(PASSWORD)


class MembershipFactory(DjangoModelFactory):
    class Meta:
        model = Membership

    team = factory.SubFactory(TeamFactory)
    user = factory.SubFactory(UserFactory)
    role = "approver"


class AgentFactory(DjangoModelFactory):
    class Meta:
        model = Agent

    team = factory.SubFactory(TeamFactory)
    name = factory.Sequence("agent-{}".format)


class RuleFactory(DjangoModelFactory):
    class Meta:
        model = Rule

    name = factory.Sequence("rule-{}".format)
    position = factory.Sequence(int)
    condition = "true"


def member(team, role, name):
    return MembershipFactory(team=team, role=role, user__username=name).user


def refund(amount=100, **fields):
    """A draft such as an outside agent sends."""
    defaults = {"tool": "refund", "source": "shop", "allowed_decisions": ["approve", "edit", "reject"]}
    return Draft(args={"order": "A-1", "amount": amount}, **defaults | fields)


def approval_of(team, *drafts, **fields):
    defaults = {"thread": str(uuid.uuid4()), "key": "1", "title": "Refund", "expires_at": timezone.now() + timedelta(1)}
    return open_approval(Approval(team=team, **defaults | fields), drafts or [refund()])


def holder_of(token):
    """Whom the API would take this token for."""
    found = find_token(token)
    return found.holder if found and not found.is_expired else None


def job_due_at(at, kind, subject, lane=None):
    schedule(kind, subject, lane=lane)
    Job.objects.filter(kind=kind, subject=str(subject)).update(due_at=at)


def opened_by(login):
    """The columns of a pull request whose author is known only by their login."""
    return {"author": login, "contributors": [{"how": "opened", "name": login, "marks": [f"login:{login.lower()}"]}]}
