"""Who counts as a contributor. The page, the inbox and the guard on a decision must agree."""

from dataclasses import asdict
from importlib import import_module

import pytest
from django.apps import apps
from django.utils import timezone

from reviews.approvals.choices import Choice
from reviews.approvals.deciding import decide
from reviews.approvals.models import Approval
from reviews.approvals.rights import decidable_by, why_not_independent
from reviews.audit import origin
from reviews.errors import Forbidden
from reviews.hosts.protocol import Person, Pull, PullCommit, PullRef, Push, Verdict
from reviews.jobs.kinds import Kind
from reviews.pulls import contributors
from reviews.pulls.models import PullRequest, Review
from reviews.pulls.rounds import verdict_draft
from reviews.repositories.models import Repository
from reviews.teams.access import roles_of
from reviews.teams.host_accounts import HostAccount
from tests.support.factories import approval_of
from tests.support.pipeline import jobs, save_changes

HOST, OTHER_HOST = "https://code.example.invalid/api/v1", "https://other.example.invalid/api/v1"
ON_HOST = {"host_accounts": [asdict(HostAccount(HOST, "7", "Octo", linked_as="octo"))]}
ELSEWHERE = {"host_accounts": [asdict(HostAccount(OTHER_HOST, "7", "octo", linked_as="octo"))]}
UNKNOWN = {"host_login": "octo", "host_accounts": [asdict(HostAccount(HOST, "", "octo", "", "octo", False))]}


def row_in(team, number=1, *, api_url=HOST, author="author", **settings):
    kind = "gitea" if api_url else "git"
    fields = {"team": team, "kind": kind, "api_url": api_url, "url": f"{api_url}/app", "gate": "sign-off"}
    repository = Repository.objects.get_or_create(name="app", defaults=fields | settings)[0]
    row = PullRequest(repository=repository, number=number, state="open", author=author, seen_at=timezone.now())
    contributors.add_opener(row, pull(author=author))
    row.save()
    return row


def pull(**fields):
    return Pull(PullRef(1), "open", "a" * 40, "b" * 40, "Title", **fields)


def change(user, **fields):
    for name, value in fields.items():
        setattr(user, name, value)
    user.save()


def is_barred(row, user):
    row.save()
    barred = bool(contributors.why_barred(row, user))
    assert PullRequest.objects.filter(contributors.not_barred(user), pk=row.pk).exists() != barred
    linked = contributors.is_linked(user, row.repository)
    assert PullRequest.objects.filter(contributors.linked(user), pk=row.pk).exists() == linked
    approval = approval_of(row.repository.team, **contributors.approval_fields(row))
    may_decide = not barred and (linked or row.repository.authors_may_decide)
    assert (why_not_independent(user, approval) is None) == may_decide
    assert Approval.objects.filter(decidable_by(user, roles_of(user)), pk=approval.pk).exists() == may_decide
    return barred


@pytest.mark.parametrize(
    ("account", "person", "is_same"),
    [
        pytest.param(ON_HOST, Person("renamed", "7"), True, id="a renamed login"),
        pytest.param(ON_HOST | {"host_login": "octo"}, Person("octo", "8"), False, id="a login taken over"),
        pytest.param(ON_HOST | {"host_login": "second"}, Person("Second", "8"), True, id="a second, typed account"),
        pytest.param(ON_HOST, Person("OCTO"), True, id="a login with no id"),
        pytest.param(ELSEWHERE, Person("octo", "7"), False, id="the same id on another host"),
        pytest.param(UNKNOWN, Person("octo", "8"), True, id="a login that the host did not know"),
        pytest.param({"host_login": "@Straße"}, Person("STRASSE", "8"), True, id="a typed login"),
        pytest.param({}, Person("Lead", "8"), True, id="the user name, for want of a login"),
        pytest.param(ON_HOST, Person("lead", "8"), False, id="the user name, beside a login"),
        pytest.param({"email": "l@example.invalid"}, Person(email=" L@Example.invalid"), True, id="their address"),
        pytest.param({"other_emails": ["h@example.invalid"]}, Person(email="h@example.invalid"), True, id="another"),
        pytest.param(ON_HOST, Person(email="7+octo@users.noreply.github.com"), True, id="GitHub's private address"),
        pytest.param(ON_HOST, Person(email="7-octo@users.noreply.gitlab.com"), True, id="GitLab's private address"),
        pytest.param(ON_HOST, Person(email="octo@noreply.example.invalid"), True, id="Gitea's private address"),
        pytest.param(ON_HOST, Person(email="octo@example.invalid", name="octo"), False, id="a namesake"),
        pytest.param({"email": ""}, Person(name="a\0\udc80" * 500), False, id="nothing in common"),
    ],
)
def test_a_person_is_recognised_by(team, lead, account, person, is_same):
    change(lead, **account)
    row = row_in(team)
    contributors.add_contributions(row, [], [Push("a" * 40, person)])
    assert is_barred(row, lead) == is_same


