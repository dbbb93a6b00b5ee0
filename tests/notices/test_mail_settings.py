import runpy

import pytest
from django.core.exceptions import ImproperlyConfigured

from portal.settings import notices


@pytest.fixture
def read(monkeypatch):
    def read(**environment):
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        return runpy.run_path(notices.__file__)

    return read


def test_with_no_server_nothing_connects(read):
    found = read(EMAIL_URL=" ")
    assert (found["MAIL_CONFIGURED"], found["EMAIL_BACKEND"]) == (False, "django.core.mail.backends.dummy.EmailBackend")


@pytest.mark.parametrize(
    ("url", "port", "starttls", "ssl"),
    [
        (" SMTP://mail.example.invalid/ ", 25, False, False),
        ("smtp+tls://mail.example.invalid", 587, True, False),
        ("smtp+ssl://mail.example.invalid", 465, False, True),
        ("smtps://mail.example.invalid:465", 465, False, True),
    ],
)
def test_the_scheme_and_port_choose_the_encryption(read, url, port, starttls, ssl):
    found = read(EMAIL_URL=url)
    assert (found["EMAIL_PORT"], found["EMAIL_USE_TLS"], found["EMAIL_USE_SSL"]) == (port, starttls, ssl)


@pytest.mark.parametrize("url", ["mail.example.invalid", "smtp://", "smtp://user:sec/ret@mail.example.invalid"])
def test_a_wrong_address_is_named_without_its_password(read, url):
    with pytest.raises(ImproperlyConfigured, match="EMAIL_URL must be like") as refusal:
        read(EMAIL_URL=url)
    assert "sec/ret" not in str(refusal.value)


def test_the_sender_is_at_the_portals_host_unless_given(read):
    sender = read(COUNTERSIGN_URL="https://Reviews.example.invalid:8443/")["DEFAULT_FROM_EMAIL"]
    assert sender == "Countersign <countersign@reviews.example.invalid>"
    with pytest.raises(ImproperlyConfigured, match="EMAIL_FROM"):
        read(EMAIL_FROM="Countersign")
