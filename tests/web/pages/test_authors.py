"""The page that the status links to: who gets what, and what it never says."""

import html
import re
from datetime import timedelta

import pytest
from django.db.models import F
from django.test import Client
from django.urls import reverse

from reviews.gate.links import authors_url
from reviews.gate.models import Gate
from reviews.gate.overrides import override_gate
from reviews.gate.state import gate_of
from reviews.pulls.models import PullRequest, Revision
from reviews.repositories.models import Repository
from reviews.reviewing import observing
from reviews.teams.models import SiteSettings
from reviews.web import authors
from tests.support.factories import RuleFactory
from tests.support.gates import APPROVE, CHANGES, expire
from tests.support.pipeline import fresh, give_login, sign, work
from tests.web.scenes import CART, THREE

pytestmark = pytest.mark.slow

ITEM = re.compile(r'<li class="(met|missing)" data-requirement="(\w+)">.*?<span class="detail">(.*?)</span>')
PRIVATE = ("overflow", "cents", "rate", "cart.js", "critical", "major", "serious", "3 drafts", "colead", "hunter2", "@")


@pytest.fixture
def gated(repository, lead, colead, senior):
    Repository.objects.update(gate="sign-off")
    give_login(lead, colead, senior)
    repository.refresh_from_db()
    return repository


@pytest.fixture
def review(gated, draft):
    return draft({"cart.js": CART}, *THREE, title="Price the <b>cart</b>")


def read(review):
    """Whose turn the page says that it is, and what is missing. It must hold nothing private."""
    response = Client().get(authors_url(review.pull))
    assert response.status_code == 200
    assert [word for word in PRIVATE if word in response.text.lower()] == []
    items = ITEM.findall(html.unescape(response.text))
    assert [name for _, name, words in items if words] == [
        "ready",
        "not_blocked",
        "drafts_decided",
        "approved",
        "owners",
    ]
    turn = re.search(r'id="turn".*?>(.*?)</p>', response.text, re.S)[1]
    missing = {name: words for met, name, words in items if met == "missing"}
    return " ".join(html.unescape(re.sub("<.*?>", "", turn)).split()), missing


def test_it_follows_a_pull_request_to_its_merge(review, gated, git_repo, lead, colead):
    assert read(review) == (
        "Gate shut. It is a lead's turn.",
        {
            "drafts_decided": "The review waits for a lead.",
            "approved": "It needs the approval of a lead. Signatures: 0 of 1.",
        },
    )
    sign(colead, review.approval, verdict=CHANGES)
    work()
    turn, missing = read(review)
    assert (turn, list(missing)) == ("Gate failing. It is the author's turn.", ["not_blocked", "approved"])

    signer = Client()
    signer.force_login(colead)
    signer.post(f"{review.get_absolute_url()}sign/", {"verdict": "approve"})
    work()
    assert read(review) == ("Gate open. A lead approved this. Signatures: 1 of 1.", {})

    git_repo.merge(review.pull.ref)
    observing.sync(gated, review.pull.ref)
    assert read(review)[0].startswith("Merged.")


def test_a_closed_one_and_a_gate_that_is_off_wait_for_nobody(review, gated, git_repo):
    Repository.objects.update(gate="off")
    assert read(review)[0].startswith("The merge gate is switched off.")
    git_repo.close(review.pull.ref)
    observing.sync(gated, review.pull.ref)
    assert read(review)[0].startswith("Closed.")


def test_it_names_no_rule_owner_or_file(gated, git_repo, draft, team, colead):
    git_repo.commit_to_main({"CODEOWNERS": "* hunter2@example.invalid\n"})
    Repository.objects.update(require_owners=True)
    gated.refresh_from_db()
    RuleFactory(team=team, name="hunter2", action="two_people", condition='!("hunter2" in paths)')
    review = draft({"cart.js": CART})
    sign(colead, review.approval, verdict=APPROVE)
    work()
    details = " ".join(each.detail for each in gate_of(fresh(review).pull).requirements)
    assert all(words in details for words in ("“hunter2”", "colead", "hunter2@example.invalid", "cart.js"))
    _, missing = read(review)
    assert missing["approved"] == "It needs the approval of 2 leads. Signatures: 1 of 2."
    assert missing["owners"].startswith("An owner of each owned file must approve.")


