"""The addresses that an operator gives, checked and put in the form that each client wants."""

from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psycopg
from django.core.exceptions import ImproperlyConfigured
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from portal import environment
from portal.embedded import layout

# A server that has vanished is noticed within a minute. reviews.watched_connection notices sooner.
LIBPQ_DEFAULTS = {"connect_timeout": "5", "keepalives_idle": "30", "keepalives_interval": "10", "keepalives_count": "3"}


def local_url(port: int) -> str:
    """By name, since browsers allow no passkey at a numeric address."""
    return f"http://localhost:{port}"


def portal_url(data_dir: Path) -> str:
    given = environment.text("COUNTERSIGN_URL").rstrip("/").lower()
    if not given:
        try:
            return layout.url_file(data_dir).read_text().strip() or local_url(8000)
        except OSError:
            return local_url(8000)
    try:
        url = urlsplit(given)
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0 and not url.username
    except ValueError:
        valid = False
    if not valid or given != f"{url.scheme}://{url.netloc}":
        raise ImproperlyConfigured("COUNTERSIGN_URL must be like https://countersign.example.com, with no path.")
    return given.removesuffix(":443" if url.scheme == "https" else ":80")


def conninfo(url: str, variable: str = "DATABASE_URL") -> str:
    # libpq's own message is left out because it quotes the password.
    problem = ImproperlyConfigured(
        f"{variable} must be like postgresql://USER:PASSWORD@HOST:5432/DATABASE, with the password percent-encoded."
    )
    try:
        parts: dict[str, Any] = conninfo_to_dict(url)
    except psycopg.ProgrammingError:
        raise problem from None
    if not parts.get("dbname"):
        raise problem
    return make_conninfo(**LIBPQ_DEFAULTS | parts)


def django_database(conninfo: str) -> dict[str, Any]:
    parts = conninfo_to_dict(conninfo)
    named = {name: parts.pop(name.lower(), "") for name in ("USER", "PASSWORD", "HOST", "PORT")}
    return {"NAME": parts.pop("dbname"), **named, "OPTIONS": parts}


def broker_url(url: str) -> str:
    scheme, _, rest = url.partition("://")
    if scheme == "unix":  # redis-py's spelling
        return f"redis+socket://{rest.replace('?db=', '?virtual_host=')}"
    if scheme not in ("redis", "rediss", "redis+socket"):
        raise ImproperlyConfigured("REDIS_URL must be like redis://:PASSWORD@HOST:6379/0, rediss://... or unix://PATH.")
    if scheme == "rediss" and "ssl_cert_reqs" not in rest:  # Celery would otherwise accept any certificate.
        return f"{url}{'&' if '?' in rest else '?'}ssl_cert_reqs=required"
    return url
