"""Two cheap questions that spare the inbox most of its queries, which cost more to build than to run."""

import time
from collections.abc import Collection, Mapping
from datetime import timedelta
from typing import Any, NamedTuple

from django.db import connection
from django.utils import timezone

from reviews.gate.reasons import AUTHORS_TURN, LEADS_TURN, Reason
from reviews.pulls.models import Review
from reviews.teams.models import User

WITH_WORKERS = (Review.Status.QUEUED, Review.Status.DRAFTING, Review.Status.POSTING)
NO_LEADS_TURN = [*AUTHORS_TURN, Reason.EXAMINING.code]  # In the portal's other turns a review has a row.
SETTLING = timedelta(seconds=10)  # What follows an entry, such as a gate's state, has no entry of its own.
STALE_SECONDS = 30  # Nor has a host's outage, or time running out.

_PRESENT = """
WITH pull AS NOT MATERIALIZED (SELECT id, state FROM pulls_pullrequest WHERE repository_id = ANY(%(repositories)s)),
review AS NOT MATERIALIZED (SELECT status, has_lapsed, state FROM pulls_review JOIN pull ON pull.id = pull_id),
gate AS NOT MATERIALIZED (SELECT reason FROM pulls_gate JOIN pull ON pull.id = pull_id WHERE state = 'open')
SELECT (SELECT count(*) > 0 FROM review WHERE status = ANY(%(with_workers)s)),
       (SELECT count(*) > 0 FROM review WHERE status = 'failed' AND state = 'open'),
       (SELECT count(*) > 0 FROM review WHERE has_lapsed),
       (SELECT count(*) > 0 FROM gate WHERE reason <> '' AND reason = ANY(%(held)s)),
       (SELECT count(*) > 0 FROM pulls_postedfinding found JOIN pull ON pull.id = pull_id
            WHERE found.state = 'looks_fixed'),
       EXISTS (SELECT FROM pulls_answer WHERE status = 'failed'),
       EXISTS (SELECT FROM pulls_repository WHERE id = ANY(%(repositories)s) AND poll_error <> ''),
       EXISTS (SELECT FROM teams_agent),
       EXISTS (SELECT FROM releases_landing WHERE is_exception AND repository_id = ANY(%(repositories)s))
"""
_LAST_OF_TEAMS = """
SELECT seq, time FROM unnest(%s::bigint[]) team,
LATERAL (SELECT seq, time FROM audit_entry WHERE team_id = team ORDER BY seq DESC LIMIT 1) entry
ORDER BY seq DESC LIMIT 1
"""
_LAST_OF_ALL = "SELECT seq, time FROM audit_entry ORDER BY seq DESC LIMIT 1"


class Present(NamedTuple):
    """Which of the rarer kinds of row there may be. False is certain, and True only means that it is worth asking."""

    with_workers: bool
    failed: bool
    lapsed: bool
    held_gates: bool
    fixes: bool
    failed_answers: bool
    poll_errors: bool
    agents: bool
    exceptions: bool


def present_in(repository_ids: Collection[int]) -> Present:
    values: dict[str, Any] = {
        "repositories": list(repository_ids),
        "with_workers": [status.value for status in WITH_WORKERS],
        "held": [*LEADS_TURN, *NO_LEADS_TURN],
    }
    with connection.cursor() as cursor:
        cursor.execute(_PRESENT, values)
        return Present(*cursor.fetchone())


def version_for(user: User, roles: Mapping[int, str]) -> str:
    """Stays the same for a while if nothing is logged for this person's teams. Empty just after something is."""
    with connection.cursor() as cursor:
        if user.reads_everything:
            cursor.execute(_LAST_OF_ALL)
        else:
            cursor.execute(_LAST_OF_TEAMS, [list(roles)])
        seq, logged_at = cursor.fetchone() or (None, None)
    if logged_at and timezone.now() - logged_at < SETTLING:
        return ""
    # The offset keeps everyone's pages from going stale in the same second.
    return f"{seq}.{len(roles)}.{int(time.time() + user.pk) // STALE_SECONDS}"
