"""What the pages, the inbox, the API and the command say that a merge waits for."""

import html
import io
import re
from contextlib import suppress

import pytest
from django.core.management import call_command
from django.utils import timezone

from reviews.gate.links import authors_url
from reviews.gate.models import Gate
from reviews.gate.reasons import AUTHORS_TURN, LEADS_TURN
from reviews.hosts.protocol import Verdict
from reviews.pulls import pull_requests
from reviews.pulls.models import PullRequest, Review, Revision
from reviews.repositories.models import Repository
from reviews.reviewing import observing
from reviews.reviewing.actions import withdraw_review
from tests.support.factories import opened_by
from tests.support.inbox import pulls_in_inbox
from tests.support.model_server import turns
from tests.support.pipeline import drafted, fresh, give_login, sign, work
from tests.web.forms import Form
from tests.web.scenes import CART, THREE, submit

pytestmark = pytest.mark.slow

ITEM = re.compile(r'<li class="(met|missing)" data-requirement="(\w+)">.*?<span class="detail">(.*?)</span>')


@pytest.fixture
def gated(repository, lead, colead):
    Repository.objects.update(gate="sign-off")
    give_login(lead, colead)
    repository.refresh_from_db()
    return repository


@pytest.fixture
def everywhere(client, api, lead):
    """Gives the API's account of a review's gate, once both pages and the command are seen to say the same."""

    def read(review):
        gate = api(lead).get(f"/api/v1/reviews/{review.pk}/").json()["gate"]
        listed = [("met" if each["met"] else "missing", each["name"], each["detail"]) for each in gate["requirements"]]
        client.force_login(lead)
        for url in (review.get_absolute_url(), review.pull.get_absolute_url()):
            page = html.unescape(client.get(url).text)
            assert ITEM.findall(page) == listed
            assert all(words in page for words in (gate["description"], *gate["notes"]))
        with suppress(SystemExit):
            call_command("gate", "app", base="main", head=review.pull.head_ref, stdout=(out := io.StringIO()))
        first, *lines = out.getvalue().splitlines()
        assert first == f"{gate['state']}: {gate['description']} {authors_url(review.pull)}"
        assert [(line.split()[0], line[27:]) for line in lines[:5]] == [(met, detail) for met, _, detail in listed]
        assert [line.strip() for line in lines[5:]] == gate["notes"]
        return gate | {"missing": [name for met, name, _ in listed if met == "missing"]}

    return read


def test_the_pages_the_api_and_the_command_show_one_list(gated, draft, git_repo, model, client, lead, everywhere):
    first = draft({"cart.js": CART}, THREE[2])
    gate, ref = everywhere(first), first.pull.ref
    assert " ".join(each["name"] for each in gate["requirements"]) == "ready not_blocked drafts_decided approved owners"
    assert (gate["missing"], gate["turn"], gate["carried_from"]) == (["drafts_decided", "approved"], "lead", None)

    sign(lead, first.approval, "reject", verdict=Verdict.APPROVE)
    work()
    model.script = turns()
    git_repo.commit_to_main({"other.txt": "x\n"})
    git_repo.rebase(ref)
    carried = drafted(gated, ref)
    gate = everywhere(carried)
    assert (gate["missing"], gate["approved_by"], gate["carried_from"]) == ([], ["lead"], str(first.pk))
    assert f"carried from {first.head_sha[:8]}" in gate["notes"][0]
    assert f'{first.get_absolute_url()}" id="carried-from"' in client.get(carried.get_absolute_url()).text

    git_repo.commit_to_main({"cart.js": "// Theirs.\n"})
    git_repo.force_push(ref, git_repo.commit(ref.head_ref, {"cart.js": CART}, parent="main"))
    resolved = drafted(gated, ref)
    Revision.objects.update(contributors_gap="The host lists 250 commits.")
    gate = everywhere(resolved)
    assert gate["missing"] == ["approved"]
    assert gate["notes"][0].endswith("could not be compared: cart.js.") and "250 commits" in gate["notes"][1]


