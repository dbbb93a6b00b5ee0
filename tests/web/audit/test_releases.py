"""The record of a branch on the Merges page: by release, by date, in the summary and in the CSVs."""

import html
import re
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from playwright.sync_api import expect

from reviews.hosts.protocol import Verdict
from reviews.oversight.release_rows import issue_url
from reviews.releases.exceptions import explain_exception
from reviews.repositories.models import Repository
from reviews.web.audit import releases
from tests.audit.helpers import audit
from tests.support.browser import assert_accessible, browser, chromium
from tests.support.hosted import connect_repo, gated, proxy, repo
from tests.support.model_server import turns
from tests.support.pipeline import drafted, logged, poll, save_changes, sign, work
from tests.support.record import approve, approved, catch_up, review_of
from tests.web.audit.test_reading import get, rows_of

__all__ = ["browser", "chromium", "connect_repo", "gated", "get", "proxy", "repo"]
pytestmark = [pytest.mark.slow, pytest.mark.parametrize("repo", ["github"], indirect=True)]

HOSTILE = "=<b>Hotfix</b> for #12, see https://evil.example/issues/3"


@pytest.fixture
def mode(model):
    model.script = turns()
    return "sign-off"


@pytest.fixture
def landed(gated, repo, lead, senior):
    """From v1 to v2: a signed merge, a push that was explained, one that was reviewed, an altered merge and a push."""
    repo.tag("v1", repo.base)
    signed = repo.land(approved(gated, repo, lead, {"a.txt": "one\n"}), "squash")
    catch_up(gated)
    repo.push_to("main", {"gone.txt": "one\n"})
    catch_up(gated)
    repo.move_branch("main", signed, by="senior")
    explained = repo.push_to("main", {"b.txt": "one\n"}, by="lead", message=HOSTILE)
    reviewed = repo.push_to("main", {"c.txt": "one\n"}, by="senior")
    altered = repo.land_altered(approved(gated, repo, lead, {"d.txt": "one\n"}), {"door.txt": "open\n"})
    pushed = repo.push_to("main", {"e.txt": "one\n"})
    repo.tag("v2", pushed)
    catch_up(gated)
    explain_exception(actor=senior, repository_id=gated.pk, sha=explained, reason="The <i>site</i> was down.")
    approve(lead, review_of(reviewed))
    return SimpleNamespace(signed=signed, explained=explained, reviewed=reviewed, altered=altered, pushed=pushed)


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", "", page.text)).split())


def shas(page):
    return [row.commit.sha for row in page.context["rows"]]


def test_a_release_gives_its_verdict_and_each_commit_with_the_exceptions_first(landed, gated, get, client, viewer):
    asked = {"repository": gated.name, "from": "v1", "to": "v2"}
    page = get("/audit/merges/", asked)
    order = [landed.pushed, landed.altered, landed.reviewed, landed.explained, landed.signed]
    assert shas(page) == order
    for expected in (
        "This release does not pass. The record does not show that every commit was approved",
        "2 commits are under an open exception",
        "Explained by senior, who did not contribute. “The <i>site</i> was down.”",
        "Reviewed after the fact by lead",
        "main was force-pushed by senior",
        "The record is complete from",
        HOSTILE,
    ):
        assert expected in words(page)
    assert words(page).count("approved by lead") == 1
    assert (f'href="{gated.url}/issues/12"' in page.text, 'href="https://evil' in page.text) == (True, False)

    rows = rows_of(get("/audit/merges/csv/", asked))
    assert [(row["commit"], row["passes"]) for row in rows] == [
        *zip(order, ["no", "no", "yes", "yes", "yes"], strict=True)
    ]
    assert (rows[1]["approved by"], rows[3]["subject"], rows[3]["closed by"]) == ("", f"'{HOSTILE}", "senior")
    assert ("force-pushed" in rows[0]["branch events"], "complete from" in rows[0]["completeness"]) == (True, True)
    assert logged("log.exported")[0].facts["filters"]["to"] == landed.pushed

    client.force_login(viewer)
    url = f"/repositories/{gated.pk}/releases/"
    own = client.get(url, {"to": "v1..v2"})
    assert (shas(own), 'href="/audit/' in own.text) == (order, False)
    assert [row["commit"] for row in rows_of(client.get(url, {"to": "v2", "format": "csv"}))] == order


