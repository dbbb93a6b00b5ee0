import itertools
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.utils import timezone

from reviews.approvals.choices import Choice
from reviews.approvals.deciding import decide
from reviews.approvals.models import Approval
from reviews.approvals.rights import decidable, decidable_by
from reviews.approvals.state import proposal_states
from reviews.gate.reasons import Reason
from reviews.pulls.models import PullRequest, Review
from reviews.repositories.models import Repository
from reviews.teams.access import roles_of
from reviews.web.accounts import invitations
from reviews.web.accounts.models import Invitation
from reviews.web.inbox import activity, paging
from reviews.web.inbox.rows import Row
from reviews.web.templatetags.inbox_rows import inbox_rows
from tests.support.factories import AgentFactory, RuleFactory, TeamFactory, approval_of, refund
from tests.support.pipeline import sign


def waiting_for(person, roles):
    return Approval.objects.filter(decidable_by(person, roles), status=Approval.Status.PENDING)


@pytest.fixture
def listed(client):
    def titles(user, query=""):
        client.force_login(user)
        return [row.title for row in client.get(f"/?{query}").context["page"].rows]

    return titles


@pytest.fixture
def stored_review(team):
    repository = Repository.objects.create(name="acme/app", team=team, kind="gitea", url="http://localhost/acme/app")
    numbers = itertools.count(1)

    def store(title, status, *, state="open", head="a", **fields):
        facts = {"title": title, "state": state, "head_sha": head, "seen_at": timezone.now()}
        pull = PullRequest.objects.create(repository=repository, number=next(numbers), **facts)
        ended_at = None if status in Review.UNDER_WAY else timezone.now()
        return Review.objects.create(pull=pull, head_sha="a", status=status, **{"ended_at": ended_at} | fields)

    return store


def in_hours(hours):
    return timezone.now() + timedelta(hours=hours)


def test_escalated_approvals_come_first_and_then_those_with_least_time(listed, team, lead):
    approval_of(team, title="later", expires_at=in_hours(9))
    approval_of(team, title="sooner", expires_at=in_hours(1))
    approval_of(team, title="escalated", expires_at=in_hours(50), escalated_at=timezone.now())
    approval_of(team, title="overdue", expires_at=in_hours(-1))
    assert listed(lead) == ["escalated", "sooner", "later"]


def test_what_i_cannot_decide_is_under_way_instead(listed, team, lead, colead):
    lead.host_login = "@Author"
    lead.save()
    approval_of(team, title="mine", contributors=["login:author"])
    approval_of(team, title="theirs", assignee=colead)
    approval_of(team, title="assigned", assignee=lead)
    assert listed(lead) == ["assigned"]
    assert listed(lead, "tab=under-way") == ["mine", "theirs"]


@pytest.mark.parametrize("action", ["ask", "senior", "two_people"])
def test_the_waiting_tab_agrees_with_the_guard_after_every_step(team, lead, colead, senior, action):
    RuleFactory(team=team, condition="args.amount == 999", action="senior")
    RuleFactory(team=team, action=action)
    people = {lead: "approver", colead: "approver", senior: "senior"}
    steps = [(lead, "approve", 0), (lead, "edit", 5), (lead, "edit", 999), (senior, "approve", 0), (senior, "edit", 6)]
    seconds = [(colead, "edit", 7), (senior, "approve", 0), (colead, "reject", 0)]
    for first, second in itertools.product(steps, seconds if action == "two_people" else seconds[1:2]):
        approval = approval_of(team)
        for who, kind, amount in (first, second):
            if mine := decidable(who, people[who], approval, proposal_states(approval)):
                choice = Choice(str(mine[0].proposal.pk), kind, {"amount": amount} if amount else None)
                approval = decide(actor=who, approval_id=approval.pk, digest=approval.digest, choices=[choice])
            current = proposal_states(approval)
            for person, role in people.items():
                is_listed = waiting_for(person, {team.pk: role}).filter(pk=approval.pk).exists()
                assert is_listed == bool(decidable(person, role, approval, current)), (person, first, second)


def test_what_is_left_for_a_senior_no_longer_waits_for_me(team, lead, senior):
    RuleFactory(team=team, condition="args.amount > 200", action="senior")
    approval = approval_of(team, refund(100), refund(300))
    choice = Choice(str(proposal_states(approval)[0].proposal.pk), "approve")
    decide(actor=lead, approval_id=approval.pk, digest=approval.digest, choices=[choice])
    assert [waiting_for(each, roles_of(each)).count() for each in (lead, senior)] == [0, 1]


