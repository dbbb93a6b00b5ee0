import pytest
from django.contrib.admin import site
from django.db import connection
from django.test.utils import CaptureQueriesContext

from reviews.approvals.models import Approval, Decision
from reviews.audit import log
from reviews.pulls.models import PullRequest, Review
from reviews.teams.models import Membership
from reviews.web.admin.base import page_of
from tests.support.factories import approval_of
from tests.support.pipeline import sign

RECORDS = [PullRequest, Review, Approval, Decision]


def list_of(model):
    return f"/admin/{model._meta.app_label}/{model._meta.model_name}/"


@pytest.mark.parametrize("who", ["senior", "auditor"])
def test_only_an_admin_gets_in(client, request, who):
    client.force_login(request.getfixturevalue(who))
    assert {client.get(page).status_code for page in ("/admin/", *map(list_of, site._registry))} == {403}


def test_no_library_has_a_page():
    assert all(model.__module__.startswith("reviews.") for model in site._registry)


def test_the_record_can_be_read_and_searched_but_not_changed(client, lead, waiting_review):
    sign(lead, waiting_review.approval)
    pull = str(waiting_review.pull)
    for model in RECORDS:
        row = model.objects.first()
        assert client.get(page_of(row)).status_code == 200
        for page in (page_of(row), page_of(row, "delete"), list_of(model) + "add/"):
            assert client.post(page, {"post": "yes"}).status_code == 403
        searches = {"": True, pull.upper(): True, "app": True, "#1": True, "app#99": False}
        if model is not PullRequest:
            searches[str(row.pk)] = True
        for typed, found in searches.items():
            assert bool(client.get(list_of(model), {"q": typed}).context["cl"].result_count) == found, (model, typed)


@pytest.mark.parametrize("model", [Approval, Decision])
def test_a_list_makes_no_query_for_each_row(client, lead, team, model):
    counts = []
    for _ in range(2):
        sign(lead, approval_of(team))
        with CaptureQueriesContext(connection) as queries:
            client.get(list_of(model))
        counts.append(len(queries))
    assert counts[0] == counts[1]


def test_the_logs_lock_is_taken_once_after_every_other_write(save, lead):
    statements = []
    with connection.execute_wrapper(lambda execute, sql, *rest: statements.append(sql) or execute(sql, *rest)):
        save(page_of(lead), host_login="lead", memberships__0__role="senior")
    [locked] = [position for position, sql in enumerate(statements) if "_lock(" in sql and "audit_entry" in sql]
    assert not [sql for sql in statements[locked:] if "teams_" in sql]


def test_a_change_whose_entry_cannot_be_written_is_not_made(save, lead, monkeypatch):
    monkeypatch.setattr(log, "seal", lambda *arguments: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        save(page_of(lead), memberships__0__role="senior")
    assert Membership.objects.get().role == "approver"


def test_no_form_explains_an_empty_field_in_shorthand(rf, admin):
    request = rf.get("/")
    request.user = admin
    forms = [page.get_form(request) for page in site._registry.values() if page.has_change_permission(request)]
    helps = [str(field.help_text) for form in forms for field in form.base_fields.values()]
    assert len(helps) > 50
    assert [each for each in helps if "Empty" in each] == []
