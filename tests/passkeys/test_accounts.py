"""Adding and removing a passkey, signing in with one, and an admin's reset."""

import json

import pytest
from allauth.mfa.models import Authenticator
from django.core.cache import cache
from django.test import Client

from reviews.jobs.kinds import Kind
from reviews.teams.models import SiteSettings, User
from tests.audit.helpers import audit
from tests.support.factories import approval_of
from tests.support.passkey import ADD, PRESENT, Passkey, Person, form_of, require_passkeys
from tests.support.pipeline import logged, work
from tests.web.accounts.conftest import configure
from tests.web.accounts.helpers import sign_in, signed_in_as

__all__ = ["configure"]
SIGN_IN, SECOND_STEP = "/accounts/passkeys/login/", "/accounts/2fa/authenticate/"
JUNK = ["junk", "[1]", '"x"', '{"id": "x"}', '{"id": "", "rawId": "", "response": {"userHandle": 5}}']


@pytest.fixture
def visitor():
    cache.clear()
    return Client(headers={"host": "localhost"})


def use_alone(client, passkey, **options):
    asked = client.get(SIGN_IN, headers={"Accept": "application/json"}).json()["request_options"]["publicKey"]
    return client.post(SIGN_IN, {"credential": json.dumps(passkey.get(asked, **options)), "next": "/settings/"})


def answer_page(client, url, passkey):
    asked = client.get(url).context["js_data"]["request_options"]["publicKey"]
    return client.post(url, {"credential": json.dumps(passkey.get(asked))})


def test_a_passkey_signs_in_alone_or_after_the_password(lead, visitor, configure):
    passkey = Person(lead).passkey
    for junk in JUNK:
        assert visitor.post(SIGN_IN, {"credential": junk}).url == "/accounts/login/"
    use_alone(visitor, passkey, flags=PRESENT)  # A touch, with no PIN or fingerprint.
    assert signed_in_as(visitor) is None
    assert use_alone(visitor, passkey).url == "/settings/"
    visitor.logout()

    assert sign_in(visitor, "lead").url == SECOND_STEP
    assert "That passkey was not accepted" in answer_page(visitor, SECOND_STEP, Passkey()).text
    answer_page(visitor, SECOND_STEP, passkey)
    assert [each.facts["method"] for each in logged("account.signed_in")[1:]] == ["passkey", "password and passkey"]
    assert [each.facts.get("name") for each in logged("account.sign_in_failed")] == [None, "lead"]
    visitor.logout()

    configure("http://localhost:1")
    for fields, wording in (({"password": "!"}, "Sign in with Acme ID first"), ({"is_active": False}, "is closed")):
        User.objects.update(**fields)
        assert wording in visitor.get(use_alone(visitor, passkey).url).text
        assert signed_in_as(visitor) is None


def test_a_passkey_is_the_second_factor_that_a_portal_requires(lead, visitor):
    visitor.force_login(lead)
    SiteSettings(require_totp=True).save()
    person = Person(lead)
    assert person.client.get("/").status_code == 200
    remove = f"/accounts/passkeys/{Authenticator.objects.get(type='webauthn').pk}/remove/"
    assert person.client.post(remove).status_code == 409

    for url in ("/", ADD, "/accounts/2fa/totp/activate/"):  # The older session cannot add a factor of its own.
        assert visitor.get(url).url.startswith("/accounts/passkeys/reauthenticate/")
    answer_page(visitor, "/accounts/passkeys/reauthenticate/", person.passkey)
    assert visitor.get("/").status_code == 200


def test_each_change_is_logged_and_told_and_auditors_see_a_reset(team, lead, admin, client, settings, mailoutbox):
    settings.MAIL_CONFIGURED = True
    require_passkeys(team)
    person, approval = Person(lead), approval_of(team)
    for junk in JUNK:
        assert person.client.post(ADD, {"credential": junk}).status_code == 200
    spare, url, fields = person.enrol(), approval.get_absolute_url(), form_of(approval, "approve")
    prompt = person.send(url, fields)
    person.client.post(f"/accounts/passkeys/{Authenticator.objects.filter(type='webauthn').latest('pk').pk}/remove/")
    assert "or it has been removed" in person.send(url, fields, passkey=spare.answer(prompt)).text
    assert logged("passkey.removed")[0].facts["public_key"] == logged("passkey.enrolled")[1].facts["public_key"]

    client.force_login(admin)
    client.post(f"/admin/teams/user/{lead.pk}/do/reset_authenticator/")
    (reset,) = logged("account.reset")
    assert (reset.actor, reset.facts["keys"]) == ("admin", [person.passkey.fingerprint])
    assert "You have none yet" in person.send(url, fields).text
    assert "reset your passkeys" in person.client.get("/settings/security/").text
    person.passkey = person.enrol()
    person.sign(url, fields)

    work(Kind.MAIL)
    told = sorted(mail.body.splitlines()[2].split(" ", 3)[-1] for mail in mailoutbox)
    assert told == [
        "passkeys, authenticator app and recovery codes.",
        *["was added to your account."] * 3,
        "was removed from your account.",
    ]
    decided = logged("approval.decided")[0]
    for page in ("/audit/", "/audit/passkeys/", decided.get_absolute_url(), f"/audit/timeline/{approval.thread}/"):
        assert "enrolled after a reset" in client.get(page).text
    said = audit("verify")[1]
    assert f"Attention: at entry {reset.seq}, admin reset" in said
    assert f"lead signed entry {decided.seq} with a key enrolled since the reset" in said


@pytest.mark.parametrize(
    ("host", "wording"),
    [("127.0.0.1:8123", "Open http://localhost:8123 instead."), ("testserver", "Passkeys need HTTPS")],
)
def test_where_browsers_refuse_passkeys_the_pages_say_why(lead, host, wording):
    client = Client(headers={"host": host})
    assert wording in client.get("/accounts/login/").text
    sign_in(client, "lead")
    assert wording in client.get("/settings/security/").text
    assert wording in client.get(ADD).text
