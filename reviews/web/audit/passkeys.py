"""The page that lists everyone's passkeys, and the resets, as the log has them."""

from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET

from reviews.approvals.models import Decision
from reviews.audit.events import Event
from reviews.teams.models import Team
from reviews.teams.passkeys import key_entries, keyring_of
from reviews.web.audit.shared import for_readers


@require_GET
@for_readers
def passkeys(request: HttpRequest) -> HttpResponse:
    entries = {entry.seq: entry for entry in key_entries()}
    counts = dict(Decision.objects.exclude(passkey="").values_list("passkey").annotate(Count("id")))
    keys = sorted(keyring_of().keys.values(), key=lambda key: (key.after_reset is None, key.name.lower()))
    rows = [
        {
            "key": key,
            "enrolled": entries.get(key.enrolled),
            "removed": entries.get(key.removed) if key.removed else None,
            "decisions": counts.get(key.fingerprint, 0),
        }
        for key in keys
    ]
    context = {
        "rows": rows,
        "resets": [entry for entry in reversed(entries.values()) if entry.type == Event.ACCOUNT_RESET],
        "teams": Team.objects.filter(require_passkey=True),
    }
    return render(request, "audit/passkeys.html", context)
