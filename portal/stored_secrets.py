"""The stored secrets that this installation's encryption key does not open, and where each is entered again."""

from collections.abc import Iterator

from allauth.mfa.models import Authenticator
from django.conf import settings
from django.urls import reverse

from reviews.audit.erased import lost_erasures
from reviews.notices.models import Subscription
from reviews.repositories.models import Connection, Repository
from reviews.sealing import opens
from reviews.teams.model_profiles import ModelProfile
from reviews.web.admin.base import page_of

IN_ADMIN = (
    (Connection, "sealed_token", "credential"),
    (Connection, "sealed_webhook_secret", "webhook secret"),
    (Repository, "sealed_token", "token"),
    (Repository, "sealed_webhook_secret", "webhook secret"),
    (ModelProfile, "sealed_key", "key"),
)


def steps_to_replace() -> list[str]:
    return [*_for_admins(), *_for_people()]


def _for_admins() -> Iterator[str]:
    for model, column, secret in IN_ADMIN:
        for row in model.objects.exclude(**{column: ""}):
            if not opens(getattr(row, column)):
                yield f"The {secret} of the {model._meta.verbose_name} {row}, at {settings.PORTAL_URL}{page_of(row)}"
    for each in lost_erasures():
        page = settings.PORTAL_URL + reverse("audit:erase")
        yield f"The secret that was erased on {each.erased_at:%Y-%m-%d}, so that it is not imported again, at {page}"


def _for_people() -> Iterator[str]:
    for each in Subscription.objects.filter(user__is_active=True).select_related("user"):
        if not opens(each.sealed_webhook):
            page = settings.PORTAL_URL + reverse("notices:preferences")
            yield f"The chat address of {each.user}, which they enter at {page}"
    # A passkey holds no secret here.
    factors = Authenticator.objects.filter(user__is_active=True).exclude(type=Authenticator.Type.WEBAUTHN)
    locked_out = {each.user.username for each in factors if not opens(each.data.get("secret") or each.data["seed"])}
    for name in sorted(locked_out):
        yield f"The authenticator app or recovery codes of {name}, after `countersign authenticator reset {name}`"
