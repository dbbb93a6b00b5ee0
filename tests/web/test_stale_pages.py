"""A page that was opened before a change cannot undo it, and loses nothing that was typed."""

from datetime import UTC, datetime

import pytest
from django import forms
from django.contrib import admin as django_admin
from django.http import QueryDict
from django.test import Client

from reviews.approvals.models import Rule
from reviews.notices import preferences
from reviews.repositories.lessons import add_lesson
from reviews.repositories.models import Connection, Lesson, Repository
from reviews.teams.model_profiles import ModelProfile
from reviews.teams.models import Membership, SiteSettings, Team, User
from reviews.web import stale
from reviews.web.accounts.models import GroupMapping
from reviews.web.admin.base import page_of
from tests.support.chat import SLACK_HOOK
from tests.support.factories import AgentFactory, MembershipFactory, RuleFactory, TeamFactory, UserFactory
from tests.support.racing import at_once
from tests.web.forms import Form

NOTIFICATIONS = "/settings/notifications/"


@pytest.fixture
def client(client, admin):
    client.force_login(admin)
    return client


@pytest.fixture
def stored_repository(team):
    return Repository.objects.create(name="app", team=team, kind="git", url="/srv/app", path="app", ignore="a\nb")


def change(row, **values):
    type(row).objects.filter(pk=row.pk).update(**values)


def test_a_closed_account_stays_closed_and_the_typed_value_is_saved_next_time(client, lead):
    form = Form.at(client, page_of(lead))
    change(lead, is_active=False)
    refused = form.send(host_login="octo")
    assert "Active is now off." in refused.text and "correct the error" not in refused.text
    assert User.objects.get(pk=lead.pk).host_login == ""
    assert Form(client, refused).send().status_code == 302
    assert User.objects.values_list("is_active", "host_login").get(pk=lead.pk) == (False, "octo")


def test_paused_posting_stays_paused(client):
    form = Form.at(client, page_of(SiteSettings()))
    SiteSettings.objects.create(posting_paused=True)
    refused = form.send(keep_diffs_days=7)
    assert "Posting paused is now on." in refused.text
    Form(client, refused).send()
    assert SiteSettings.objects.values_list("posting_paused", "keep_diffs_days").get() == (True, 7)


def test_a_teams_rows_that_changed_came_and_went_are_named_and_merged(client, team, lead, senior, viewer, colead):
    newcomer = UserFactory(username="zed")
    form = Form.at(client, page_of(team))  # colead, lead, senior, viewer, and an empty row.
    Membership.objects.filter(user=senior).update(role="viewer")
    Membership.objects.filter(user=colead).delete()
    MembershipFactory(team=team, user__username="abe")
    refused = form.send(memberships__1__role="senior", memberships__3__DELETE="on", memberships__4__user=newcomer.pk)
    for said in ("senior in core: Role is now “Viewer”.", "colead in core was removed.", "abe in core was added."):
        assert said in refused.text
    assert Form(client, refused).send().status_code == 302
    roles = dict(team.memberships.values_list("user__username", "role"))
    assert roles == {"abe": "approver", "lead": "senior", "senior": "viewer", "zed": "approver"}


def test_every_editable_admin_page_is_guarded(client, admin, lead, team, stored_repository):
    other = TeamFactory()
    changes = {
        UserFactory(): {"is_auditor": True},
        other: {"name": "renamed"},
        lead.memberships.get(): {"role": "viewer"},
        AgentFactory(team=team): {"is_active": False},
        RuleFactory(team=team, condition="true &&\ntrue"): {"allowed_decisions": ["reject"]},
        stored_repository: {"team": other},
        Lesson.objects.create(repository=stored_repository, text="Be brief."): {"text": "Be kind."},
        ModelProfile.objects.create(name="Local", spec="qwen3"): {"context_tokens": 32_768},
        GroupMapping.objects.create(group="leads", team=team): {"role": "viewer"},
        Connection.objects.create(url="https://example.invalid/acme", kind="gitea", team=team): {"include": "web-*"},
        SiteSettings.objects.create(): {"keep_diffs_days": None},
    }
    request = client.get("/admin/").wsgi_request
    editable = {model for model, page in django_admin.site._registry.items() if page.has_change_permission(request)}
    assert editable == {type(row) for row in changes}
    for row, values in changes.items():
        form = Form.at(client, page_of(row))
        assert form.send().status_code == 302, row
        change(row, **values)
        refused = form.send()
        assert refused.text.count(" is now ") == 1, row
        assert Form(client, refused).send().status_code == 302, row
        assert type(row).objects.filter(pk=row.pk, **values).exists(), row


def test_a_mistake_on_the_form_does_not_drop_the_guard(client, lead):
    form = Form(client, Form.at(client, page_of(lead)).send(email="not an address"))
    change(lead, is_active=False)
    assert "Active is now off." in form.send(email="").text


def test_a_double_click_on_save_is_not_a_conflict(client, team, lead):
    form, newcomer = Form.at(client, page_of(team)), UserFactory()
    assert [form.send(name="new", memberships__0__DELETE="on").status_code for _ in range(2)] == [302, 302]
    form = Form.at(client, page_of(team))
    assert [form.send(memberships__0__user=newcomer.pk).status_code for _ in range(2)] == [302, 302]
    assert team.memberships.get().user == newcomer


