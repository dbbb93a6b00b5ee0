import pytest
from django.core.exceptions import ImproperlyConfigured

from portal import addresses


@pytest.mark.parametrize("typed", ["https://sign.example/", " HTTPS://Sign.Example ", "https://sign.example:443"])
def test_the_public_address_is_normalised(tmp_path, monkeypatch, typed):
    monkeypatch.setenv("COUNTERSIGN_URL", typed)
    assert addresses.portal_url(tmp_path) == "https://sign.example"


@pytest.mark.parametrize(
    "typed", ["sign.example", "ftp://a", "https://a/sub", "https://a:x", "https://u@a", "http://["]
)
def test_a_public_address_that_cannot_work_is_refused(tmp_path, monkeypatch, typed):
    monkeypatch.setenv("COUNTERSIGN_URL", typed)
    with pytest.raises(ImproperlyConfigured, match="COUNTERSIGN_URL"):
        addresses.portal_url(tmp_path)


def test_a_database_url_keeps_its_options_and_an_encoded_password():
    database = addresses.django_database(addresses.conninfo("postgres://app:p%40ss%20word@db:6432/cs?sslmode=require"))
    assert [database[part] for part in ("USER", "PASSWORD", "HOST", "PORT", "NAME")] == [
        *("app", "p@ss word", "db", "6432", "cs")
    ]
    assert database["OPTIONS"]["sslmode"] == "require"


@pytest.mark.parametrize("url", ["mysql://app:hunter2@db/cs", "postgres://app:hunter2@db", "postgres://a:hunter2%@d/c"])
def test_a_bad_database_url_is_refused_without_showing_its_password(url):
    with pytest.raises(ImproperlyConfigured, match="DATABASE_URL") as refusal:
        addresses.conninfo(url)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("given", "used"),
    [
        ("redis://cache:6379/2", "redis://cache:6379/2"),
        ("rediss://cache/0", "rediss://cache/0?ssl_cert_reqs=required"),
        ("unix:///run/redis.sock?db=3", "redis+socket:///run/redis.sock?virtual_host=3"),
    ],
)
def test_redis_urls_are_put_in_celerys_spelling(given, used):
    assert addresses.broker_url(given) == used
