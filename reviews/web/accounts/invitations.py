"""The only way in, beside an admin adding the account. A link works once, and only its hash is stored."""

import hashlib
import secrets
from datetime import timedelta

from django.conf import settings
from django.urls import reverse
from django.utils import timezone

from reviews.audit import log, origin
from reviews.audit.origin import Actor
from reviews.errors import Conflict
from reviews.teams.models import Membership, User
from reviews.teams.people import add_user, default_role
from reviews.web.accounts import mail
from reviews.web.accounts.models import Invitation

LIFETIME = timedelta(days=7)


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def invite(invitation: Invitation, *, actor: User) -> str | None:
    """Voids earlier links to that address. Returns the link if it could not be mailed, for the admin to pass on."""
    invitation.role = invitation.role or default_role(is_auditor=invitation.is_auditor)
    token = secrets.token_hex(24)
    invitation.digest, invitation.invited_by, invitation.expires_at = _digest(token), actor, timezone.now() + LIFETIME
    with log.atomic():
        Invitation.objects.filter(email__iexact=invitation.email, accepted_by=None).exclude(pk=invitation.pk).delete()
        invitation.save(update_fields=["digest", "invited_by", "expires_at"] if invitation.pk else None)
    link = settings.PORTAL_URL + reverse("accept_invitation", args=[token])
    context = {"invitation": invitation, "link": link, "days": LIFETIME.days}
    mailed = mail.send(invitation.email, "You are invited to Countersign", "accounts/mail/invitation.txt", context)
    return None if mailed else link


def find(token: str) -> Invitation | None:
    return Invitation.usable().filter(digest=_digest(token)).first()


@log.atomic()
def accept(invitation: Invitation, name: str, password: str | None) -> User:
    if not Invitation.usable().select_for_update(of=["self"]).filter(digest=invitation.digest).first():
        raise Conflict("This invitation has been used or withdrawn.")
    if User.objects.filter(email__iexact=invitation.email).exists():
        raise Conflict("An account has this email address already. Sign in to it instead.")
    source = origin.current()
    with origin.acting(source.channel, source.address, Actor(name, "invited")):
        granted = {field: getattr(invitation, field) for field in ("email", "is_admin", "is_auditor", "host_login")}
        user = add_user(name, password=password, **granted)
        origin.identify(user.as_actor())
        if invitation.team:
            Membership.objects.create(user=user, team=invitation.team, role=invitation.role)
        invitation.accepted_by = user
        invitation.save(update_fields=["accepted_by"])
    return user