def test_of_two_saves_at_once_one_is_refused(transactional_db, admin):
    clients = Client(), Client()
    for each in clients:
        each.force_login(admin)
    first, second = (Form.at(each, page_of(SiteSettings())) for each in clients)
    answers = at_once(lambda: first.send(posting_paused="on"), lambda: second.send(keep_diffs_days=7))
    assert sorted(answer.status_code for answer in answers) == [200, 302]


def test_what_was_typed_on_a_removed_record_can_be_added_again(client, team, lead):
    rule, team_form = RuleFactory(team=TeamFactory()), Form.at(client, page_of(team))
    rule_form = Form.at(client, page_of(rule))
    rule.delete()
    team.delete()
    for model, form in ((Rule, rule_form), (Team, team_form)):
        refused = form.send(name="typed")
        assert "was removed after you opened it" in refused.text and not model.objects.filter(name="typed")
        Form(client, refused).send()
        assert model.objects.get(name="typed")


class Later(forms.Form):
    """Kinds of field that no page has yet."""

    when = forms.SplitDateTimeField()
    day = forms.DateField()
    maybe = forms.NullBooleanField()
    options = forms.JSONField()
    pick = forms.ChoiceField(choices=[("a", "A"), ("b", "B")], widget=forms.RadioSelect)


def test_any_kind_of_field_is_covered():
    def values(year, maybe, pick):
        when = datetime(year, 1, 2, 3, 4, tzinfo=UTC)
        return {"when": when, "day": when.date(), "maybe": maybe, "options": {"year": year}, "pick": pick}

    before, after = values(2020, None, "a"), values(2021, False, "b")
    data = QueryDict(
        'when_0=2020-01-02&when_1=03:04:00&day=2020-01-02&maybe=unknown&pick=a&options={"year": 2020}'
    ).copy()
    data["seen"] = stale.guarded(Later, None, initial=before)["seen"].value()
    assert stale.guarded(Later, data, initial=before).is_valid()
    refused = stale.guarded(Later, data, initial=after)
    assert refused.errors["seen"][0].count(" is now ") == len(after)
    assert {name: refused.cleaned_data[name] for name in after} == after


def test_a_time_zone_is_guarded(client, admin):
    form = Form.at(client, "/settings/")
    change(admin, time_zone="Asia/Tokyo")
    refused = form.send(time_zone="Europe/Oslo")
    assert "Time zone is now “Asia/Tokyo”." in refused.text
    Form(client, refused).send()
    assert User.objects.get().time_zone == "Europe/Oslo"


def test_notification_ticks_are_merged_one_by_one(client, admin):
    form = Form.at(client, NOTIFICATIONS)
    preferences.choose(admin, {"email": ["assigned", "expiring", "escalated"]})
    refused = form.send(email=["opened", "assigned", "expiring"])
    assert (refused.status_code, "What you hear by email is now" in refused.text) == (409, True)
    Form(client, refused).send()
    unticked = ["opened", "escalated", "own_review", "overridden", "budget", "audit", "branch", "credential"]
    assert admin.subscriptions.get(channel="email").muted == unticked


@pytest.mark.parametrize(
    ("button", "webhook"), [("chat/", SLACK_HOOK), ("chat/", "wrong"), ("", SLACK_HOOK), ("chat/remove/", "")]
)
def test_no_button_on_the_notifications_page_drops_what_was_typed(client, admin, button, webhook):
    Form.at(client, NOTIFICATIONS).send(NOTIFICATIONS + button, email=["opened"], webhook=webhook)
    assert Form.at(client, NOTIFICATIONS).values["email"] == ["opened"]
    assert admin.subscriptions.get(channel="chat").is_reachable == (webhook == SLACK_HOOK)


@pytest.fixture
def lesson_form(client, lead, stored_repository):
    add_lesson(actor=lead, repository=stored_repository, text="Be brief.")
    client.force_login(lead)
    return Form.at(client, f"/repositories/{stored_repository.pk}/")


@pytest.mark.parametrize("pressed", [{}, {"remove": "yes"}])
def test_a_lesson_that_someone_changed_is_not_overwritten_or_removed(client, lesson_form, pressed):
    Lesson.objects.update(text="Be kind.")
    refused = lesson_form.send(text="Be very brief.", **pressed)
    assert (refused.status_code, Lesson.objects.get().text) == (409, "Be kind.")
    assert "The lesson is now “Be kind.”" in refused.text
    Form(client, refused).send()
    assert Lesson.objects.get().text == "Be very brief."


def test_the_text_of_a_lesson_that_was_removed_is_kept(client, lesson_form):
    Lesson.objects.all().delete()
    refused = lesson_form.send(text="Be very brief.")
    assert "was removed after you opened it" in refused.text
    Form(client, refused, "text").send()
    assert Lesson.objects.get().text == "Be very brief."


def test_a_typed_password_is_not_shown_again_and_the_page_says_so(client, lead):
    form = Form.at(client, page_of(lead))
    change(lead, is_auditor=True)
    page = form.send(host_login="octo", password1="eight ch", password2="eight ch").text
    assert "“New password” is never shown" in page and page.count("is never shown") == 2 and "eight ch" not in page
