"""Examines each revision once: what it changes, who contributed, and whether it is an earlier change replayed."""

import hashlib
import logging
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

from django.db.models import Exists

from agent.contract import NoMirror
from agent.diff.model import FileDiff
from agent.diff.parse import parse_encoded_diff
from agent.redaction import redact
from reviews.audit import log
from reviews.audit.erased import erased_secrets
from reviews.audit.events import Event
from reviews.audit.models import Entry
from reviews.database import release_connection
from reviews.gate.carrying import log_revision
from reviews.gate.owners import owned_files
from reviews.gate.signatures import Signatures
from reviews.hosts.mirror.replaying import Replay
from reviews.hosts.protocol import Contributions, HostError, HostRefused, HostUnavailable, PullCommit
from reviews.hosts.remote.callers import Caller, calling_as
from reviews.hosts.remote.failures import CredentialRefused
from reviews.jobs.models import Job
from reviews.pulls import contributors, lifecycle, pull_requests
from reviews.pulls.access import lock_pull
from reviews.pulls.history import Family, History
from reviews.pulls.models import DiffFile, PullRequest, Review, Revision, files_of
from reviews.pulls.pull_requests import mark_due_if_gated
from reviews.pulls.source import HostWorkspace
from reviews.repositories import credentials
from reviews.repositories.mirrors import replay
from reviews.repositories.settings import Settings
from reviews.reviewing import observing
from reviews.reviewing.briefing import read_settings
from reviews.text import clean, shorten

logger = logging.getLogger(__name__)

GIVEN_UP_AFTER = 5  # Failures in a row, which take half a minute. It is still tried, but seldom.
MAX_WAITS_FOR_GIT = 4  # Then it goes to a lead, since a proxy that blocks only git would look the same for ever.
CHANGED_LINE = re.compile(r"^[+-].*", re.MULTILINE)
MAX_UNCOMPARED = 100
MAX_STACK = 20
MAX_LOGGED = 250
MAX_MESSAGE_CHARS = 2000


@dataclass
class Comparison:
    same_as: Revision | None = None
    tree: str = ""  # What both come to.
    gap: str = ""  # Why they could not be compared.
    uncompared: Sequence[str] = field(default_factory=list)


def examine(review: Review, settings: Settings, files: Sequence[FileDiff | DiffFile] | None, delays: int) -> None:
    """Examines the review's revision, unless that is done. Raises HostError.

    The review is unsaved where the revision has none. `files` are its diff, if the caller has that at hand.
    """
    pull = review.pull
    examined = set(pull.revisions.exclude(change=None).values_list("number", flat=True))
    if not review.is_at_head or review.revision in examined:
        return
    files = files_of(review.pk) if files is None else files
    history = History(pull) if examined else None
    approved = Signatures(history).approved_revisions if history else []
    release_connection()
    contributions = review.repository.host().fetch_contributions(review.as_reviewed)
    paths = sorted({path for file in files for path in (file.path, file.old_path) if path})
    revision = _unsaved(pull)
    revision.commits = list(dict.fromkeys([*(each.sha for each in contributions.commits), review.head_sha]))
    revision.edits = list(filter(None, map(_edit_in, files)))
    revision.contributors_gap = contributions.gap
    revision.paths, revision.lines = paths, sum(file.added + file.removed for file in files)
    revision.unlisted_files, revision.checks = review.unlisted_files, review.checks or []
    revision.owned = owned_files(settings.code_owners, paths)
    try:
        comparison = compare_with_earlier(revision, history, approved, review.base_sha) if history else Comparison()
    except HostUnavailable as error:
        if approved and delays < MAX_WAITS_FOR_GIT:
            raise
        comparison = Comparison(gap=str(error), uncompared=paths[:MAX_UNCOMPARED]) if approved else Comparison()
    _store(revision, review, contributions, comparison)


def _edit_in(file: FileDiff | DiffFile) -> str:
    """Stays the same when the file's change is committed again elsewhere. Empty if it shows no line."""
    first_hunk = file.patch.find("\n@@ ")
    if first_hunk < 0:
        return ""
    digest = hashlib.sha256(f"{file.path}\0".encode())
    for line in CHANGED_LINE.finditer(file.patch, first_hunk):
        digest.update(f"{line[0]}\n".encode())
    return digest.hexdigest()[:32]


def _unsaved(pull: PullRequest) -> Revision:
    return Revision(
        pull=pull, number=pull.revision, head_sha=pull.head_sha, base_ref=pull.base_ref, merge_base=pull.merge_base
    )


