from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from reviews.approvals.models import Approval
from reviews.approvals.settling import expire
from reviews.pulls.models import Review
from reviews.web.insights import units
from tests.support.browser import assert_accessible, browser, chromium
from tests.support.factories import RuleFactory, approval_of, refund
from tests.support.pipeline import edit, save_changes, sign
from tests.web.scenes import draft, three_comments

__all__ = ["browser", "chromium", "draft", "three_comments"]


def ago(**length):
    return timezone.now() - timedelta(**length)


@pytest.fixture
def look(client):
    def look(user, **query):
        client.force_login(user)
        return client.get("/insights/", query)

    return look


def headlines(page):
    return {label: (figure.replace("\xa0", " "), detail) for label, figure, detail in page.context["headlines"]}


def table(page, title):
    [panel] = [each for each in page.context["panels"] if each["chart"].title == title]
    return {group.label: [cell.replace("\xa0", " ") for cell in cells] for group, cells in panel.get("rows", ())}


@pytest.fixture
def history(team, lead):
    RuleFactory(team=team, action="reject", condition="args.amount > 500")
    sign(lead, approval_of(team, refund(), refund(source="<i>billing</i>"), created_at=ago(hours=2)))
    mixed = approval_of(team, refund(), refund(), refund(), refund(900), created_at=ago(hours=10))
    sign(lead, mixed, edit(order="A-1", amount=1), {"type": "reject", "reason": "nit"}, "reject")
    approval_of(team, refund(900))
    approval_of(team, refund(), refund(), expires_at=ago(seconds=1))
    expire(Approval.objects.all())


def test_the_headlines_count_people_apart_from_rules(look, history, viewer):
    assert headlines(look(viewer)) == {
        "Approved": ("40%", "2 of 5"),
        "Edited": ("20%", "1 of 5"),
        "Rejected": ("40%", "2 of 5"),
        "Sent back": ("0", "to be drafted again"),
        "Median wait": ("10 h", "9 in 10 within 10\xa0h"),
        "Expired": ("1", "of 4 opened"),
        "Tokens": ("0", "0 in, 0 out"),
    }


def test_every_measure_is_given_by_source(look, history, lead):
    page = look(lead, by="source")
    assert table(page, "What people decided") == {
        "<i>billing</i>": ["1 (100%)", "0", "0", "0", "0", "0"],
        "shop": ["1 (25%)", "1 (25%)", "2 (50%)", "0", "0", "0"],
    }
    assert table(page, "Why people rejected") == {"shop": ["0", "1", "0", "0", "0", "1"]}
    assert table(page, "Time to decision") == {"<i>billing</i>": ["2 h", "2 h"], "shop": ["10 h", "10 h"]}
    assert table(page, "Expiries") == {"shop": ["1"]}
    assert table(page, "What rules decided") == {"shop": ["0", "2"]}
    assert "<i>" not in page.text


@pytest.mark.parametrize("by", ["week", "repository", "source"])
def test_the_grouping_changes_no_total_and_no_query_count(look, client, history, lead, by, django_assert_num_queries):
    expected = headlines(look(lead))
    with django_assert_num_queries(14 + (by == "source")):
        assert headlines(client.get("/insights/", {"by": by})) == expected


def test_the_median_of_an_even_number_of_waits_lies_between_the_middle_two(look, team, lead):
    for seconds in (31, 600, 3600, 7200):
        sign(lead, approval_of(team, created_at=ago(seconds=seconds)))
    page = look(lead, by="source")
    assert headlines(page)["Median wait"] == ("35 min", "9 in 10 within 2\xa0h")
    assert table(page, "Time to decision") == {"shop": ["35 min", "2 h"]}


def test_a_draft_that_is_sent_back_is_not_a_rejection(look, three_comments, lead):
    sign(lead, three_comments.approval, "approve", "reject", {"type": "reject", "redraft": True, "message": "Shorter."})
    page = look(lead, by="source")
    assert [headlines(page)[name][0] for name in ("Approved", "Rejected", "Sent back")] == ["50%", "50%", "1"]
    assert table(page, "What people decided") == {"model": ["1 (50%)", "0", "1 (50%)", "1", "0", "0"]}
    assert table(page, "Why people rejected") == {"model": ["0", "0", "0", "0", "0", "1"]}


def test_both_teams_are_told_when_a_repository_has_taken_its_history_along(
    look, waiting_review, lead, outsider, auditor
):
    sign(lead, waiting_review.approval)
    repository = waiting_review.repository
    repository.team = outsider.memberships.get().team
    save_changes(repository)
    assert "app moved from core to another team on" in look(lead).text
    assert "app moved from another team to other on" in look(outsider).text
    assert "app moved from core to other on" in look(auditor, team="core").text
    assert "app moved" not in look(auditor).text