@pytest.mark.parametrize(
    ("account", "is_linked"),
    [({}, False), (ON_HOST, True), (ELSEWHERE, False), ({"host_login": "octo"}, True), (UNKNOWN, False)],
)
def test_a_person_is_linked_by_an_account_or_a_login_that_may_be_one(team, lead, account, is_linked):
    change(lead, **account)
    assert contributors.is_linked(lead, row_in(team).repository) == is_linked


def test_every_way_of_contributing_counts_and_none_is_forgotten(team, lead):
    change(lead, **ON_HOST)
    me, other = Person("octo", "7"), Person("other", "9")
    rows = [row_in(team, number) for number in range(7)]
    contributors.add_opener(rows[0], pull(author="octo", author_id="7"))
    contributors.add_contributions(rows[1], [PullCommit("a", [other, me], other)], [Push("a", me)])
    contributors.add_contributions(rows[2], [PullCommit("a", [other], me)], [])
    contributors.add_contributions(rows[3], [], [Push("a", me)])
    contributors.add_opener(rows[4], pull(author="deps[bot]", author_is_bot=True, assignees=[me]))
    contributors.inherit(rows[5], rows[3])
    contributors.add_opener(rows[6], pull(author="author", assignees=[me]))
    for row in rows:
        contributors.add_contributions(row, [PullCommit("b", [other], other)], [Push("b", other)])
    assert [contributors.how_contributed(row, lead) for row in rows] == [*contributors.WAYS.values(), ""]


def test_an_author_who_was_known_only_by_login_stays_barred_after_a_rename(team, lead):
    change(lead, host_login="octo")
    row = row_in(team, author="Octo")
    assert is_barred(row, lead)
    contributors.add_opener(row, pull(author="renamed", author_id="7"))
    row.author = "renamed"
    assert is_barred(row, lead)


def test_in_local_git_an_address_links_a_person_and_a_name_stands_for_a_login(team, lead, senior, colead):
    change(lead, email="lead@example.invalid", host_login="")
    change(senior, host_login="The Senior")
    row = row_in(team, api_url="", author="L")
    by = [Person(email="lead@example.invalid", name="L"), Person(email="s@example.invalid", name="The Senior")]
    contributors.add_contributions(row, [PullCommit("a", by, by[0])], [])
    assert [is_barred(row, each) for each in (lead, senior, colead)] == [True, True, False]
    assert contributors.is_linked(lead, row.repository)
    assert contributors.names_of(row) == ["lead@example.invalid", "s@example.invalid"]


def test_where_authors_may_decide_nobody_is_barred_or_needs_a_link(team, lead):
    row = row_in(team, author="lead", authors_may_decide=True)
    assert not is_barred(row, lead)
    assert contributors.how_contributed(row, lead) == "opened it"


