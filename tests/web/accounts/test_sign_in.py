import pytest
from django.test import Client

from reviews.teams.models import User
from reviews.web.accounts.models import Attempt
from tests.support.factories import PASSWORD, UserFactory
from tests.web.accounts.helpers import logged, sign_in, signed_in_as

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize("typed", ["Lead", "lead", " LEAD ", "lead@example.invalid", "LEAD@Example.Invalid "])
def test_a_person_signs_in_by_name_or_email_in_any_case(client, typed):
    UserFactory(username="Lead", email="Lead@example.invalid")
    assert sign_in(client, typed).url == "/"
    assert signed_in_as(client) == "Lead"


def test_a_person_with_no_email_signs_in(client):
    UserFactory(username="lead", email="")
    sign_in(client, "lead")
    assert signed_in_as(client) == "lead"


def test_the_admin_site_uses_the_same_sign_in(client, admin):
    assert client.get("/admin/").url == "/accounts/login/?next=/admin/"
    assert client.get("/admin/login/", follow=True).status_code == 200
    sign_in(client, "admin")
    assert client.get("/admin/").status_code == 200


def test_a_closed_account_cannot_sign_in_and_its_sessions_end(client, lead):
    sign_in(client, "lead")
    User.objects.update(is_active=False)
    assert client.get("/settings/").status_code == 302
    assert "do not match" in sign_in(Client(), "lead").text
    assert logged("account.sign_in_failed")[0]["facts"]["reason"] == "closed account"


def test_sign_in_never_leads_to_another_site(client, lead):
    answer = client.post("/accounts/login/", {"login": "lead", "password": PASSWORD, "next": "//elsewhere.invalid/"})
    assert answer.url == "/"


def test_an_expired_htmx_request_leads_to_a_full_sign_in_and_back_to_the_page(client):
    headers = {"HX-Request": "true", "HX-Current-URL": "http://testserver/settings/tokens/?a=1#top"}
    answer = client.post("/settings/tokens/1/revoke/", headers=headers)
    assert (answer.status_code, answer["HX-Redirect"]) == (401, "/accounts/login/?next=/settings/tokens/%3Fa%3D1")


@pytest.mark.parametrize(
    ("referer", "back"), [("http://testserver/settings/tokens/", "/settings/tokens/"), ("", "/"), ("http://[", "/")]
)
def test_an_expired_form_returns_to_its_page_and_not_to_its_address(client, referer, back):
    answer = client.post("/settings/tokens/1/revoke/", headers={"Referer": referer})
    assert answer.url == f"/accounts/login/?next={back}"


@pytest.mark.parametrize(
    "route", ["signup", "email", "confirm-email", "login/code", "3rdparty", "3rdparty/signup", "oidc/sso/login"]
)
def test_routes_that_the_portal_does_not_need_are_closed(client, lead, route):
    assert client.post(f"/accounts/{route}/").status_code == 404
    client.force_login(lead)
    assert client.get(f"/accounts/{route}/").status_code == 404


def test_signing_in_and_out_is_logged(client, lead):
    sign_in(client, "lead", REMOTE_ADDR="192.0.2.7")
    client.post("/accounts/logout/")
    [entered], [left] = logged("account.signed_in"), logged("account.signed_out")
    assert (entered["actor"], entered["address"], entered["facts"]) == ("lead", "192.0.2.7", {"method": "password"})
    assert (left["actor"], signed_in_as(client)) == ("lead", None)


def test_a_failure_keeps_what_was_typed_only_if_it_names_someone(client, lead):
    sign_in(client, "LEAD@example.invalid", "wrong")
    sign_in(client, "my-secret-password", "lead")
    known, unknown = logged("account.sign_in_failed")
    assert (known["actor"], known["outcome"], known["facts"]["name"]) == (None, "refused", "lead")
    assert unknown["facts"] == {"reason": "unknown name"}
    assert "my-secret" not in str(list(Attempt.objects.values()))
