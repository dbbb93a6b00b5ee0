"""Follows each recorded branch from the tip that is on record to the one that git shows now."""

import hashlib
import logging
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial

from django.utils import timezone

from reviews.audit import log
from reviews.audit.erased import erased_secrets
from reviews.audit.events import Event
from reviews.database import release_connection
from reviews.hosts.mirror.fetching import CommitGone
from reviews.hosts.mirror.history import LoggedCommit
from reviews.hosts.protocol import HostError, HostRefused, HostUnavailable
from reviews.hosts.remote.callers import Caller, calling_as
from reviews.hosts.visits import visit
from reviews.jobs.models import Job
from reviews.pulls.pull_requests import LISTING_LAG
from reviews.releases import protection
from reviews.releases.arrivals import Arrival, Unsettled
from reviews.releases.exceptions import close_late_merges
from reviews.releases.models import Record, RecordedBranch, recorded_among
from reviews.repositories import histories
from reviews.repositories.access import lock_repository
from reviews.repositories.models import Repository

logger = logging.getLogger(__name__)

PATIENCE_SECONDS = 12  # Of someone who asks about a commit that the host has yet to explain.


def note_poll(repository: Repository, began: datetime, pushed_at: datetime | None) -> None:
    """Asks for a look, unless the host vouches that no branch has moved since the last one."""
    record = Record.objects.filter(pk=repository.pk, error="").first()
    until = record and record.complete_until
    if record and until and pushed_at and pushed_at < until - LISTING_LAG and not protection.is_due(repository, record):
        record.store(complete_until=began)
    else:
        repository.schedule_record()


def note_push(repository: Repository, branch: str) -> None:
    """A branch that is new may be protected from the start, by a pattern."""
    if not Record.objects.filter(pk=repository.pk, unprotected__contains=[branch]).exists():
        repository.schedule_record()


def keep_record(job: Job) -> None:
    for repository in Repository.objects.filter(pk=job.subject_id, is_active=True).select_related("team"):
        try:
            with calling_as(Caller(is_background=True)):
                look(repository)
        except Unsettled as unsettled:
            job.again(unsettled.seconds)
        except HostRefused as refusal:  # The next poll asks again.
            logger.warning("The record of %s could not be kept: %s", repository, refusal)


def look_now(repository: Repository, sha: str = "") -> None:
    """For someone who is waiting. If it fails the commit stays unknown, and the record says why."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return look(repository)
        except Unsettled as unsettled:
            wait = unsettled.seconds
        except HostError as error:
            wait = (isinstance(error, HostUnavailable) and error.retry_after) or PATIENCE_SECONDS
        if time.monotonic() + wait > deadline or recorded_among(repository, [sha]):
            return None
        release_connection()
        time.sleep(wait)


def look(repository: Repository) -> None:
    """Brings the record up to date. Two can do so at once. Raises HostError, or Unsettled."""
    began, record = timezone.now(), _record_of(repository)
    try:
        with visit():
            _follow_all(repository, record)
    except Unsettled:
        record.store(error="")
        raise
    except HostError as error:
        record.store(error=erased_secrets().removed_from(str(error)))
        raise
    record.store(error="", complete_until=began)


def _record_of(repository: Repository) -> Record:
    if record := Record.objects.filter(pk=repository.pk).first():
        return record
    with log.atomic():
        lock_repository(repository.pk)
        for name, sha in repository.first_tips.items():
            _begin(repository, name, sha, repository.created_at)
        first_due = {"protection_due_at": protection.first_due_at(repository)}
        return Record.objects.get_or_create(repository=repository, defaults=first_due)[0]


def _follow_all(repository: Repository, record: Record) -> None:
    record.repository = repository
    branches = list(repository.branches.all())  # Before git is asked, or an older answer would look like a rewind.
    default, tips = _heads(repository, branches)
    heads = _digest(tips)
    branches.sort(key=lambda each: each.name != default)
    moved = {each.name for each in branches if each.tip != tips.get(each.name, each.tip)}
    is_due, protected = protection.is_due(repository, record), None
    if is_due or record.heads_seen not in ("", heads):
        protected = protection.protected_among(repository, record, tips)
        protection.read_enforcement(repository, [b for b in branches if is_due or b.name in (default, *moved)], tips)

    waits = []
    for branch in branches:
        try:
            _follow(branch, tips.get(branch.name, ""))
        except Unsettled as unsettled:
            waits.append(unsettled)
    close_late_merges(repository)
    if waits:
        raise waits[0]

    parent = next((each for each in branches if each.name == record.default_branch), None)
    wanted = {default, *(protected or ())}.intersection(tips) - {each.name for each in branches}
    for name in sorted(wanted, key=lambda each: (each != default, each)):
        start = _start_of(record, parent, name, tips[name])
        branch = _begin(repository, name, start, timezone.now())
        if protected is not None:
            protection.read_enforcement(repository, [branch], tips)
        _follow(branch, tips[name])
    record.store(default_branch=default, heads_seen=heads)
    if protected is not None:
        others = tips.keys() - wanted - {each.name for each in branches}
        record.store(unprotected=sorted(others), **protection.next_due(repository) if is_due else {})


def _heads(repository: Repository, branches: Collection[RecordedBranch]) -> tuple[str, Mapping[str, str]]:
    """The default branch's name, and the tips of at least those branches that may belong on record."""
    host = repository.host()
    release_connection()
    if not repository.is_local:
        return host.describe().default_branch, histories.branch_tips(repository)
    default = host.default_branch()
    tips = {each.name: tip for each in branches if (tip := host.branch_tip(f"refs/heads/{each.name}"))}
    return (default.name, tips | {default.name: default.sha}) if default else ("", tips)


