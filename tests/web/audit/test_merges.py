"""The record of merges as auditors get it: the page, the CSV, the API and the month's summary."""

import html
import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection, transaction
from django.db.models import Value
from django.db.models.functions import Concat
from django.test.utils import CaptureQueriesContext
from playwright.sync_api import expect

from reviews.audit import log
from reviews.audit.events import Event
from reviews.gate.merges import merge_facts
from reviews.gate.overrides import override_gate
from reviews.hosts.protocol import Verdict
from reviews.oversight.erasing import erase
from reviews.oversight.merges import MERGE_OUTCOMES
from reviews.oversight.secret import Secret
from reviews.pulls.models import Merge, PullRequest
from reviews.repositories.models import Repository
from reviews.web.audit import merges as pages
from tests.audit.helpers import as_superuser, audit, logged
from tests.support.browser import assert_accessible, browser, chromium
from tests.support.factories import TeamFactory
from tests.support.pipeline import BUGGY, drafted, give_login, poll, sign, work
from tests.web.audit.test_reading import get, rows_of

__all__ = ["browser", "chromium", "get"]

NOON = datetime(2026, 3, 10, 12, tzinfo=UTC)


def merged(repository, number, outcome, at=NOON, by="Ana", title="A change", approved_by=(), **facts):
    """With None for `approved_by`, it is stored as version 0.2 stored it."""
    pull = PullRequest.objects.create(repository=repository, number=number, title=title, seen_at=at)
    columns = {"head_sha": f"{number:040x}", "base": "main", "merged_by": by, "merged_at": at, "outcome": outcome}
    merge = Merge.objects.create(repository=repository, pull=pull, number=number, approved_by=approved_by, **columns)
    facts |= {name: value for name, value in merge_facts(merge).items() if value is not None}
    log.record(Event.PULL_MERGED, about=replace(repository.about, pull=number), **facts)


@pytest.fixture
def five(team):
    app = Repository.objects.create(team=team, name="acme/app", url="app")
    shop = Repository.objects.create(team=TeamFactory(name="shop"), name="acme/shop", url="shop")
    merged(app, 1, "expired", NOON - timedelta(days=5), title="=<b>Fix</b>")
    merged(app, 2, "signed", approved_by=["lead"])
    merged(app, 3, "waiting", by="bo")
    merged(shop, 4, "clean")
    merged(shop, 5, "not_reviewed", datetime(2026, 3, 31, 23, tzinfo=UTC))


def numbers(page):
    return [row.merge.number for row in page.context["rows"]]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({}, [5, 3, 1, 4, 2]),
        ({"repository": " ACME/app "}, [3, 1, 2]),
        ({"repository": "none"}, []),
        ({"team": "shop"}, [5, 4]),
        ({"merged_by": "@BO"}, [3]),
        ({"outcome": "Exceptions"}, [5, 3, 1]),
        ({"outcome": "signed"}, [2]),
        ({"since": "2026-03-10", "until": "2026-03-10"}, [3, 4, 2]),
        ({"since": "2026-04-01", "tz": "Europe/Berlin"}, [5]),
    ],
)
def test_page_csv_and_api_list_the_same_merges_with_the_exceptions_first(five, get, api, auditor, query, expected):
    assert numbers(get("/audit/merges/", query)) == expected
    assert [int(row["pull request"]) for row in rows_of(get("/audit/merges/csv/", query))] == expected
    assert [each["number"] for each in api(auditor).get("/api/v1/audit/merges/", query).json()["results"]] == expected


def test_the_api_gives_each_merge_once_while_more_arrive(five, api, auditor):
    client, url, seen = api(auditor), "/api/v1/audit/merges/?page_size=2", []
    while url:
        page = client.get(url).json()
        seen += page["results"]
        url = page["next"]
        merged(Repository.objects.first(), 100 + len(seen), "failed", NOON + timedelta(days=100))
    assert [each["number"] for each in seen] == [5, 3, 1, 4, 2]
    promised = {"repository": "acme/app", "number": 3, "head_sha": f"{3:040x}", "merged_by": "bo", "outcome": "waiting"}
    assert seen[1].items() >= (promised | {"merged_at": "2026-03-10T12:00:00Z", "warning": None}).items()


