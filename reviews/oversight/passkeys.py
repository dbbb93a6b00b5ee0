"""What auditors ask about passkeys: whose they are, what to pin, and whether the live log's signatures hold."""

from django.db.models import Max

from reviews.approvals.opening import RULE_ROLE
from reviews.audit import tree
from reviews.audit.events import Event
from reviews.audit.models import Entry
from reviews.audit.passkeys import SIGNED_EVENTS
from reviews.audit.signatures import READ_EVENTS, PinnedKey, PinnedTeam, Pins, SignatureCheck
from reviews.teams.models import Team
from reviews.teams.passkeys import key_entries, keyring_of


def current_pins() -> Pins:
    """Every key that was ever enrolled, since its signatures stay in the log, and the teams that require passkeys."""
    keys = dict.fromkeys(PinnedKey(key.fingerprint, key.user_id, key.name) for key in keyring_of().keys.values())
    teams = [PinnedTeam(_signed_from(team), team.pk, team.name) for team in Team.objects.filter(require_passkey=True)]
    return Pins(list(keys), teams)


def _signed_from(team: Team) -> int:
    """The entry from which the team's decisions all carry a signature. One may have been under way at the switch."""
    entries = Entry.objects.filter(team_id=team.pk)
    changes = entries.filter(type__in=[Event.TEAM_ADDED, Event.TEAM_CHANGED]).order_by("-seq")
    switched = next((each.seq for each in changes if "require_passkey" in each.facts.get("changes", ())), 0)
    unsigned = entries.filter(type__in=SIGNED_EVENTS, seq__gt=switched).exclude(line__contains='"client_data":')
    last = unsigned.exclude(line__contains=f'"role":"{RULE_ROLE}"').aggregate(last=Max("seq"))["last"]
    return switched if last is None else last + 1


def check_stored_signatures(pins: Pins | None = None, start: int = 0) -> SignatureCheck:
    """Checks the signatures from entry `start` on. Raises Unproven."""
    check = SignatureCheck(pins)
    for entry in key_entries().filter(seq__lt=start):
        check.note(entry.data)
    for entry in tree.one_by_one(Entry.objects.filter(type__in=READ_EVENTS, seq__gte=start).only("line"), "seq"):
        check.note(entry.data)
    check.finish()
    return check
