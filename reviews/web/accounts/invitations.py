"""Issues and accepts invitations. A link works once, and only its hash is stored."""

import copy
import hashlib
import secrets
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db.models import QuerySet
from django.urls import reverse
from django.utils import timezone

from reviews.audit import log, origin
from reviews.audit.origin import Actor
from reviews.errors import Conflict
from reviews.teams.access import require_admin
from reviews.teams.models import Membership, User
from reviews.teams.people import add_user, default_role
from reviews.web.accounts import mail
from reviews.web.accounts.models import Invitation

LIFETIME = timedelta(days=7)
MAILING_SECONDS = 30  # No mail is begun later, so that the page comes before a proxy gives up on it.
MAILS_AT_ONCE = 3

Issued = tuple[Invitation, str]


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def invite(invitation: Invitation, *, actor: User) -> str | None:
    """Issues a link and mails it. Returns the link if it could not be mailed, for the admin to pass on."""
    link = issue_link(invitation, actor=actor)
    return None if mail_link(invitation, link) else link


@log.atomic()
def issue_link(invitation: Invitation, *, actor: User) -> str:
    """Stores the invitation with a new link, which replaces any earlier one for the same address and team."""
    require_admin(actor, "invite people")
    invitation.role = invitation.role or default_role(is_auditor=invitation.is_auditor)
    token = secrets.token_hex(24)
    invitation.digest, invitation.invited_by, invitation.expires_at = _digest(token), actor, timezone.now() + LIFETIME
    earlier = Invitation.objects.filter(email__iexact=invitation.email, team=invitation.team, accepted_by=None)
    if not (invitation.pk or invitation.host_login):  # An admin may have linked the one that this replaces.
        invitation.host_accounts = earlier.values_list("host_accounts", flat=True).first() or []
    earlier.exclude(pk=invitation.pk).delete()
    invitation.save(update_fields=["digest", "invited_by", "expires_at"] if invitation.pk else None)
    return settings.PORTAL_URL + reverse("accept_invitation", args=[token])


@log.atomic()
def issue_links(first: Invitation, more_addresses: Sequence[str], *, actor: User) -> list[Issued]:
    """Stores the invitation, and one on the same terms for each further address. Returns each with its link."""
    invitations = [first]
    for address in more_addresses:
        invitations.append(copy.copy(first))
        invitations[-1].email = address
    return [(invitation, issue_link(invitation, actor=actor)) for invitation in invitations]


def mail_links(issued: Sequence[Issued]) -> list[Issued]:
    """Returns those that were not mailed, for the admin to pass on."""
    stop_at = time.monotonic() + MAILING_SECONDS
    with ThreadPoolExecutor(MAILS_AT_ONCE) as pool:
        mailed = pool.map(lambda each: time.monotonic() < stop_at and mail_link(*each), issued)
        return [each for each, is_mailed in zip(issued, mailed, strict=True) if not is_mailed]


def mail_link(invitation: Invitation, link: str) -> bool:
    context = {"invitation": invitation, "link": link, "days": LIFETIME.days}
    return mail.send(invitation.email, "You are invited to Countersign", "accounts/mail/invitation.txt", context)


def find(token: str) -> Invitation | None:
    return Invitation.usable().filter(digest=_digest(token)).first()


def accepted_by(token: str) -> User | None:
    """The account that was made with this link, if one was."""
    invitation = Invitation.objects.filter(digest=_digest(token)).first()
    return invitation.accepted_by if invitation else None


def all_for(email: str) -> QuerySet[Invitation]:
    """The usable invitations to an address. Accepting one accepts them all."""
    return Invitation.usable().filter(email__iexact=email).select_related("team").order_by("pk")


@log.atomic()
def accept(invitation: Invitation, name: str, password: str | None) -> User:
    """Makes the account, with the roles of every usable invitation to its address."""
    offers = list(all_for(invitation.email).select_for_update(of=["self"]))
    if not any(each.digest == invitation.digest for each in offers):
        raise Conflict("This invitation has been used or withdrawn.")
    if User.objects.filter(email__iexact=invitation.email).exists():
        raise Conflict("An account has this email address already. Sign in to it instead.")
    source = origin.current()
    with origin.acting(source.channel, source.address, Actor(name, "invited")):
        user = add_user(
            name,
            password=password,
            email=invitation.email,
            is_admin=any(each.is_admin for each in offers),
            is_auditor=any(each.is_auditor for each in offers),
            host_login=", ".join(dict.fromkeys(each.host_login for each in offers if each.host_login)),
            host_accounts=[asdict(one) for one in dict.fromkeys(one for each in offers for one in each.accounts)],
        )
        origin.identify(user.as_actor())
        for offer in offers:
            if offer.team:
                Membership.objects.update_or_create(user=user, team=offer.team, defaults={"role": offer.role})
            offer.accepted_by = user
            offer.save(update_fields=["accepted_by"])
    invitation.accepted_by = user
    return user


def expire_when_sender_leaves(instance: User, update_fields: frozenset[str] | None, **signal: Any) -> None:
    """Expires the links of someone who is no longer an admin, so that restoring them does not revive the links."""
    may_have_left = not update_fields or bool({"is_admin", "is_active"} & update_fields)
    if may_have_left and not (instance.is_admin and instance.is_active):
        now = timezone.now()
        waiting = Invitation.objects.filter(invited_by=instance, accepted_by=None, expires_at__gt=now)
        if waiting.exists():
            waiting.update(expires_at=now)