@pytest.mark.slow
def test_a_range_is_read_as_it_is_typed_and_a_refusal_stands_by_its_field(gated, repo, lead, get):
    repo.tag("v1", repo.base)
    pushed = repo.push_to("main", {"a.txt": "one\n"})
    signed = repo.land(approved(gated, repo, lead, {"b.txt": "one\n"}), "squash")
    repo.tag("2026.03", signed)

    def ask(typed):
        return get("/audit/merges/", {"view": "release", "repository": f" {gated.name.upper()} "} | typed)

    for typed in ({"from": " v1 .. main "}, {"to": "v1...main"}, {"commit": "v1..main"}, {"to": "2026.03"}):
        assert shas(ask(typed)) == [pushed, signed]
    assert "This release passes. Every commit was approved" in words(ask({"from": pushed, "to": "main"}))
    assert "This commit passes. It was approved" in words(ask({"commit": signed[:8]}))
    assert "This commit does not pass. The record does not show" in words(ask({"commit": "1" * 40}))
    for field, typed in (
        ("from", {"from": "v0", "to": "main"}),
        ("to", {"from": "v1", "to": "v1.<9>"}),
        ("to", {"from": "v1"}),
        ("to", {"from": "main", "to": "main"}),
        ("from", {"from": "v1..v9"}),
        ("commit", {"commit": "v9"}),
        ("commit", {"commit": signed, "to": "main"}),
        ("repository", {"repository": "none", "to": "main"}),
        ("repository", {"repository": "", "to": "main"}),
    ):
        page = ask(typed)
        assert (page.status_code, list(page.context["form"].errors)) == (400, [field])
        assert f'id="id_{field}_error"' in page.text
        assert all(f'value="{html.escape(text)}"' in page.text for text in typed.values())
    assert ask({"to": "a\0b"}).status_code == 400


def test_a_long_release_is_paged_in_the_same_queries_and_says_when_it_is_not_whole(gated, repo, lead, get, monkeypatch):
    def land(name):
        repo.push_to("main", {f"{name}.md": "one\n"})
        sha = repo.land(approved(gated, repo, lead, {f"{name}.txt": "one\n"}), "squash")
        catch_up(gated)
        return f"/audit/merges/?repository={gated.name}&to={sha}"

    counts = []
    for url in [land(name) for name in "abc"]:
        with CaptureQueriesContext(connection) as queries:
            assert "not the whole" not in get(url).text
        counts.append(len(queries))
    assert counts[1] == counts[2]
    monkeypatch.setattr(releases, "PAGE_SIZE", 4)
    pages = [get(url + more) for more in ("", "&page=2", "&all=1")]
    assert shas(pages[0]) + shas(pages[1]) == shas(pages[2])
    assert ["not the whole" in page.text for page in pages] == [True, True, False]
    monkeypatch.setattr(releases, "MOST_PRINTED", 5)
    assert "not the whole release. It lists commits 1 to 5 of 6" in words(get(f"{url}&all=1"))


def test_by_date_pushes_are_accounted_for_and_an_altered_merge_is_never_signed(landed, gated, get, api, auditor):
    def exported(**query):
        return [(row["outcome"], row["exception state"]) for row in rows_of(get("/audit/merges/csv/", query))]

    opened, closed = [("direct_push", "open")] * 2, [("direct_push", "closed")] * 2
    assert exported() == [*opened, *closed, ("force_push", ""), ("altered", "open"), ("signed", "")]
    assert exported(outcome="open") == [*opened, ("altered", "open")]
    assert (exported(outcome="closed"), exported(outcome="signed")) == (closed, [("signed", "")])
    assert exported(merged_by="@Senior") == [closed[0], ("force_push", "")]

    page, summary = get("/audit/merges/"), get("/audit/merges/summary/", {"since": "yesterday"})
    for text in (words(page), words(summary)):
        assert "2 merges, of which 1 is an exception" in text and "4 direct pushes and 1 force-push" in text
        assert "3 exceptions are open. The oldest has been open for" in text and "The site" not in text
    assert summary.context["all"] == (2, [1, *[0] * 9, 1])
    assert summary.context["follow_up"] == [(gated.name, [4, 3, 2, 1])]
    row = page.context["rows"][0]
    assert (row.is_altered, row.is_exception, row.review_outcome, row.approved_by) == (True, True, "not_reviewed", [])
    first = api(auditor).get("/api/v1/audit/merges/?page_size=1").json()
    both = [*first["results"], *api(auditor).get(first["next"]).json()["results"]]
    assert [each["approved_by"] for each in both] == [[], ["lead"]]