@log.atomic()
def _begin(repository: Repository, name: str, start: str, at: datetime) -> RecordedBranch:
    lock_repository(repository.pk)
    branch, is_new = repository.branches.get_or_create(
        name=name, defaults={"start": start, "tip": start, "started_at": at}
    )
    if is_new:
        log.record(Event.RECORD_BEGUN, actor=None, about=repository.about, branch=name, commit=start, since=at)
    return branch


def _start_of(record: Record, parent: RecordedBranch | None, name: str, tip: str) -> str:
    """Where the record of a branch begins. `parent` is the default branch, if that is on record."""
    repository = record.repository
    if parent is None:
        return "" if record.heads_seen == _digest({}) else tip
    if record.unprotected is not None and name not in record.unprotected:  # It has been protected all its life.
        line = _new_commits(parent, tip)
        return line[0].parent if line else tip
    # Were it to begin at its tip, a range on it would leave out what it has from the record, exceptions included.
    is_any = repository.commits.exists()
    return (is_any and histories.nearest(repository, tip, partial(recorded_among, repository))) or tip


def _digest(tips: Mapping[str, str]) -> str:
    return hashlib.sha256(repr(sorted(tips.items())).encode()).hexdigest()


def _follow(branch: RecordedBranch, tip: str) -> None:
    if (branch.tip, branch.is_deleted, branch.unsettled_tip) == (tip or branch.tip, not tip, ""):
        return
    force_pushes = []
    if tip not in ("", branch.tip):
        arrival = Arrival(branch, tip, _new_commits(branch, tip))
        force_pushes = arrival.force_pushes()
        arrival.record()
    with log.atomic():
        lock_repository(branch.repository_id)
        as_read = RecordedBranch.objects.filter(pk=branch.pk, tip=branch.tip, is_deleted=branch.is_deleted)
        if not as_read.update(tip=tip or branch.tip, is_deleted=not tip, unsettled_tip="", unsettled_since=None):
            return  # Another look has got there first.
        about = branch.repository.about
        for facts in force_pushes:
            log.record(Event.BRANCH_FORCE_PUSHED, actor=None, about=about, branch=branch.name, **facts)
        if not (tip or branch.is_deleted):
            log.record(Event.BRANCH_DELETED, actor=None, about=about, branch=branch.name, commit=branch.tip)
    branch.tip = tip or branch.tip


def _new_commits(branch: RecordedBranch, tip: str) -> list[LoggedCommit]:
    """The first-parent commits up to `tip` that the branch's own first-parent line did not have, oldest first."""
    repository = branch.repository

    def known(commits: list[str]) -> Collection[str]:
        return {branch.start, branch.tip, *recorded_among(repository, commits)}

    # After a force-push, the host may no longer have the old tip, or even the start.
    with suppress(CommitGone):
        line = histories.commits_after(repository, tip, [branch.tip] if branch.tip else [])
        # Otherwise it may stand on a step of some merged branch, which nobody approved by itself.
        if (edge := line[0].parent if line else tip) in known([edge]):
            return line
    with suppress(CommitGone):
        return histories.commits_after(repository, tip, [branch.start] if branch.start else [], known=known)
    return histories.commits_after(repository, tip, [], known=known)