def test_a_contributor_is_told_why_and_requests_changes_while_drafts_wait(
    gated, draft, client, api, lead, colead, git_repo
):
    review = draft({"cart.js": CART}, THREE[2])
    git_repo.push(review.pull.ref, {"b.js": "export const b = 1;\n"}, by=lead.host_login)
    review = drafted(gated, review.pull.ref)
    client.force_login(lead)
    page = client.get(review.get_absolute_url())
    assert "You cannot approve this." in page.text and "Authors may decide" in page.text
    assert page.context["form"].offered_verdicts == ["comment", "request_changes"]
    contributors = api(lead).get(f"/api/v1/reviews/{review.pk}/").json()["contributors"]
    assert contributors == ["author@example.invalid", "lead-on-host@example.invalid"]
    assert (pulls_in_inbox(lead), pulls_in_inbox(colead)) == ({}, {review.pull_id: 1})

    form = Form(client, page, "standing")
    assert "not approve" in form.send(verdict="approve").context["form"].problem
    follow_up = form.send(verdict="request_changes", own="own1", body__own1="Not yet.").url
    work()
    assert git_repo.public(review.pull.ref)[0].body.endswith("Not yet.")
    assert fresh(review).approval.is_pending
    client.force_login(colead)
    page = client.get(follow_up).text
    assert "lead requested changes." in page and f'{review.get_absolute_url()}" id="waiting-review"' in page
    assert 'id="decide"' not in page and client.get(review.get_absolute_url()).context["newer"] is None


def test_findings_that_nobody_decided_are_listed_once_and_can_be_decided(gated, draft, client, lead):
    review = draft({"cart.js": CART}, *THREE)
    withdraw_review(actor=lead, review_id=review.pk)
    client.force_login(lead)
    client.post(f"{review.get_absolute_url()}sign/", {"verdict": "approve"})
    work()
    assert pulls_in_inbox(lead) == {review.pull_id: 1}
    url = Gate.objects.get().review.get_absolute_url()
    page = client.get(url).text
    assert "2 serious findings never reached the author." in page and "This can overflow." in page

    client.post(f"{url}reopen/")
    submit(client, Review.objects.get(status="waiting").approval, "reject", "reject")
    work()
    assert (pulls_in_inbox(lead), Gate.objects.get().reason) == ({}, "approved")


def test_each_shut_gate_is_listed_once_for_whoever_can_move_it(team, lead, colead, senior, viewer):
    repository = Repository.objects.create(name="a/b", team=team, kind="gitea", url="http://localhost", gate="findings")

    def shut(number, reason, *reviews, **gate):
        facts = {"state": "open", "head_sha": "a", **opened_by("colead"), "seen_at": timezone.now()}
        pull = PullRequest.objects.create(repository=repository, number=number, **facts)
        stored = [Review.objects.create(pull=pull, **{"head_sha": "a"} | each) for each in reviews]
        Gate.objects.create(pull=pull, reason=reason, review=stored[-1] if stored else None, **gate)
        return pull.pk

    lapsed = {"status": "expired", "has_lapsed": True}
    leads = [shut(number, reason) for number, reason in enumerate(LEADS_TURN)]
    leads += [shut(50, "failed", {"status": "failed"}), shut(51, "expired", lapsed)]
    leads += [shut(52, "findings_owed", lapsed | {"head_sha": "b"}, {"status": "clean"}, approved_by=["senior"])]
    approved = shut(53, "needs_owners", approved_by=["senior"])
    authors = [shut(number, reason) for number, reason in enumerate([*AUTHORS_TURN, "examining"], 60)]
    shut(70, "approved")

    assert pulls_in_inbox(lead) == dict.fromkeys([*leads, approved], 1)
    assert pulls_in_inbox(senior) == dict.fromkeys(leads, 1)
    assert pulls_in_inbox(lead, ["under-way"]) == dict.fromkeys(authors, 1)
    for onlooker in (colead, viewer):
        assert pulls_in_inbox(onlooker, ["waiting"]) == {}
        assert pulls_in_inbox(onlooker, ["under-way", "attention"]) == dict.fromkeys([*leads, approved, *authors], 1)


def test_a_pull_request_with_no_review_has_a_way_forward(gated, draft, git_repo, client, lead, viewer):
    pull = draft({"cart.js": CART}).pull
    head = git_repo.push(pull.ref, {"b.js": "export const b = 1;\n"})
    observing.observe(gated, *pull_requests.ask_host(gated, pull.ref), automatic=False)
    client.force_login(viewer)
    assert "Review it" not in client.get(pull.get_absolute_url()).text
    client.force_login(lead)
    url = Form.at(client, pull.get_absolute_url(), "head").send().url
    assert url == Review.objects.get(head_sha=head).get_absolute_url()
