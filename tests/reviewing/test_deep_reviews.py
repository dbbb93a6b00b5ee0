"""A lead asks for a deep review of one commit."""

import threading
from decimal import Decimal
from functools import partial
from io import StringIO

import pytest
from django.core.management import call_command

from agent.contract import SPECIALISTS
from reviews.audit import log
from reviews.errors import Conflict, Forbidden
from reviews.pulls.models import PullRequest, Review
from reviews.reviewing.actions import retry_review
from reviews.reviewing.deep_reviews import deepen_review, offer_for, request_deep_review
from reviews.teams.identities import own_mark
from reviews.teams.models import Team
from tests.support.factories import RuleFactory
from tests.support.model_server import Reply, calls, comment, finish
from tests.support.pipeline import drafted, drafted_after_waits, fresh, logged, sign, work
from tests.support.racing import at_once, is_waiting_for_a_lock
from tests.support.stack import wait_for
from tests.web.scenes import CART, draft, three_comments

pytestmark = pytest.mark.slow

__all__ = ["draft", "three_comments"]
GUESSABLE = "Any visitor may read another's cart."


def specialists(talk):
    found = [comment(GUESSABLE, path="cart.js", line=6)] if talk.pass_name == "security" else []
    return calls(*found, finish())


def test_a_lead_sees_the_cost_and_is_asked_once_about_old_and_new_drafts(
    client, api, three_comments, model, lead, git_repo
):
    address = f"{three_comments.get_absolute_url()}deep/"
    client.force_login(lead)
    assert address in client.get(three_comments.get_absolute_url()).text
    page = client.get(address).text
    assert "Pass for security" in page and "has no price" in page and "undecided drafts carry over" in page

    prices = ("--input-price", "0", "--output-price", "1000")  # The estimate is then 1 for each call.
    call_command("model", "add", "priced", "--model", "openai:big", "--url", model.url, *prices, stdout=StringIO())
    call_command("model", "team", "core", "--model", "priced", stdout=StringIO())
    Team.objects.update(monthly_budget=20)
    page = client.get(address).text
    assert all(words in page for words in (">6.00<", ">30.00<", "20.00 is left", "may run out"))
    told = api(lead).get(f"/api/v1{address}").json()
    assert (told["passes"], told["replaces"]) == (list(SPECIALISTS), str(three_comments.pk))
    assert [Decimal(each) for each in (told["at_once"]["cost"], told["budget_left"])] == [6, 20]

    model.script, asked = specialists, len(model.requests)
    first, second = at_once(lambda: client.post(address), lambda: api(lead).post(f"/api/v1{address}"))
    deep = drafted_after_waits(Review.objects.get(is_deep_by_request=True))
    assert (first.url, second.json()["id"], second.json()["deep"]) == (deep.get_absolute_url(), str(deep.pk), True)
    assert len(model.requests) - asked == told["at_once"]["calls"]
    assert (fresh(three_comments).status, deep.approval.proposals.count()) == ("stale", 4)
    entry = logged("review.requested")[-1]
    assert (entry.actor, entry.facts["cause"]) == ("lead", "a deep review was asked for")
    page = client.get(deep.get_absolute_url()).text
    assert "Pass for security: finished" in page and "did not finish" not in page
    assert api(lead).get(f"/api/v1/reviews/{deep.pk}/").json()["passes"] == dict.fromkeys(SPECIALISTS, True)

    sign(lead, deep.approval)
    work()
    assert client.post(address).url == deep.get_absolute_url()
    git_repo.push(deep.pull.ref, {"more.js": "const more = 1;\n"})
    assert not drafted(deep.repository, deep.pull.ref).is_deep


def test_it_is_refused_where_it_would_lose_a_decision_or_could_not_run(
    draft, team, lead, colead, senior, admin, settings, git_repo
):
    RuleFactory(team=team, action="two_people")
    review = draft({"cart.js": CART}, comment("This can overflow.", path="cart.js", line=1))

    def refused(cause, actor=lead, error=Conflict):
        for ask in (
            partial(offer_for, review_id=review.pk),
            partial(deepen_review, review_id=review.pk),
            partial(request_deep_review, repository=fresh(review).repository, number=review.pull.number),
        ):
            with pytest.raises(error, match=cause):
                ask(actor=actor)

    refused("ask for a deep review", admin, Forbidden)
    (author, *_) = review.pull.contributors
    PullRequest.objects.update(contributors=[author | {"marks": [own_mark(senior)]}, *review.pull.contributors])
    refused("You contributed", senior, Forbidden)
    Team.objects.update(monthly_budget=0)
    refused("of its budget")
    Team.objects.update(monthly_budget=None)
    name, settings.REVIEW_MODEL = settings.REVIEW_MODEL, ""
    refused("needs a model")
    settings.REVIEW_MODEL = name
    sign(colead, review.approval)
    refused("holds decisions by colead")
    sign(lead, review.approval)
    refused("being posted")
    work()
    git_repo.push(review.pull.ref, {"more.js": "const more = 1;\n"})
    with pytest.raises(Conflict, match="moved on"):
        deepen_review(actor=lead, review_id=review.pk)
    assert not Review.objects.filter(is_deep_by_request=True).exists()


def test_a_decision_that_is_being_stored_is_not_lost(three_comments, lead, colead):
    has_signed = threading.Event()

    def sign_slowly():
        with log.atomic():
            sign(colead, three_comments.approval)
            has_signed.set()
            wait_for(is_waiting_for_a_lock, "the deep review to wait")

    _, asked = at_once(
        sign_slowly, lambda: has_signed.wait(60) and deepen_review(actor=lead, review_id=three_comments.pk)
    )
    assert fresh(three_comments).status == "waiting" and asked.code == "posting"


def test_the_command_prints_the_cost_and_a_failed_pass_is_never_shown_as_read(
    client, api, repository, git_repo, model, lead
):
    model.script = lambda talk: Reply(fault=400) if talk.pass_name == "concurrency" else specialists(talk)
    ref, said = git_repo.open_pull({"cart.js": CART}), StringIO()
    branches = ("--base", ref.base_ref, "--head", ref.head_ref)
    call_command("review", repository.name, *branches, "--deep", "--no-wait", stdout=StringIO(), stderr=said)
    assert "pass for concurrency" in said.getvalue() and "with no price" in said.getvalue()
    review = drafted_after_waits(Review.objects.get())
    client.force_login(lead)
    page = client.get(review.get_absolute_url()).text
    assert "<strong>The pass for concurrency did not finish,</strong>" in page and "The model read 0 of 1" in page
    assert "Pass for security: finished" in page and "Pass for concurrency: did not finish" in page
    assert "did not read this change" not in page and page.count("concurrency did not finish") == 1

    model.script = specialists
    again = drafted_after_waits(retry_review(actor=lead, review_id=review.pk))
    assert (again.passes, again.is_unread) == (dict.fromkeys(SPECIALISTS, True), False)

    model.script = lambda talk: Reply(fault=400) if talk.pass_name == "data" else calls(finish())
    ref = git_repo.open_pull({"other.js": "const other = 1;\n"})
    asked = {"repository": repository.name, "base": ref.base_ref, "head": ref.head_ref, "deep": True}
    empty = drafted_after_waits(Review(pk=api(lead).post("/api/v1/reviews/", asked).json()["id"]))
    page = client.get(empty.get_absolute_url()).text
    assert empty.status == "failed" and "<strong>The pass for data and migrations did not finish," in page
    assert "did not read this change" not in page and "read 1 of 1" not in page
    assert empty.passes == dict.fromkeys(SPECIALISTS, True) | {"data": False}
