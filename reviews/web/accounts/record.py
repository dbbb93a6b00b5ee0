"""Puts sign-ins, sign-outs and changes of password, second factor or passkey in the audit log."""

from typing import Any

from allauth.account.authentication import get_authentication_records
from allauth.account.signals import user_logged_in
from allauth.mfa.models import Authenticator
from allauth.mfa.signals import authentication_failed, authenticator_added
from django.contrib.auth.signals import user_logged_out
from django.db.models.signals import post_delete, post_save
from django.dispatch import receiver
from django.http import HttpRequest
from fido2.utils import websafe_encode
from fido2.webauthn import AttestedCredentialData

from reviews.audit import log
from reviews.audit.events import Event, Outcome
from reviews.audit.passkeys import encode_key, fingerprint_of
from reviews.notices.alerts import announce_passkey_change
from reviews.teams.models import User
from reviews.web.passkeys import host_of

INVITED_AT = "accepted_invitation_at"  # In the session.
FACTORS = {"totp": "authenticator app", "recovery_codes": "recovery codes"}
METHODS = {
    "socialaccount": "single sign-on",
    "totp": "authenticator app",
    "recovery_codes": "recovery code",
    "webauthn": "passkey",
}


def failed_sign_in(user: User | None, reason: str) -> None:
    """Logs a failed sign-in, with no actor and without what was typed, which may be a password."""
    named: dict[str, Any] = {"name": user.username, "user_id": user.pk} if user else {}
    log.record(Event.SIGN_IN_FAILED, actor=None, outcome=Outcome.REFUSED, reason=reason, **named)


def secured(user: User, change: str, **options: Any) -> None:
    log.record(Event.ACCOUNT_SECURED, name=user.username, user_id=user.pk, change=change, **options)


def sign_in_steps(request: HttpRequest, user: User) -> list[dict[str, Any]]:
    """How and when the person has proved who they are in this session, oldest first."""
    steps = get_authentication_records(request, user)
    if INVITED_AT in request.session:
        return [{"method": "invitation", "at": request.session[INVITED_AT]}, *steps]
    return steps


@receiver(user_logged_in)
def _signed_in(request: HttpRequest, user: User, **details: Any) -> None:
    steps = dict.fromkeys(step.get("type", step["method"]) for step in sign_in_steps(request, user))
    log.record(Event.SIGNED_IN, actor=user.as_actor(), method=" and ".join(METHODS.get(step, step) for step in steps))


@receiver(user_logged_out)
def _signed_out(user: User | None, **details: Any) -> None:
    if user:
        log.record(Event.SIGNED_OUT, actor=user.as_actor())


@receiver(authentication_failed)
def _wrong_code(user: User, **details: Any) -> None:
    failed_sign_in(user, "wrong code")


# The model's signals, unlike allauth's, are sent inside the transaction that makes the change.
@receiver(post_save, sender=Authenticator)
def _factor_saved(instance: Authenticator, created: bool, **details: Any) -> None:
    if created and instance.type in FACTORS:
        secured(instance.user, f"{FACTORS[instance.type]} added")


@receiver(post_delete, sender=Authenticator)
def _factor_deleted(instance: Authenticator, **details: Any) -> None:
    if instance.type in FACTORS:
        secured(instance.user, f"{FACTORS[instance.type]} removed")
    else:
        log.record(Event.PASSKEY_REMOVED, **_about_passkey(instance))


# Only allauth's signal knows the host name that the passkey is for. The view holds it in the same transaction.
@receiver(authenticator_added)
def _passkey_added(request: HttpRequest, authenticator: Authenticator, **details: Any) -> None:
    if authenticator.type == Authenticator.Type.WEBAUTHN:
        credential = websafe_encode(_credential(authenticator).credential_id)
        facts = _about_passkey(authenticator)
        log.record(Event.PASSKEY_ENROLLED, **facts, credential=credential, host=host_of(request))
        announce_passkey_change(authenticator.user, f"The passkey {facts['key']} was added to your account.")


def _credential(passkey: Authenticator) -> AttestedCredentialData:
    return passkey.wrap().authenticator_data.credential_data


def fingerprint(passkey: Authenticator) -> str:
    return fingerprint_of(encode_key(_credential(passkey).public_key))


def _about_passkey(passkey: Authenticator) -> dict[str, Any]:
    key = {"key": fingerprint(passkey), "public_key": encode_key(_credential(passkey).public_key)}
    return {"name": passkey.user.username, "user_id": passkey.user_id, **key}
