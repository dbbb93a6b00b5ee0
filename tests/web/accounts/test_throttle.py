from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection
from django.db.models import F
from django.test import Client

from reviews.web.accounts import throttle
from reviews.web.accounts.models import Attempt
from tests.support.factories import UserFactory
from tests.web.accounts.helpers import logged, sign_in


def gets_in(name="lead", **request):
    return sign_in(Client(), name, **request).status_code == 302


def guess(times, name="lead", **request):
    for _ in range(times):
        sign_in(Client(), name, "wrong", **request)


def at_once(job, items):
    def run(item):
        try:
            return job(item)
        finally:
            connection.close()

    with ThreadPoolExecutor(10) as pool:
        return list(pool.map(run, items))


def test_eight_wrong_passwords_under_any_spelling_stop_that_address_for_five_minutes(lead):
    guess(4, "LEAD")
    guess(3, lead.email)
    assert gets_in()
    guess(1)
    assert "Too many failed attempts" in sign_in(Client(), "lead").text
    assert gets_in(REMOTE_ADDR="192.0.2.1")
    Attempt.objects.update(time=F("time") - throttle.WINDOW)
    assert gets_in()


def test_being_throttled_is_logged_once(lead):
    guess(12)
    reasons = [entry["facts"]["reason"] for entry in logged("account.sign_in_failed")]
    assert reasons == ["wrong password"] * 8 + ["too many attempts"]


def test_guesses_from_many_addresses_add_up(lead):
    assert all(throttle.begin("lead", f"192.0.2.{number}") for number in range(40))
    assert not gets_in()


def test_guesses_at_many_names_add_up(lead, monkeypatch):
    monkeypatch.setitem(throttle.LIMITS, "network", 5)
    for number in range(5):
        guess(1, f"name-{number}", REMOTE_ADDR=f"2001:db8::{number}")
    assert not gets_in(REMOTE_ADDR="2001:db8::99")
    assert gets_in(REMOTE_ADDR="2001:db8:1::1")


@pytest.mark.parametrize("proxies", [0, 1])
def test_a_forwarded_address_counts_only_behind_a_trusted_proxy(lead, settings, proxies):
    settings.TRUSTED_PROXY_COUNT = proxies
    guess(8, headers={"X-Forwarded-For": "192.0.2.1"})
    assert not gets_in(headers={"X-Forwarded-For": "192.0.2.2, 192.0.2.1"})
    assert gets_in(headers={"X-Forwarded-For": "192.0.2.2"}) == bool(proxies)


def test_fifty_people_in_one_office_each_mistype_and_then_get_in(transactional_db):
    def arrive(user):
        guess(1, user.username)
        return gets_in(user.username)

    assert at_once(arrive, UserFactory.create_batch(50)) == [True] * 50
