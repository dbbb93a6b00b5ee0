"""A server that hangs or drips holds no client beyond its deadline, and its connection is closed."""

import smtplib
import socket
import ssl
from types import SimpleNamespace

import httpx
import pytest
import requests

from reviews.audit import copies
from reviews.deadlines import deadline
from reviews.web.accounts import mail
from tests.support.authority import Authority
from tests.support.sick_server import DRIPPING_BODY, DRIPPING_GREETING, DRIPPING_HEADERS, SickServer
from tests.support.stack import wait_for


@pytest.mark.parametrize(
    ("opening", "call"),
    [
        (b"", lambda server: requests.get(server.url, timeout=600)),
        (DRIPPING_HEADERS, lambda server: requests.get(server.url, timeout=600)),
        (DRIPPING_BODY, lambda server: httpx.get(server.url, timeout=600, verify=False)),
        (DRIPPING_GREETING, lambda server: smtplib.SMTP("127.0.0.1", server.port, "localhost", 600)),
    ],
    ids=["silence", "headers", "body", "smtp"],
)
def test_a_blocking_client_is_cut_off(opening, call):
    with SickServer(opening) as server:
        with pytest.raises(TimeoutError, match="did not finish answering"), deadline(0.1):
            call(server)
        wait_for(lambda: not server.open, "the client to hang up")


def test_it_is_cut_off_inside_tls_too(tmp_path):
    authority = Authority(tmp_path)
    trust = ssl.create_default_context(cafile=authority.file)
    server = SickServer(DRIPPING_HEADERS, tls=authority.server_context)
    with server, pytest.raises(TimeoutError), deadline(0.2):
        httpx.get(server.url, timeout=600, verify=trust)


def test_in_time_an_error_is_its_own_and_a_closed_connection_closes():
    with SickServer() as server:
        with pytest.raises(KeyError), deadline(600), socket.create_connection(server.server_address):
            raise KeyError
        wait_for(lambda: server.accepted and not server.open, "the client to hang up")


def test_a_mail_server_that_drips_holds_no_page(settings):
    settings.MAIL_CONFIGURED, settings.EMAIL_BACKEND = True, "django.core.mail.backends.smtp.EmailBackend"
    with SickServer(DRIPPING_GREETING) as server:
        settings.EMAIL_HOST, settings.EMAIL_PORT, settings.EMAIL_TIMEOUT = "127.0.0.1", server.port, 0.1
        assert not mail.send("lead@example.com", "Hello", "accounts/mail/password_reset.txt", {})


def test_a_checkpoints_copy_to_a_server_that_drips_fails(db, settings, monkeypatch):
    monkeypatch.setattr(copies, "MAX_SECONDS", 0.1)
    with SickServer(DRIPPING_HEADERS) as server:
        settings.AUDIT_CHECKPOINT_COPIES = [server.url]
        copies.send(SimpleNamespace(size=1))
    assert copies.status()[0].error == "It did not answer in time."
