import base64
import re
import time

from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP
from django.contrib.auth import get_user

from reviews.audit.models import Entry
from tests.support.factories import PASSWORD


def sign_in(client, name, password=PASSWORD, **request):
    return client.post("/accounts/login/", {"login": name, "password": password}, **request)


def signed_in_as(client):
    return getattr(get_user(client), "username", "") or None


def logged(kind):
    return [entry.data for entry in Entry.objects.filter(type=kind).order_by("seq")]


def link_in(text):
    return re.search(r"https?://[^\s<\"]+/accounts/[^\s<\"]+", text)[0]


def code_for(secret, steps_ahead=0):
    """As an authenticator app works it out."""
    return TOTP(base64.b32decode(secret), 6, SHA1(), 30).generate(time.time() + 30 * steps_ahead).decode()


def set_up_authenticator(client):
    """For someone who has just signed in. Returns the secret and the page of recovery codes."""
    secret = client.get("/accounts/2fa/totp/activate/").context["form"].secret
    return secret, client.post("/accounts/2fa/totp/activate/", {"code": code_for(secret)}, follow=True)