@pytest.mark.parametrize(("who", "titles"), [("viewer", 1), ("auditor", 1), ("admin", 1), ("outsider", 0)])
def test_people_who_only_read_start_with_what_is_under_way(listed, request, team, who, titles):
    approval_of(team)
    assert len(listed(request.getfixturevalue(who))) == titles


def test_no_tab_shows_another_teams_work(listed, stored_review, team, outsider):
    approval_of(team)
    for status in ("drafting", "failed", "posted"):
        stored_review(status, status)
    assert [listed(outsider, f"tab={tab}") for tab in ("under-way", "attention", "done")] == [[], [], []]


def test_only_trouble_that_still_matters_needs_attention(listed, stored_review, lead):
    stored_review("failed", "failed")
    stored_review("delayed", "posting", is_delayed=True)
    stored_review("on its way", "posting")
    stored_review("closed since", "failed", state="closed")
    stored_review("pushed since", "failed", head="b")
    Review.objects.create(pull=stored_review("reviewed since", "failed").pull, head_sha="a", status="posted")
    Repository.objects.update(poll_error="The token is revoked.")
    assert listed(lead, "tab=attention") == ["The host cannot be asked for pull requests", "delayed", "failed"]


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("q=+CART+price", 1),
        ("q=acme/app%2312", 1),
        ("q=%2313", 0),
        ("q=writer", 1),
        ("q=%25", 0),
        ("q=%00", 0),
        ("repository=7", 1),
        ("severity=Minor", 1),
        ("severity=critical", 0),
        ("repository=x&severity=y&tab=z&start=-1", 2),
    ],
)
def test_search_and_filters_are_read_from_the_url(listed, team, lead, query, found):
    Repository.objects.bulk_create([Repository(pk=7, name="acme/app", team=team, kind="gitea", url="http://localhost")])
    context = {"repository": "acme/app", "repository_id": 7, "number": 12, "author": "writer"}
    review = approval_of(team, title="Price the cart", context=context)
    Approval.objects.filter(pk=review.pk).update(severities={"major": 1})
    approval_of(team)
    assert len(listed(lead, query)) == found


@pytest.mark.parametrize("tab", ["under-way", "done"])
def test_pages_hold_every_row_once(client, monkeypatch, stored_review, team, lead, viewer, tab):
    monkeypatch.setattr(paging, "PAGE_SIZE", 2)
    agent, moment = AgentFactory(team=team), timezone.now()
    for number in range(3):
        approval_of(team, title=f"{number}", agent=agent)
        sign(lead, approval_of(team, title=f"{number}", agent=agent))
        stored_review(f"{number + 3}", "queued")
        stored_review(f"{number + 3}", "posted", ended_at=moment)
    Approval.objects.filter(status="decided").update(settled_at=moment)
    client.force_login(viewer)
    pages = [client.get("/", {"tab": tab}).context["page"]]
    while pages[-1].next:
        pages.append(client.get("/", {"tab": tab, "start": pages[-1].next}).context["page"])
    assert sorted(row.title for page in pages for row in page.rows) == list("012345")


def test_an_empty_portal_guides_only_its_admin(client, admin, lead):
    for user, guided in ((admin, True), (lead, False)):
        client.force_login(user)
        assert ("/admin/pulls/repository/add/" in client.get("/").text) == guided


def test_the_list_of_what_is_left_follows_each_step_and_can_be_hidden(client, admin, settings):
    def left():
        return [step.title.split()[-1] for step in client.get("/").context["steps"] if not step.is_done]

    client.force_login(admin)
    assert left() == ["team", "people", "host", "gate", "accounts", "model"]
    team = TeamFactory()
    invitations.invite(Invitation(email="new@example.invalid", team=team, role="viewer"), actor=admin)
    assert left() == ["people", "host", "gate", "accounts", "model"]
    invitations.invite(Invitation(email="next@example.invalid", team=team, role="approver"), actor=admin)
    Repository.objects.create(name="app", team=team, kind="git", url="/srv/app")
    assert left() == ["gate", "accounts", "model"]
    Repository.objects.update(gate="findings")
    assert left() == ["model"]
    settings.REVIEW_MODEL = "openai:any"
    assert "Set up Countersign" not in client.get("/").text
    settings.REVIEW_MODEL = ""
    assert "Set up Countersign" not in client.post("/first-run/hide/", follow=True).text


