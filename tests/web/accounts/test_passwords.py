import pytest
from django.test import Client

from reviews.teams.models import User
from tests.support.factories import PASSWORD, UserFactory
from tests.web.accounts.helpers import link_in, logged, sign_in

pytestmark = pytest.mark.django_db
NEW = {"password1": "eight ch", "password2": "eight ch"}


def ask(client, email="lead@example.invalid", **request):
    return client.post("/accounts/password/reset/", {"email": email}, follow=True, **request)


def test_a_mailed_link_resets_the_password_once(client, smtp, settings):
    UserFactory(username="lead", email="Lead@example.invalid")
    settings.PORTAL_URL = "https://countersign.example.invalid"
    for _ in range(8):
        sign_in(client, "lead", "wrong")
    ask(client, " LEAD@example.invalid ", headers={"Host": "localhost"})
    link = link_in(smtp.to("Lead@example.invalid")[0].get_content())
    assert link.startswith("https://countersign.example.invalid/accounts/")
    path = link.removeprefix(settings.PORTAL_URL)
    assert "new password" in client.post(client.get(path).url, NEW, follow=True).text
    assert sign_in(client, "lead", "eight ch").status_code == 302
    assert "used or has expired" in Client().get(path).text
    [entry] = logged("account.secured")
    assert (entry["actor"], entry["facts"]["change"]) == ("lead", "password reset by mail")


def test_an_address_that_an_admin_has_replaced_resets_nothing(client, lead, smtp, settings):
    ask(client)
    User.objects.update(email="new@example.invalid")
    ask(client)
    [message] = smtp.messages
    assert "used or has expired" in client.get(link_in(message.get_content()).removeprefix(settings.PORTAL_URL)).text


def test_the_page_is_the_same_for_an_unknown_address_and_a_failing_server(client, lead, smtp):
    smtp.refusal = "451 Try later"
    failed, unknown = ask(client), ask(client, "nobody@example.invalid")
    assert (failed.status_code, smtp.attempts) == (200, 1)
    assert failed.text == unknown.text


def test_one_address_is_mailed_three_times_at_most(client, lead, smtp):
    assert [ask(client).status_code for _ in range(4)] == [200, 200, 200, 429]
    assert len(smtp.messages) == 3


def test_without_a_mail_server_the_page_says_what_to_do(client, lead):
    assert "no mail server" in client.get("/accounts/password/reset/").text
    assert "no mail server" in ask(client).text


def test_changing_the_password_ends_other_sessions(client, lead):
    other = Client()
    sign_in(other, "lead")
    sign_in(client, "lead")
    assert client.post("/accounts/password/change/", {"oldpassword": PASSWORD, **NEW}).url == "/settings/security/"
    assert (client.get("/settings/").status_code, other.get("/settings/").status_code) == (200, 302)
    assert logged("account.secured")[0]["facts"]["change"] == "password changed"


@pytest.mark.parametrize(("password", "error"), [("seven c", "too short"), ("password1", "too common")])
def test_a_weak_password_is_refused(client, lead, password, error):
    client.force_login(lead)
    typed = {"oldpassword": PASSWORD, "password1": password, "password2": password}
    assert error in client.post("/accounts/password/change/", typed).text