def test_a_source_filter_takes_any_letter_case(look, history, lead):
    found = headlines(look(lead, source=" <I>Billing</I> "))
    assert (found["Approved"], found["Expired"]) == (("100%", "1 of 1"), ("0", "of 1 opened"))


def test_repositories_and_their_tokens_are_told_apart(look, team, lead, outsider, waiting_review):
    Review.objects.update(input_tokens=12_000, output_tokens=345)
    sign(lead, waiting_review.approval)
    sign(lead, approval_of(team), "reject")
    page = look(lead, by="repository")
    assert table(page, "Tokens used") == {"app": ["12,000", "345"]}
    assert table(page, "What people decided")["Outside agents"] == ["0", "0", "1 (100%)", "0", "0", "0"]
    assert table(look(lead, by="source"), "Tokens used") == {"model": ["12,000", "345"]}
    assert 'href="/insights/?repository=app"' in page.text

    only = headlines(look(lead, repository="APP"))
    assert (only["Approved"][0], only["Tokens"][0]) == ("100%", "12.3k")
    assert headlines(look(lead, source="shop"))["Tokens"][0] == "0"
    assert "Nothing to count" in look(outsider).text
    assert look(outsider, repository="app").status_code == 400


def test_people_see_their_own_teams_and_an_auditor_sees_all(look, history, lead, outsider, auditor):
    other = outsider.memberships.get().team
    sign(outsider, approval_of(other, refund(source="payroll")))
    assert [headlines(look(who))["Approved"][1] for who in (lead, outsider, auditor)] == ["2 of 5", "1 of 1", "3 of 6"]
    assert headlines(look(auditor, team="other"))["Approved"][1] == "1 of 1"
    assert "payroll" not in look(lead, by="source").text
    assert "Nothing to count" in look(lead, source="payroll").text
    assert look(lead, team="other").status_code == 400


@pytest.mark.parametrize(("zone", "week"), [("UTC", "23 Mar 2026"), ("Europe/Berlin", "30 Mar 2026")])
def test_weeks_begin_on_monday_in_the_persons_zone(look, team, lead, monkeypatch, zone, week):
    lead.time_zone = zone
    lead.save()
    monkeypatch.setattr(timezone, "now", lambda: datetime(2026, 4, 1, tzinfo=UTC))
    # The night after Berlin's clocks went forward, and a day before the period.
    for opened in (datetime(2026, 3, 29, 22, 30, tzinfo=UTC), datetime(2026, 3, 8, tzinfo=UTC)):
        approval_of(team, created_at=opened, expires_at=ago(hours=1))
    expire(Approval.objects.all())
    weeks = {monday: ["0"] for monday in ["30 Mar 2026", "23 Mar 2026", "16 Mar 2026", "9 Mar 2026"]}
    assert table(look(lead, weeks="4"), "Expiries") == weeks | {week: ["1"]}


def test_bars_are_in_proportion_and_those_left_out_are_in_the_table(look, team, lead):
    drafts = [refund(source=f"source-{number}") for number in range(12)] + [refund(source="source-7")] * 3
    sign(lead, approval_of(team, *drafts), *["reject"] * 15)
    page = look(lead, by="source")
    bars = page.context["panels"][1]["drawing"]["bars"]
    assert [bar["pieces"][0]["length"] for bar in bars] == [100] + [25] * 9
    assert len(table(page, "Why people rejected")) == 12
    assert "with 2 more" in page.text


@pytest.mark.parametrize("query", [{"weeks": "0"}, {"by": "<b>"}, {"team": "\x00"}, {"source": "a\x00"}])
def test_a_wrong_filter_is_named(look, lead, query):
    page = look(lead, **query)
    assert page.status_code == 400
    assert f"is not one of the choices for “{next(iter(query))}”" in page.text
    assert "<b>" not in page.text


def test_it_needs_a_sign_in(client, db):
    assert client.get("/insights/").url.startswith("/accounts/login/")


@given(st.floats(0, 1e12))
def test_an_axis_reaches_its_highest_value(highest):
    assert highest <= units.round_count(highest) <= max(2 * highest, 2)
    assert highest <= units.round_duration(highest)


def test_rounding_does_not_mislead():
    assert [units.percent(share) for share in (0, 0.001, 0.999, 1)] == ["0%", "<1%", ">99%", "100%"]
    assert [units.compact(number) for number in (999, 1000, 999_999)] == ["999", "1k", "1M"]


@pytest.mark.slow
@pytest.mark.parametrize("by", ["week", "source"])
def test_the_page_is_accessible_with_its_tables_open(browser, history, lead, by):
    page = browser.signed_in(lead, f"/insights/?by={by}")
    for summary in page.locator(".chart summary").all():
        summary.click()
    assert_accessible(page)
