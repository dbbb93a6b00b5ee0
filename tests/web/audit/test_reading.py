"""What an auditor needs in order to read the log rightly: warnings, zones, titles, names and the part that matters."""

import csv
import html
import io
import re
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import pytest
from playwright.sync_api import expect

from reviews.approvals.opening import Draft
from reviews.audit import checkpoints, log
from reviews.audit.events import Event
from reviews.pulls.models import PullRequest
from reviews.repositories.models import Repository
from reviews.teams.models import Team
from tests.audit.helpers import as_superuser, audit, logged
from tests.support.browser import assert_accessible, browser, chromium
from tests.support.factories import TeamFactory, UserFactory, approval_of
from tests.support.pipeline import edit, sign

__all__ = ["browser", "chromium"]

WARNING = "Do not rely on this entry."
FILLER = "Some words that stay as they are. " * 40


@pytest.fixture
def get(client, auditor):
    client.force_login(auditor)
    return client.get


def rows_of(answer):
    return list(csv.DictReader(io.StringIO(b"".join(answer.streaming_content).decode("utf-8-sig"), newline="")))


def edited(team, lead, draft, final):
    sign(
        lead, approval_of(team, Draft("comment", "model", {"body": draft}, ["edit"], text_arg="body")), edit(body=final)
    )
    return logged(Event.APPROVAL_DECIDED)[-1]


FORGED = "replace(line, 'lead', 'boss')"


@pytest.mark.parametrize(
    ("statement", "verify"),
    [
        (f"UPDATE audit_entry SET line = {FORGED} WHERE seq = %s", False),
        ("UPDATE audit_entry SET line = 'junk' WHERE seq = %s", False),
        ("UPDATE audit_entry SET line = replace(line, 'redraft', 'other') WHERE seq = %s", False),
        ("UPDATE audit_text SET content = 'Fine.' WHERE content = 'Risky.' AND %s > 0", False),
        (
            f"UPDATE audit_entry SET line = {FORGED}, leaf = sha256('\\x00'::bytea || convert_to({FORGED}, 'UTF8')) "
            "WHERE seq = %s",
            True,
        ),
    ],
)
def test_an_altered_entry_is_shown_with_a_warning_wherever_it_is_shown(
    get, api, auditor, team, lead, statement, verify
):
    entry = edited(team, lead, "Wrong.", "Risky.")
    reader, pages = api(auditor), ("/audit/", entry.get_absolute_url(), f"/audit/timeline/{entry.review}/")
    checkpoints.sign()
    assert WARNING not in get(pages[0]).text
    as_superuser(statement, entry.seq)
    if verify:
        audit("verify")
        assert "The latest verification failed." in get(logged()[0].get_absolute_url()).text
    assert [get(url).text.count(WARNING) for url in pages] == [1, 1, 1]
    assert [each["seq"] for each in reader.get("/api/v1/audit/").json()["results"] if each["warning"]] == [entry.seq]
    if not verify:  # A log that contradicts its checkpoint is not exported from a page at all.
        assert [row["seq"] for row in rows_of(get("/audit/export/csv/")) if row["warning"]] == [str(entry.seq)]


@pytest.fixture
def around_midnight(db):
    """Entries numbered by their hour in UTC, on 1 March. Berlin's day ends at 23:00."""
    for hour in (22, 23):
        with patch("django.utils.timezone.now", return_value=datetime(2026, 3, 1, hour, 30, tzinfo=UTC)):
            log.record(Event.SIGNED_OUT, hour=hour)


def hours(page):
    return [reading.facts["hour"] for reading in page.context["readings"]]