def test_each_contributor_is_named_once_and_never_by_a_name_that_a_commit_chose(team):
    row = row_in(team, author="")
    contributors.add_opener(row, pull(author="octo", author_id="7"))
    authors = [
        Person(email="o@example.invalid"),
        Person("renamed", "7", "o@example.invalid"),
        Person(email="7+octo@users.noreply.github.com"),
        Person(email="x@example.invalid", name="deps[bot]"),
    ]
    for _ in range(2):
        contributors.add_contributions(row, [PullCommit("a", authors, Person())], [])
    assert contributors.names_of(row) == ["renamed", "x@example.invalid"]
    assert len(row.contributors) == 5


def test_an_admin_can_correct_the_link_of_another_but_cannot_free_themselves(team, lead, senior, admin):
    row = row_in(team)
    contributors.add_contributions(row, [], [Push("a", Person("one", "1")), Push("a", Person("two", "2"))])
    row.save()
    for person, login, actor in ((lead, "one", admin), (senior, "two", senior)):
        change(person, host_login=login)
        with origin.acting("admin", actor=actor.as_actor()):
            change(person, host_login="innocent")
    row.refresh_from_db()
    assert (is_barred(row, lead), is_barred(row, senior)) == (False, True)


def test_a_change_of_who_someone_is_makes_the_gates_of_their_teams_due(team, lead, outsider):
    row_in(team)
    change(lead, time_zone="Europe/Oslo")
    change(outsider, email="new@example.invalid")
    assert not jobs(Kind.GATE).exists()
    change(lead, other_emails=["home@example.invalid"])
    assert jobs(Kind.GATE).count() == 1


def waiting_on(row, **fields):
    review = Review.objects.create(pull=row, status="waiting")
    return approval_of(
        row.repository.team, verdict_draft(Verdict.APPROVE, "countersign"), thread=str(review.pk), **fields
    )


def test_a_waiting_approval_follows_new_contributors_and_the_repository(team, lead):
    change(lead, **ON_HOST)
    row = row_in(team)
    approval = waiting_on(row, **contributors.approval_fields(row))

    def refusal():
        approval.refresh_from_db()
        return why_not_independent(lead, approval)

    assert refusal() is None
    contributors.add_contributions(row, [], [Push("a", Person("octo", "7"))])
    row.save()
    contributors.update_approvals(row)
    assert "Authors may decide" in refusal()
    row.repository.authors_may_decide = True
    save_changes(row.repository)
    assert refusal() is None


@pytest.mark.parametrize("authors_may_decide", [False, True])
def test_an_approval_that_waited_through_the_upgrade_bars_whom_it_did(team, lead, senior, authors_may_decide):
    change(lead, host_login="straße")
    row = row_in(team, author="STRASSE", authors_may_decide=authors_may_decide)
    approval = waiting_on(row, needs_login=True, context={"author": row.author})
    import_module("reviews.approvals.migrations.0011_barred_contributors").bar_authors(apps, None)
    approval.refresh_from_db()
    assert approval.host == HOST
    assert [why_not_independent(each, approval) is None for each in (lead, senior)] == [authors_may_decide] * 2


@pytest.mark.parametrize("account", [{"host_login": "author"}, {}], ids=["a contributor", "not linked"])
def test_someone_who_is_not_independent_can_only_add_a_verdict_that_approves_nothing(team, lead, viewer, account):
    change(lead, **account)
    row = row_in(team)
    approval = waiting_on(row, **contributors.approval_fields(row))
    asked = str(approval.proposals.get().pk)

    def sign(actor, verdict, *choices):
        own = [verdict_draft(verdict)]
        return decide(actor=actor, approval_id=approval.pk, digest=approval.digest, choices=choices, own=own)

    for refused in (
        (lead, Verdict.APPROVE),
        (lead, Verdict.COMMENT, Choice(asked, "approve")),
        (lead, Verdict.REQUEST_CHANGES, Choice(asked, "reject")),
        (viewer, Verdict.COMMENT),
    ):
        with pytest.raises(Forbidden):
            sign(*refused)
    assert sign(lead, Verdict.REQUEST_CHANGES).is_pending
    assert [each.proposal.details["verdict"] for each in lead.decisions.all()] == ["request_changes"]
