import pytest

from portal.settings.accounts import single_sign_on_apps
from tests.support.smtp import smtp
from tests.web.accounts.provider import CLIENT_ID, CLIENT_SECRET, Provider

__all__ = ["smtp"]


@pytest.fixture
def configure(monkeypatch, settings, db):
    """Set up single sign-on from the environment, as an operator does."""

    def configure(issuer, secret=CLIENT_SECRET):
        given = {"ISSUER": issuer, "CLIENT_ID": CLIENT_ID, "CLIENT_SECRET": secret, "NAME": "Acme ID"}
        for name, value in given.items():
            monkeypatch.setenv(f"OIDC_{name}", value)
        settings.SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": single_sign_on_apps()}}

    return configure


@pytest.fixture
def provider(configure):
    with Provider() as provider:
        configure(provider.url + "/")
        yield provider