@pytest.mark.parametrize(("tab", "queries"), [("waiting", 12), ("under-way", 13), ("attention", 12), ("done", 13)])
def test_a_tab_takes_a_fixed_number_of_queries(
    client, django_assert_num_queries, stored_review, team, lead, colead, tab, queries
):
    for status in ("queued", "failed", "posted", "clean") * 2:
        stored_review(status, status, approval=approval_of(team, assignee=colead))
        approval_of(team, assignee=lead)
    client.force_login(lead)
    with django_assert_num_queries(queries):
        client.get("/", {"tab": tab})


def test_a_poll_is_answered_with_nothing_until_its_team_has_news_or_it_is_old(
    client, django_assert_num_queries, team, lead, monkeypatch
):
    def poll(version=""):
        return client.get("/", headers={"HX-Request": "true", "Inbox-Version": version})

    client.force_login(lead)
    approval_of(team, title="First")
    monkeypatch.setattr(activity, "SETTLING", timedelta(hours=1))
    assert (poll()["Inbox-Version"], poll().status_code) == ("", 200)
    monkeypatch.setattr(activity, "SETTLING", timedelta(0))
    monkeypatch.setattr(activity, "time", SimpleNamespace(time=lambda: 0))
    version = poll()["Inbox-Version"]
    approval_of(TeamFactory())
    with django_assert_num_queries(5):
        assert poll(version).status_code == 204
    approval_of(team, title="Second")
    assert "Second" in (fresh := poll(version)).text
    monkeypatch.setattr(activity, "time", SimpleNamespace(time=lambda: activity.STALE_SECONDS))
    assert poll(fresh["Inbox-Version"]).status_code == 200


def test_severity_counts_in_the_order_until_time_is_short(listed, team, lead):
    for title, hours in (("nit", 20), ("major", 30), ("critical", 30), ("minor", 1)):
        approval = approval_of(team, title=title, expires_at=in_hours(hours))
        Approval.objects.filter(pk=approval.pk).update(severities={title: 1})
    for title, context in (("nothing found", {}), ("exception", {"after_the_fact": True})):
        approval = approval_of(team, title=title, expires_at=in_hours(10), context={"repository": "app", **context})
        Approval.objects.filter(pk=approval.pk).update(kind="verdict")
    assert listed(lead) == ["minor", "critical", "exception", "major", "nothing found", "nit"]


@pytest.mark.parametrize("tab", ["waiting", "done"])
def test_a_pull_requests_name_finds_that_one_and_branches_are_searched(listed, team, lead, tab):
    for name in ("acme/web", "acme/web-admin"):
        repository = Repository.objects.create(name=name, team=team, kind="gitea", url=f"http://localhost/{name}")
        for number in (7, 17):
            title = f"{name} {number}, for web 7"
            facts = {"title": title, "head_ref": f"Fix/{name[5:]}-{number}x", "seen_at": timezone.now()}
            pull = PullRequest.objects.create(repository=repository, number=number, **facts)
            approval = approval_of(team, title=title, context={"repository_id": repository.pk, "number": number})
            Review.objects.create(pull=pull, status="waiting", approval=approval, ended_at=timezone.now())
    for search in ("web%237", "ACME/Web!7", "fix/web-7x"):
        assert listed(lead, f"tab={tab}&q={search}") == ["acme/web 7, for web 7"]
    assert len(listed(lead, f"tab={tab}&q=%237")) == 2


def test_a_row_shows_what_people_typed_as_text(client, stored_review, lead):
    trick = '"><script>x</script>'
    review = stored_review(trick, "failed", error=trick)
    PullRequest.objects.update(author=trick)
    Repository.objects.update(name=trick)
    client.force_login(lead)
    listed = client.get("/", {"tab": "done"}).text.partition('id="rows"')[2]
    assert review.get_absolute_url() in listed and "<script" not in listed
    assert listed.count("&quot;&gt;&lt;script&gt;x") == 5  # The title twice, the repository, the author and the error.


@pytest.mark.parametrize(("tab", "said"), [("waiting", "gate failing"), ("attention", "blocked")])
def test_a_row_says_once_that_its_gate_fails(tab, said):
    row = Row(url="/", title="Refunds", place="shop", status="blocked", gate=Reason.EXPIRED)
    shown = inbox_rows([row], 1, tab, "").lower()
    assert shown.count(said) == shown.count("blocked") + shown.count("gate failing") == 1
