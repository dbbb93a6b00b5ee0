"""`SSL_CERT_FILE` adds an authority for every client. Each test's server is on loopback, under that authority."""

import os
import ssl
from contextlib import suppress
from pathlib import Path

import certifi
import pytest
from allauth.socialaccount.adapter import get_adapter
from django.core.exceptions import ImproperlyConfigured
from django.core.mail import EmailMessage
from requests.adapters import HTTPAdapter

from agent.contract import ModelSettings, ReviewFailed
from agent.llm.clients import check_model
from portal import authorities
from reviews.hosts.git.command import Git
from reviews.hosts.protocol import HostError, HostRefused
from reviews.hosts.remote import api
from reviews.notices import chat
from reviews.notices.models import Undelivered
from reviews.notices.wording import Message
from reviews.pool import pool
from tests.support.authority import Authority
from tests.support.chat import SLACK_HOOK
from tests.support.model_server import MODEL_NAMES
from tests.support.smtp import MailServer
from tests.support.wire import Response, WireServer


class Refusing(WireServer):
    """A request that arrives shows that the client trusted the certificate."""

    def respond(self, request):
        return Response(404, {})


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture
def trust(monkeypatch, tmp_path_factory):
    def set_to(file, data_dir=None):
        for name in authorities.VARIABLES:
            monkeypatch.setenv(name, "")
        monkeypatch.setenv("SSL_CERT_FILE", str(file))
        authorities.trust(data_dir or tmp_path_factory.getbasetemp())
        pool.cache_clear()

    yield set_to
    pool.cache_clear()


@pytest.fixture
def server(authority):
    with Refusing(tls=authority.server_context) as server:
        yield server


def test_a_host_is_trusted_only_with_the_setting(trust, authority, server):
    host = api.Api("Host", server.url, "", lambda: "token")
    with pytest.raises(HostRefused, match="set SSL_CERT_FILE"):
        host.get("/")
    trust(authority.file)
    with pytest.raises(HostRefused, match="answered 404"):
        host.get("/")


def test_git_trusts_it(trust, authority, server, tmp_path):
    trust(authority.file)
    with suppress(HostError):
        Git(str(tmp_path), GIT_ALLOW_PROTOCOL="https").run("ls-remote", f"{server.url}/app.git")
    assert server.requests


@pytest.mark.parametrize("name", MODEL_NAMES.values())
def test_each_models_client_trusts_it(trust, authority, server, name):
    trust(authority.file)
    with pytest.raises(ReviewFailed, match="was not found"):
        check_model(ModelSettings(name=name, url=server.url, api_key="key"))


def test_mail_trusts_it(trust, authority, settings):
    trust(authority.file)
    with MailServer(tls_context=authority.server_context, require_starttls=True) as smtp:
        settings.EMAIL_BACKEND, settings.EMAIL_USE_TLS = "django.core.mail.backends.smtp.EmailBackend", True
        settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", smtp.port
        EmailMessage("Hello", to=["lead@example.com"]).send()
    assert smtp.messages


def test_chat_trusts_it(trust, authority, server, monkeypatch):
    send = HTTPAdapter.send

    def send_to_loopback(adapter, request, **options):
        request.url = f"{server.url}/"
        return send(adapter, request, **options | {"proxies": {}})

    monkeypatch.setattr(HTTPAdapter, "send", send_to_loopback)
    trust(authority.file)
    with pytest.raises(Undelivered):
        chat.send(SLACK_HOOK, Message("Hello", [], "http://127.0.0.1/"))
    assert server.requests


def test_single_sign_on_trusts_it(trust, authority, server):
    trust(authority.file)
    assert get_adapter().get_requests_session().get(server.url).status_code == 404


def test_the_public_roots_stay_and_a_child_process_makes_no_second_bundle(trust, authority, tmp_path):
    def roots(file):
        return set(ssl.create_default_context(cafile=file).get_ca_certs(binary_form=True))

    windows = tmp_path / "from windows.pem"
    windows.write_bytes(b"\xef\xbb\xbf" + authority.file.read_bytes().replace(b"\n", b"\r\n"))
    trust(f" {windows} ", tmp_path)
    authorities.trust(tmp_path)
    (bundle,) = (tmp_path / "authorities").iterdir()
    assert {Path(os.environ[name]) for name in authorities.VARIABLES} == {bundle}
    assert roots(bundle) >= roots(certifi.where()) | roots(authority.file)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "cannot be read"),
        ("0\x03", "no certificate in PEM form"),
        ("-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----", "damaged"),
    ],
)
def test_a_wrong_file_is_named(trust, tmp_path, content, cause):
    if content:
        (tmp_path / "ca.pem").write_text(content)
    with pytest.raises(ImproperlyConfigured, match=f"SSL_CERT_FILE.*{cause}"):
        trust(tmp_path / "ca.pem")
