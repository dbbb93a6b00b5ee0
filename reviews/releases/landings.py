"""Puts one merge or push on record, with an entry for each of its commits."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from django.utils import timezone

from reviews.audit import log
from reviews.audit.erased import erased_secrets
from reviews.audit.events import Event
from reviews.audit.models import Entry
from reviews.audit.texts import store_texts
from reviews.database import release_connection
from reviews.gate.reasons import Reason
from reviews.hosts.mirror.history import LoggedCommit
from reviews.hosts.protocol import Contributions, HostRefused, Person, Pull, PullRef, Push
from reviews.pulls import contributors
from reviews.pulls.issues import issues_named
from reviews.pulls.models import Merge, PullRequest
from reviews.pulls.models.pull_request import ci_of
from reviews.pulls.pull_requests import MAX_DESCRIPTION_CHARS
from reviews.releases import exceptions
from reviews.releases.facts import about, commit_facts
from reviews.releases.models import ALTERED, DIRECT_PUSH, LandedCommit, Landing, RecordedBranch, recorded_among
from reviews.releases.spans import Span, own_commits, reviewed_revision
from reviews.repositories import histories
from reviews.repositories.access import lock_repository
from reviews.repositories.models import Repository
from reviews.text import counted, shorten

MAX_CHARS = 300
MAX_CONTRIBUTORS_NAMED = 200
OPEN_UNREVIEWED = (Reason.SKIPPED_UNLABELLED.code, Reason.SKIPPED_ON_REQUEST.code)


def record_span(branch: RecordedBranch, span: Span, *, is_recent: bool) -> None:
    """Asks git and the host for what is missing, and stores it once. A review begins only if it `is_recent`."""
    repository, merge = branch.repository, span.merge
    landing = Landing(repository=repository, branch=branch.name, outcome=DIRECT_PUSH, is_exception=True)
    if merge:
        landing.merge, landing.number, landing.pushed_by = merge, merge.number, merge.merged_by
        landing.outcome = ALTERED if span.is_altered else merge.outcome
        landing.is_exception = span.is_altered or not _met_its_gate(merge)
        landing.approved_by = [] if span.is_altered else merge.approved_by or []
    elif span.rehearsal:
        landing.outcome, landing.is_exception, landing.number = span.rehearsal.OUTCOME, False, span.rehearsal.number
    elif span.push:
        landing.pushed_by = span.push.by.login[:MAX_CHARS]
    landing.ci = _ci(repository, span, may_ask=is_recent)
    beside, landing.displaced = _second_parents(repository, span)
    contributions = _contributions(repository, span, beside)
    with log.atomic():
        lock_repository(repository.pk)
        _store(landing, span, contributions)
        if landing.pk and landing.is_exception:
            exceptions.note_opened(landing, may_review=is_recent)


def _met_its_gate(merge: Merge) -> bool:
    """A gate lets a pull request through unreviewed where the repository reviews only by label or on request."""
    if merge.outcome != Merge.Outcome.NOT_REVIEWED:
        return not merge.is_exception
    entries = Entry.objects.filter(type=Event.PULL_MERGED, repository_id=merge.repository_id, pull=merge.number)
    facts = next((each.facts for each in entries if each.facts["id"] == merge.pk), {})
    return facts.get("reason") in OPEN_UNREVIEWED and facts.get("gate") != Repository.GateMode.OFF


def _as_pull(span: Span) -> Pull:
    if merge := span.merge:
        return Pull(merge.pull.ref, "merged", merge.head_sha, span.base, "", merge_base=span.merge_base)
    return Pull(PullRef(0), "merged", span.commits[-1].sha, span.base, "")


def _ci(repository: Repository, span: Span, *, may_ask: bool) -> str:
    """Of the head that was merged, or else of the last commit."""
    revision = span.merge and reviewed_revision(span.merge)
    if may_ask or not revision:
        host = repository.host()
        release_connection()
        with suppress(HostRefused):
            return ci_of({"state": each.state} for each in host.fetch_checks(_as_pull(span)))
    return revision.ci if revision else "unknown"


def _second_parents(repository: Repository, span: Span) -> tuple[list[LoggedCommit], list[str]]:
    """What its merge commits bring: the commits that are not on record, and the ids of those that are, as they landed.

    A pull request that the host merged needs neither, since its diff showed all that.
    """
    last, is_hosts_merge = span.commits[-1], span.merge and not (span.is_fast_forward or span.is_altered)
    if is_hosts_merge or all(len(each.parents) < 2 for each in span.commits):
        return [], []
    brought = histories.commits_after(repository, last.sha, [span.base] if span.base else [], first_parent=False)
    beside = {each.sha for each in brought} - {each.sha for each in span.commits}
    recorded = list(repository.commits.filter(sha__in=beside).order_by("pk").values_list("sha", flat=True))
    beside.difference_update(recorded)
    return [each for each in brought if each.sha in beside], recorded


def _contributions(repository: Repository, span: Span, beside: Sequence[LoggedCommit]) -> Contributions:
    """Of those whom the pull request, if there is one, may not list yet."""
    merge, last = span.merge, span.commits[-1]
    commits: list[LoggedCommit] = []
    pushes = [Push(last.sha, span.push.by)] if span.push else []
    from_host = Contributions(())
    if merge is None or span.is_altered:
        commits += [*span.commits, *beside]
        pushes += [Push(last.sha, Person(merge.merged_by))] if merge else []
    if merge and not ((revision := reviewed_revision(merge)) and revision.is_examined):
        commits += own_commits(merge, span.merge_base or span.base)
        host = repository.host()
        release_connection()
        with suppress(HostRefused):
            from_host = host.fetch_contributions(replace(_as_pull(span), fork=merge.pull.fork))
    from_git = [each.contribution for each in commits]
    return Contributions([*from_host.commits, *from_git], [*from_host.pushes, *pushes])


def _store(landing: Landing, span: Span, contributions: Contributions) -> None:
    repository, hide = landing.repository, erased_secrets().removed_from
    recorded = recorded_among(repository, [each.sha for each in span.commits])
    if not (commits := [each for each in span.commits if each.sha not in recorded]):
        return
    landing.base_sha, landing.head_sha = commits[0].parent, commits[-1].sha
    row = _row_for(landing, span, commits)
    contributors.add_contributions(row, contributions.commits, contributions.pushes)
    if row.pk or landing.is_exception:
        row.save()
    landing.pull = row if landing.is_exception else None
    landing.contributors = [hide(name) for name in contributors.names_of(row)[:MAX_CONTRIBUTORS_NAMED]]
    described = [span.merge.pull.title, span.merge.pull.description] if span.merge else []
    landing.issues = issues_named([*described, *(hide(each.message) for each in commits)], own=landing.number)
    landing.save()
    subjects = store_texts(shorten(hide(each.subject), MAX_CHARS) for each in commits)
    rows = LandedCommit.objects.bulk_create(
        LandedCommit(
            repository=repository,
            landing=landing,
            sha=commit.sha,
            parent=commit.parent,
            subject=subject,
            author=hide(commit.author.name or commit.author.email)[:MAX_CHARS],
            committed_at=commit.committed_at,
        )
        for commit, subject in zip(commits, subjects, strict=True)
    )
    for each in rows:
        log.record(Event.COMMIT_RECORDED, actor=None, about=about(landing), **commit_facts(each), subject=each.subject)


def _row_for(landing: Landing, span: Span, commits: Sequence[LoggedCommit]) -> PullRequest:
    """The pull request itself, if its change is what landed and the host keeps it. Otherwise a stand-in."""
    repository, hide = landing.repository, erased_secrets().removed_from
    merged = span.merge and repository.pulls.get(pk=span.merge.pull_id)
    if merged and not (span.is_altered or repository.is_local):
        merged.merge_base = merged.merge_base or span.merge_base
        return merged
    last, others = commits[-1], len(commits) - 1
    title = shorten(hide(last.subject), 250) + (f" (and {counted(others, 'earlier commit')})" if others else "")
    messages = "\n\n".join(each.message for each in commits) if others else last.message.partition("\n")[2].strip()
    row = PullRequest(
        repository=repository,
        number=0,
        landed_as=last.sha,
        base_ref=landing.branch,
        head_sha=last.sha,
        merge_base=commits[0].parent,
        state="merged",
        title=merged.title if merged else title,
        description=hide(messages)[:MAX_DESCRIPTION_CHARS],
        author=landing.pushed_by or hide(last.author.name)[:MAX_CHARS],
        seen_at=timezone.now(),
    )
    if merged:
        contributors.inherit(row, merged)
    return row