def test_a_repository_that_is_switched_off_and_a_time_before_the_record_are_named(gated, repo, get):
    catch_up(gated)
    assert "has gaps" not in get("/audit/merges/").text
    before = words(get("/audit/merges/summary/", {"month": f"{timezone.now() - timedelta(days=40):%Y-%m}"}))
    assert f"are not known, and this period starts before it did for {gated.name}" in before

    gated.is_active = False
    save_changes(gated)
    repo.land(repo.open_pull({"a.txt": "one\n"}), "squash")
    (row,) = rows_of(get("/audit/merges/csv/"))
    pages = (words(get(url)) for url in ("/audit/merges/", "/audit/merges/summary/"))
    for text in (row["completeness"], *pages):
        assert re.search(rf"complete from .*{gated.name}: What landed after .* It is switched off", text)


def test_a_merge_names_whose_request_for_changes_it_went_past(gated, repo, lead, get):
    ref = repo.open_pull({"a.txt": "one\n"})
    sign(lead, drafted(gated, ref).approval, verdict=Verdict.REQUEST_CHANGES)
    work()
    repo.push(ref, {"a.txt": "two\n"})
    repo.land(ref, "squash")
    poll(gated)
    link = f'<a href="{logged("approval.decided")[0].get_absolute_url()}">lead\'s request for changes</a>'
    for query in ({}, {"repository": gated.name, "to": "main"}):
        assert link in get("/audit/merges/", query).text
        assert rows_of(get("/audit/merges/csv/", query))[0]["changes requested by"] == "lead"
    assert (get(logged("pull.merged")[0].get_absolute_url()).status_code, audit("verify")[0]) == (200, 0)


def test_only_the_repositorys_own_issues_are_linked(repo):
    for kind, url, name, expected in (
        ("gitlab", "https://lab.example/a/b", "#3", "https://lab.example/a/b/-/issues/3"),
        ("gitea", "https://tea.example/a/b", "#3", "https://tea.example/a/b/issues/3"),
        ("gitea", "https://tea.example/a/b", "../x#3", ""),
        ("gitea", "https://tea.example/a/b", "APP-3", ""),
        ("git", "/srv/app", "#3", ""),
    ):
        assert issue_url(Repository(kind=kind, url=url), name) == expected


@pytest.mark.slow
def test_an_auditor_looks_up_a_release_and_prints_it(landed, gated, browser, auditor, monkeypatch):
    monkeypatch.setattr(releases, "PAGE_SIZE", 3)
    page = browser.signed_in(auditor, f"/audit/merges/?repository={gated.name}")
    assert_accessible(page)
    page.get_by_role("link", name="By release or commit").click()
    page.get_by_label("Up to").fill("v1..v9")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Up to")).to_have_accessible_description(re.compile("no tag or branch named v9"))
    page.get_by_label("Up to").fill("v1..v2")
    page.keyboard.press("Enter")
    expect(page.get_by_text("This release does not pass.")).to_be_visible()
    assert_accessible(page)
    page.emulate_media(media="print")
    expect(page.get_by_text("This is not the whole release.")).to_be_visible()
    page.emulate_media(media="screen")
    page.get_by_role("link", name="Show all, to print").click()
    expect(page.locator(".commits tbody tr")).to_have_count(5)
    page.set_viewport_size({"width": 688, "height": 1000})  # A4, inside its margins.
    page.emulate_media(media="print")
    expect(page.locator("nav:visible, button:visible, .button:visible")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") <= 688
