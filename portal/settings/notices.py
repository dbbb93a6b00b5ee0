"""Mail and chat notifications."""

import re
from email.utils import parseaddr
from typing import Any
from urllib.parse import urlparse

import environ
from django.core.exceptions import ImproperlyConfigured

from portal import environment

_MAIL_PORTS = {"smtp": 25, "smtp+tls": 587, "smtps": 587, "smtp+ssl": 465}


def _mail_server(url: str) -> dict[str, Any]:
    if not url:  # Django's own default would connect to port 25 of this machine.
        return {"EMAIL_BACKEND": "django.core.mail.backends.dummy.EmailBackend"}
    try:
        parts = urlparse(url)
        port = parts.port or _MAIL_PORTS.get(parts.scheme)
        valid = parts.scheme in _MAIL_PORTS and parts.hostname and not (parts.path.strip("/") or parts.query)
    except ValueError:
        valid = False
    if not valid:
        raise ImproperlyConfigured(
            "EMAIL_URL must be like smtp+tls://USER:PASSWORD@HOST:587 (STARTTLS), smtp+ssl://USER:PASSWORD@HOST:465 "
            "or smtp://HOST:25, with the password percent-encoded."
        )
    # Port 465 speaks TLS from the first byte, whatever the scheme is called; STARTTLS there would only hang.
    parts = parts._replace(scheme="smtp+ssl") if port == _MAIL_PORTS["smtp+ssl"] else parts
    return environ.Env.email_url_config(parts) | {"EMAIL_PORT": port}


MAIL_CONFIGURED = bool(environment.text("EMAIL_URL"))
_mail = _mail_server(environment.text("EMAIL_URL"))
EMAIL_BACKEND = _mail["EMAIL_BACKEND"]
EMAIL_HOST = _mail.get("EMAIL_HOST", "")
EMAIL_PORT = _mail.get("EMAIL_PORT", 0)
EMAIL_HOST_USER = _mail.get("EMAIL_HOST_USER") or ""
EMAIL_HOST_PASSWORD = _mail.get("EMAIL_HOST_PASSWORD") or ""
EMAIL_USE_TLS = _mail.get("EMAIL_USE_TLS", False)
EMAIL_USE_SSL = _mail.get("EMAIL_USE_SSL", False)
EMAIL_TIMEOUT = environment.count("EMAIL_TIMEOUT", 10)

_own_domain = re.sub(r"^\w+://|(:\d+)?/*$", "", environment.text("COUNTERSIGN_URL").lower()) or "localhost"
DEFAULT_FROM_EMAIL = SERVER_EMAIL = environment.text("EMAIL_FROM") or f"Countersign <countersign@{_own_domain}>"
if environment.text("EMAIL_FROM") and "@" not in parseaddr(DEFAULT_FROM_EMAIL)[1].strip("@"):
    raise ImproperlyConfigured("EMAIL_FROM must be like reviews@example.com or Countersign <reviews@example.com>.")