def test_a_dated_filter_shows_the_same_rows_in_another_time_zone(around_midnight, client):
    client.force_login(UserFactory(is_auditor=True, time_zone="Europe/Berlin"))
    page = client.get("/audit/?since=2026-03-01&until=2026-03-01")
    assert (hours(page), 'name="tz" value="Europe/Berlin"' in page.text) == ([22], True)
    client.force_login(UserFactory(is_auditor=True, time_zone="America/New_York"))
    shared = client.get(f"/audit/?{page.context['query']}")
    assert hours(shared) == [22]
    for words in ("to 1 Mar 2026, 23:59, in Europe/Berlin", "1 Mar 2026, 23:30:00", "Use America/New_York"):
        assert words in shared.text
    (row,) = rows_of(client.get(f"/audit/export/csv/?{page.context['query']}"))
    times = row["time (UTC)"], row["local time"], row["time zone"]
    assert times == ("2026-03-01 22:30:00", "2026-03-01 23:30:00", "Europe/Berlin")
    assert hours(client.get("/audit/?until=2026-03-01&tz=+america/new york")) == [23, 22]


@pytest.mark.parametrize("zone", ["Mars/Olympus", "../etc", "\x00", "x" * 500])
def test_an_unknown_zone_is_refused(get, zone):
    assert [get(url, {"tz": zone}).status_code for url in ("/audit/", "/audit/export/csv/")] == [400, 400]


def test_a_preset_links_to_fixed_dates_and_keeps_the_other_filters(around_midnight, get):
    with patch("django.utils.timezone.localdate", return_value=datetime(2026, 3, 4, tzinfo=UTC).date()):
        link = re.search(r'href="([^"]+)">Last week', get("/audit/?event=account.signed_out").text)[1]
    assert html.unescape(link) == "?event=account.signed_out&since=2026-02-23&until=2026-03-01&tz=UTC"
    assert hours(get(f"/audit/{html.unescape(link)}")) == [23, 22]


def test_the_list_shows_the_changed_part_of_a_long_edit(get, team, lead):
    edited(team, lead, f"{FILLER}This is wrong. {FILLER}", f"{FILLER}This is risky. {FILLER}")
    page = get("/audit/").text
    assert ("<del>wrong</del>" in page, "<ins>risky</ins>" in page, FILLER in page) == (True, True, False)


def test_a_search_shows_its_match_however_deep_it_lies(get, team, lead):
    edited(team, lead, f"Wrong. {FILLER}", f"Risky. {FILLER} See the <Café> caches. {FILLER}")
    assert "See the &lt;<mark>Café</mark>&gt; <mark>caches</mark>." in get("/audit/?q=cafe cache").text


def test_a_pull_requests_title_is_in_the_list_the_entry_and_the_csv(get, team):
    repository = Repository.objects.create(team=team, name="app", url="app")
    PullRequest.objects.create(repository=repository, number=7, title="=Price the cart", seen_at=datetime.now(UTC))
    log.record(
        Event.REVIEW_REQUESTED, about=log.About(repository="app", repository_id=repository.pk, pull=7, review="r")
    )
    for url in ("/audit/", logged()[-1].get_absolute_url(), "/audit/timeline/r/"):
        assert "=Price the cart" in get(url).text
    assert rows_of(get("/audit/export/csv/"))[-1]["title"] == "'=Price the cart"


def test_an_id_is_shown_as_the_name_that_it_had_then(get, team):
    Repository.objects.create(team=TeamFactory(name="payments"), name="app", url="app")
    Repository.objects.update(team=team, expires_after=timedelta(hours=36))
    Team.objects.filter(name="payments").delete()
    Team.objects.update(name="renamed")
    assert "app; team: payments → core; expires after: 3d → 36h" in get("/audit/").text


@pytest.mark.slow
def test_a_date_can_be_picked_and_the_address_gains_its_zone(around_midnight, browser):
    page = browser.signed_in(UserFactory(is_auditor=True, time_zone="Europe/Berlin"), "/audit/?since=1+March+2026")
    expect(page).to_have_url(re.compile("tz=Europe%2FBerlin"))
    assert_accessible(page)
    page.get_by_label("Pick the “To” date").click()
    # The calendar is the browser's own window, which no test can reach.
    choose = "input => { input.value = '2026-03-01'; input.dispatchEvent(new Event('change')); }"
    page.locator("[name=until] + [type=date]").evaluate(choose)
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator(".entries tbody tr")).to_have_count(1)
