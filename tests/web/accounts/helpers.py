from django.contrib.auth import get_user

from reviews.audit.models import Entry
from tests.support.factories import PASSWORD


def sign_in(client, name, password=PASSWORD, **request):
    return client.post("/accounts/login/", {"login": name, "password": password}, **request)


def signed_in_as(client):
    return getattr(get_user(client), "username", "") or None


def logged(kind):
    return [entry.data for entry in Entry.objects.filter(type=kind).order_by("seq")]