def test_the_page_counts_all_and_pages_on_with_its_filters(five, get, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_SIZE", 2)
    page = get("/audit/merges/?repository=acme/app")
    assert "3 merges, of which 2 are exceptions." in page.text and "=&lt;b&gt;Fix" in page.text
    link = re.search(r'rel="next" href="([^"]+)"', page.text)[1].replace("&amp;", "&")
    assert numbers(get(f"/audit/merges/{link}")) == [2]


def test_the_csv_has_both_times_and_no_formula_and_is_logged(five, get):
    (row,) = rows_of(get("/audit/merges/csv/?outcome=expired&tz=Asia/Tokyo"))
    assert (row["merged at (UTC)"], row["local time"]) == ("2026-03-05 12:00:00", "2026-03-05 21:00:00")
    assert (row["title"], row["exception"]) == ("'=<b>Fix</b>", "yes")
    assert [(entry.actor, entry.facts["merges"]) for entry in logged(Event.EXPORTED)] == [("auditor", 1)]


@pytest.mark.parametrize("query", ["since=soon", "outcome=fine", "after=x", "after=99", "repository=%00", "tz=x"])
def test_a_bad_filter_is_refused(get, api, auditor, query):
    assert get(f"/audit/merges/?{query}").status_code == 400
    assert api(auditor).get(f"/api/v1/audit/merges/?{query}").status_code == 400


def test_a_months_summary_counts_by_repository_and_lists_the_exceptions(five, get):
    page = get("/audit/merges/summary/?month=March 2026")
    assert "Merges in March 2026<" in page.text and "5 merges, of which 3 are exceptions" in page.text
    counted = {name: dict(zip(MERGE_OUTCOMES, row, strict=True)) for name, _, row in page.context["repositories"]}
    assert {name: [outcome for outcome, count in row.items() if count] for name, row in counted.items()} == {
        "acme/app": ["signed", "waiting", "expired"],
        "acme/shop": ["clean", "not_reviewed"],
    }
    assert numbers(page) == [5, 3, 1]
    march = get("/audit/merges/summary/?month=2026-03&tz=Europe/Berlin")
    assert (numbers(march), numbers(get(f"/audit/merges/summary/?{march.context['later']}"))) == ([3, 1], [5])
    assert [get(f"/audit/merges/summary/?{bad}").status_code for bad in ("month=soon", "tz=x")] == [400, 400]


@pytest.mark.parametrize("kind", ["repository", "team"])
def test_the_summary_of_what_does_not_exist_is_an_error(five, get, kind):
    page = get("/audit/merges/summary/", {kind: "acme/ap"})
    assert (page.status_code, f"no {kind} named “acme/ap”" in page.text, "0 merges" in page.text) == (400, True, False)
    assert f"no {kind} named" in get("/audit/merges/", {kind: "acme/ap"}).text


def test_the_summary_of_a_range_over_two_months_covers_the_range(five, get):
    merged(Repository.objects.first(), 6, "failed", datetime(2026, 4, 9, tzinfo=UTC))
    listing = get("/audit/merges/", {"since": "2026-03-08", "until": "2026-04-10"}).text
    page = get(html.unescape(re.search(r'href="([^"]+)">Period', listing)[1]))
    assert ("Merges from 8 March 2026 to 10 April 2026<" in page.text, numbers(page)) == (True, [6, 5, 3])
    assert "Month's summary" not in listing
    assert numbers(get("/audit/merges/summary/", {"since": "2026-03-31"})) == [6, 5]


def test_from_and_to_are_still_dates_where_they_can_be(five, get):
    page = get("/audit/merges/", {"repository": "acme/app", "from": "2026-03-10", "to": "2026-03-10"})
    assert (numbers(page), "Read it as tags" in page.text) == ([3, 2], True)


def test_the_gaps_of_300_repositories_take_few_words_and_few_queries(five, team, get, django_assert_max_num_queries):
    with CaptureQueriesContext(connection) as few:
        get("/audit/merges/")
    Repository.objects.bulk_create(Repository(team=team, name=f"acme/r{at}", url=f"r{at}") for at in range(298))
    with django_assert_max_num_queries(len(few)):
        text = get("/audit/merges/").text
    assert (text.count("Its record has not begun."), "300 repositories: " in text) == (1, True)
    Repository.objects.filter(name__startswith="acme/r").update(name=Concat("name", Value("x" * 150)))
    exported = " ".join(row["completeness"] for row in rows_of(get("/audit/merges/csv/")))
    assert exported.count("x" * 150) == 298


def test_a_repository_that_cannot_be_polled_is_named(five, get):
    Repository.objects.filter(name="acme/shop").update(poll_error="No answer.")
    for url in ("/audit/merges/", "/audit/merges/summary/"):
        assert "The last poll failed for acme/shop." in get(url).text
        assert "may be missing" not in get(url, {"repository": "acme/app"}).text


def test_a_merge_from_version_0_2_says_which_kind_of_signed_it_was(five, get, api, auditor):
    app, when = Repository.objects.first(), NOON + timedelta(days=1)
    old = {
        ("signed", "approved", "findings"): "It was approved.",
        ("signed", "posting", "sign-off"): "It was approved.",
        ("signed", "posting", "findings"): "does not say whether it was also approved.",
        ("signed", "decided", "findings"): "It was only decided, and nobody approved it.",
        ("not_reviewed", "skipped_bot", "findings"): "pull requests from bots are skipped",
    }
    for number, (outcome, reason, gate) in enumerate(old, 10):
        merged(app, number, outcome, when, approved_by=None, reason=reason, gate=gate)
    listed = {each["number"]: each for each in api(auditor).get("/api/v1/audit/merges/").json()["results"]}
    exported = {int(row["pull request"]): row for row in rows_of(get("/audit/merges/csv/"))}
    page, log_export = get("/audit/merges/").text, get("/audit/export/csv/").getvalue().decode()
    for number, words in enumerate(old.values(), 10):
        one, row = listed[number], exported[number]
        assert (one["contributors_checked"], row["contributors checked"]) == (False, "no")
        assert all(words in text for text in (one["note"] or one["reason"], row["note"] or row["reason"], page))
        assert words in log_export
    decided = logged(Event.PULL_MERGED)[-2]
    assert "nobody approved it. Version 0.2 recorded this" in get(decided.get_absolute_url()).text
    assert (listed[2]["approved_by"], listed[2]["contributors_checked"], listed[2]["note"]) == (["lead"], True, None)
    assert "Version 0.2 recorded 4 of those" in get("/audit/merges/summary/?month=2026-03").text
    assert audit("verify")[0] == 0


FORGED = """
INSERT INTO pulls_merge
    (repository_id, pull_id, number, author, head_sha, merge_sha, base, merged_by, merged_at, outcome)
SELECT repository_id, pull_id, number, '', 'other', '', base, '', merged_at, 'signed' FROM pulls_merge LIMIT 1
"""


@pytest.mark.parametrize(
    ("statement", "wording", "warnings"),
    [
        ("UPDATE pulls_merge SET outcome = 'signed' WHERE number = 3", "was altered: stood", 1),
        ("UPDATE pulls_merge SET approved_by = '[\"senior\"]' WHERE number = 2", "was altered: approved_by", 1),
        ("UPDATE pulls_merge SET approved_by = NULL WHERE number = 2", "was altered: approved_by", 1),
        ("DELETE FROM pulls_merge WHERE number = 3", "was deleted", 0),
        (FORGED, "has no entry in the log", 1),
    ],
)
def test_a_merge_that_was_tampered_with_fails_verification(five, get, statement, wording, warnings):
    assert audit("verify")[0] == 0
    as_superuser(statement)
    assert get("/audit/merges/").text.count("Do not rely on this row.") == warnings
    code, said = audit("verify")
    assert (code, wording in said, wording in get("/audit/merges/").text) == (1, True, True)
    transaction.set_rollback(True)


def test_real_merges_name_who_signed_or_let_through_and_lead_to_the_timeline(repository, git_repo, lead, senior, get):
    refs = [git_repo.open_pull({name: BUGGY}) for name in ("a.py", "b.py")]
    signed, let_through = (drafted(repository, ref) for ref in refs)
    give_login(lead)
    sign(lead, signed.approval, verdict=Verdict.APPROVE)
    override_gate(actor=senior, review_id=let_through.pk, reason="Urgent, see zq7leaked42.")
    work()
    for ref in refs:
        git_repo.merge(ref)
    poll(repository)

    page = get("/audit/merges/")
    assert [(row.merge.outcome, row.decided_by, row.reason, row.warning) for row in page.context["rows"]] == [
        ("overridden", ["senior"], "Urgent, see zq7leaked42.", ""),
        ("signed", ["lead"], "A lead approved this.", ""),
    ]
    assert f"/audit/timeline/{signed.pk}/" in page.text and "approved by lead" in page.text
    assert "revision 1, against main" in get("/audit/", {"event": Event.PULL_REVISED}).text
    timeline = get(f"/audit/timeline/{let_through.pk}/").text
    assert ("Urgent, see" in timeline, "A senior let this through" in timeline) == (True, True)

    assert erase(Secret("zq7leaked42")).beyond_reach == {}
    assert (get("/audit/merges/").context["rows"][0].reason, audit("verify")[0]) == ("[erased]", 0)
    as_superuser("UPDATE pulls_override SET head_sha = 'other'")
    assert "was altered: commit" in audit("verify")[1]


@pytest.mark.slow
def test_the_summary_is_accessible_and_prints_without_its_controls(five, browser, auditor):
    page = browser.signed_in(auditor, "/audit/merges/?since=March 2026")
    assert_accessible(page)
    page.get_by_role("link", name="Month's summary").click()
    expect(page.locator("h1")).to_have_text("Merges in March 2026")
    assert_accessible(page)
    page.set_viewport_size({"width": 688, "height": 1000})  # A4, inside its margins.
    page.emulate_media(media="print", color_scheme="dark")
    expect(page.locator("h1")).to_have_css("color", "rgb(28, 33, 40)")  # Dark ink, whatever the screen is like.
    expect(page.locator("nav:visible, button:visible, .button:visible")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") <= 688
