"""The guard, the inbox and escalation agree on whether a host login is a person's own."""

import pytest

from reviews.approvals.models import Approval
from reviews.approvals.rights import decidable_by, is_barred_author
from reviews.approvals.settling import escalate_waiting
from reviews.hosts.protocol import Person
from reviews.teams.access import roles_of
from reviews.teams.identities import marks_of_person
from tests.support.factories import approval_of


@pytest.mark.parametrize(
    ("own", "author", "is_same"),
    [
        ("Straße", "Straße", True),
        ("STRASSE", "Straße", True),
        ("octo, @straße", "STRASSE", True),
        ("ΟΔΟΣ", "οδος", True),
        ("Ren\u00e9", "Rene\u0301", True),
        ("Strase", "Straße", False),
    ],
)
def test_one_rule_compares_logins(team, lead, own, author, is_same):
    lead.host_login = own
    lead.save()
    approval = approval_of(team, contributors=sorted(marks_of_person(Person(author))), assignee=lead)
    escalate_waiting()
    assert is_barred_author(lead, approval) == is_same
    assert Approval.objects.filter(decidable_by(lead, roles_of(lead))).exists() != is_same
    assert Approval.objects.get().is_stuck == is_same