@log.atomic()
def _store(revision: Revision, review: Review, contributions: Contributions, comparison: Comparison) -> None:
    pull = _locked(revision.pull)
    stored = {each.number: each for each in pull.revisions.all()}
    waiting = stored.pop(revision.number, None)
    if pull.revision != revision.number or (waiting and waiting.is_examined):
        return
    same = comparison.same_as
    revision.pk, revision.pull = waiting.pk if waiting else None, pull
    revision.change = same.change if same else revision.number
    revision.replay_gap, revision.uncompared = comparison.gap, list(comparison.uncompared)
    revision.commit_log = _commit_log(contributions.commits)
    revision.save()
    if not same:
        _add_contributors(revision, [each for each in stored.values() if each.is_examined], contributions)
    if history := log_revision(revision, same, comparison.tree):
        _review_without_a_model(history, review)
    mark_due_if_gated(pull)


def _commit_log(commits: Sequence[PullCommit]) -> list[dict[str, str]]:
    hide, entries = erased_secrets().removed_from, []
    for commit in commits[-MAX_LOGGED:]:
        message = redact(hide(clean(commit.message))).strip()
        subject, _, body = shorten(message, MAX_MESSAGE_CHARS).partition("\n")
        author = next((each.login or each.name for each in commit.authors), "")
        entries.append({"sha": commit.sha, "author": hide(clean(author)), "subject": subject, "body": body.strip()})
    return entries


def _locked(pull: PullRequest) -> PullRequest:
    lock_pull(pull.repository_id, pull.pk)
    return PullRequest.objects.select_related("repository__team").get(pk=pull.pk)


def _add_contributors(revision: Revision, earlier: Sequence[Revision], contributions: Contributions) -> None:
    """Leaves out what an earlier revision brought, since that may have been a replay."""
    pull = revision.pull
    before = list(pull.contributors)
    known = {sha for each in earlier for sha in each.commits}
    heads = {each.head_sha for each in earlier}
    if earlier and max(earlier, key=lambda each: each.number).head_sha != pull.head_sha:
        heads.discard(pull.head_sha)  # Going back to an earlier head changes the code too.
    new_commits = [each for each in contributions.commits if each.sha not in known]
    contributors.add_contributions(
        pull, new_commits, [each for each in contributions.pushes if each.head_sha not in heads]
    )
    closed = [] if earlier else [each for each in Family(pull, [revision]).forerunners if each.state == "closed"]
    merged_into_it = pull.repository.pulls.filter(
        base_ref=pull.head_ref, merges__merge_sha__in=[each.sha for each in new_commits]
    )
    for each in (*closed, *merged_into_it):
        contributors.inherit(pull, each)
    if pull.contributors != before:
        pull.save(update_fields=["contributors"])
        contributors.update_approvals(pull)


def _review_without_a_model(history: History, examined: Review) -> None:
    """Unless someone asked for it, its review reads nothing. It takes uploads, and looks for secrets in the commits."""
    if not history.current:
        cause = "an approval was carried"
        lifecycle.start(history.pull, examined.as_reviewed, cause=cause, is_follow_up=True, is_carried=True)
    for review in history.current:
        is_unread = review.status in (Review.Status.QUEUED, Review.Status.DRAFTING) and not review.approval_id
        if review.is_automatic and is_unread:
            review.change(is_follow_up=True, is_carried=True, model="", model_profile="")


def examine_unreviewed(pull: PullRequest, delays: int = 0) -> None:
    """Examines the current revision, outside any review's step. Raises HostError."""
    repository, number = pull.repository, pull.revision
    current, seen_at = pull_requests.ask_host(repository, pull.ref)
    pull = observing.observe(repository, current, seen_at)
    if pull.revision != number or pull.state != "open" or not pull.is_at(current):
        return
    review = Review(pull=pull, **lifecycle.target(pull, current))
    host, workspace = repository.host(), HostWorkspace(review)
    release_connection()
    try:
        diff = host.fetch_diff(current)
        files, review.unlisted_files = parse_encoded_diff(clean(diff.text).encode()), diff.unlisted
    except CredentialRefused:
        raise
    except HostRefused:  # Too large to send. A lead can still approve it.
        files, review.unlisted_files = [], 1
    review.checks = erased_secrets().removed_from_all([asdict(each) for each in host.fetch_checks(current)])
    examine(review, read_settings(review, workspace), files, delays)