def test_it_does_not_describe_drafts_that_lapsed_or_give_an_overrides_reason(review, senior):
    expire(review)
    assert read(review)[1]["drafts_decided"] == "A lead must finish deciding an earlier review."
    override_gate(actor=senior, review_id=review.pk, reason="hunter2")
    work()
    assert read(review)[0] == "Gate open. A senior let this through, with a reason on record."


def test_it_repeats_no_error_of_the_host(gated, draft, colead):
    review = draft({"cart.js": CART})
    sign(colead, review.approval, verdict=APPROVE)
    work()
    Revision.objects.update(change=None, error="hunter2", replay_gap="hunter2", contributors_gap="hunter2")
    Gate.objects.update(error="hunter2")
    assert "hunter2" in gate_of(fresh(review).pull).requirements[3].detail
    assert read(review)[1] == {"approved": "Countersign is finding out what changed, and who did it."}


def test_the_title_and_the_hosts_link_stay_harmless(client, review):
    PullRequest.objects.update(url="javascript:alert(1)")
    page = client.get(authors_url(review.pull)).text
    assert "Price the &lt;b&gt;cart" in page and "javascript:" not in page


def test_it_says_which_others_share_the_status(client, review, gated, git_repo):
    assert 'id="shared"' not in client.get(authors_url(review.pull)).text
    other = observing.sync(gated, git_repo.open_pull(at=review.head_sha))
    assert f"also the head of #{review.pull.number}." in client.get(authors_url(other)).text


def test_every_wrong_address_gets_one_answer(client, review, lead, settings, django_assert_num_queries):
    right = authors_url(review.pull)
    name, signature = right.split("/")[-2].split(".")
    repository, number, time = name.split("-")
    guesses = [name, f"{name}.", f"{name}.{signature[::-1]}", f"{repository}-{int(number) + 1}-{time}.{signature}"]
    with django_assert_num_queries(0):
        answers = [client.get(f"/for-authors/{each}/") for each in (*guesses, "é.%00", f"{name}.{signature}/more")]
    Repository.objects.update(created_at=F("created_at") + timedelta(hours=1))  # Its id was given out again.
    answers.append(client.get(right))
    client.force_login(lead)
    answers.append(client.get(right))
    assert {(each.status_code, each.content) for each in answers} == {(404, answers[0].content)}

    current = authors_url(fresh(review).pull)
    settings.SECRET_KEY = "another"
    assert Client().get(current).status_code == 404


@pytest.mark.parametrize("wrong", ["", "x"])
def test_it_is_not_stored_indexed_or_passed_on(client, review, wrong):
    response = client.get(f"{authors_url(review.pull)[:-1]}{wrong}/")
    assert "no-store" in response["Cache-Control"] and "noindex" in response["X-Robots-Tag"]
    assert (response["Referrer-Policy"], list(response.cookies)) == ("no-referrer", [])


def test_someone_who_may_read_the_review_lands_on_it_and_others_stay(client, review, viewer, outsider):
    url = authors_url(review.pull)
    assert f'href="/accounts/login/?next={review.get_absolute_url()}"' in client.get(url).text
    client.force_login(outsider)
    page = client.get(url).text
    assert "Where the merge stands" in page and "Sign in" not in page
    client.force_login(viewer)
    assert client.get(url).url == review.get_absolute_url()

    SiteSettings.objects.create(require_totp=True)
    assert client.get(client.get(url).url).url.startswith(reverse("mfa_activate_totp"))
    assert read(review)[0].startswith("Gate shut.")


def test_asking_again_costs_one_query(client, review, monkeypatch, django_assert_num_queries):
    monkeypatch.setattr(authors._recent, "default_timeout", 3600)
    url = authors_url(review.pull)
    first = client.get(url).text
    with django_assert_num_queries(1):
        assert client.get(url).text == first