def examine_for_gate(job: Job) -> None:
    pull_id, number = map(int, job.subject.split())
    unexamined = PullRequest.objects.filter(pk=pull_id, revision=number, state="open").exclude(
        Exists(Revision.objects.filter(pull=pull_id, number=number, change__isnull=False))
    )
    for pull in unexamined.select_related("repository__team"):
        try:
            with calling_as(Caller(is_background=pull.is_backlog)):
                examine_unreviewed(pull, job.delays)
        except HostError as error:
            logger.warning("Could not examine %s: %s", pull, error)
            credentials.report_if_at_fault(pull.repository, error)
            _note_failure(job, pull, error)
        else:
            if unexamined.exists():  # The host's answer was older than the one that is stored.
                job.back_off()


@log.atomic()
def _note_failure(job: Job, pull: PullRequest, error: HostError) -> None:
    """Even a refusal is tried again soon at first, since an override waits until it is given up."""
    lock_pull(pull.repository_id, pull.pk)
    job.back_off(error if job.delays >= GIVEN_UP_AFTER else None)
    revision = pull.revisions.filter(number=pull.revision).first() or _unsaved(pull)
    if not revision.is_examined:
        revision.error, revision.is_given_up = str(error), job.delays + 1 >= GIVEN_UP_AFTER
        revision.save()
        mark_due_if_gated(pull)


def compare_with_earlier(revision: Revision, history: History, approved: Sequence[int], base_tip: str) -> Comparison:
    """Tries the last approved revision, for its approval, and then the last of all, so that a rebase adds nobody."""
    examined = {number: each for number, each in history.revisions.items() if each.is_examined}
    last_approved = next((examined[number] for number in approved if number in examined), None)
    with_approved = _compare(last_approved, revision, base_tip) if last_approved else Comparison()
    last = examined[max(examined)] if examined else None
    if last and not with_approved.same_as and not (last_approved and last_approved.change == last.change):
        with_last = _compare(last, revision, base_tip)
        with_approved.same_as, with_approved.tree = with_last.same_as, with_last.tree
    return with_approved


def _compare(old: Revision, new: Revision, base_tip: str) -> Comparison:
    is_restacked = old.base_ref != new.base_ref
    if is_restacked and not _was_merged_into(old, new.base_ref):
        return Comparison(gap=f"Its base changed from {old.base_ref}, which was not merged into {new.base_ref}.")
    if not (old.merge_base and new.merge_base):
        return Comparison(gap="The host did not say where the earlier revision's diff began.")
    # The base has none of the change, or has taken its first commits. Either way the same tree lands.
    if old.head_sha == new.head_sha and new.merge_base in (old.merge_base, *old.commits):
        return Comparison(old)

    def replayed(revision: Revision, onto: str) -> Replay:
        return replay(new.pull.repository, merge_base=revision.merge_base, head=revision.head_sha, onto=onto)

    conflicts: list[str] = []
    try:
        # A lower pull request that was squashed is still in this one's diff, and drops out only at the base's tip.
        for onto in dict.fromkeys([new.merge_base, base_tip] if is_restacked else [new.merge_base]):
            before = replayed(old, onto)
            if before.tree and before.tree == replayed(new, onto).tree:
                return Comparison(old, before.tree)
            conflicts = conflicts or list(before.conflicts)
    except NoMirror as error:
        return Comparison(gap=str(error), uncompared=new.paths[:MAX_UNCOMPARED])
    gap = "The approved change conflicts with the base as it now is." if conflicts else ""
    return Comparison(gap=gap, uncompared=conflicts[:MAX_UNCOMPARED])


def _was_merged_into(old: Revision, base_ref: str) -> bool:
    """Whether the revision's base branch has since been merged into this one, perhaps by way of others."""
    repository, branches = old.pull.repository, {old.base_ref}
    entries = Entry.objects.filter(repository_id=repository.pk)
    revised = entries.filter(type=Event.PULL_REVISED, pull=old.pull.number)
    since = next((each.seq for each in revised if each.facts["revision"] == old.number), None)
    for _ in range(MAX_STACK if since is not None else 0):
        below = repository.pulls.filter(head_ref__in=branches, fork="")
        for row in below.filter(state="open"):  # The host may have told of the new base before it told of the merge.
            observing.sync(repository, row.ref)
        merged = entries.filter(type=Event.PULL_MERGED, seq__gt=since).values("pull")
        branches = set(below.filter(state="merged", number__in=merged).values_list("base_ref", flat=True))
        if base_ref in branches or not branches:
            return bool(branches)
    return False
