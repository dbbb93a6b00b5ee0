"""Tells which merge or push brought each new commit of a branch. Git says what landed, and the host who did it."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from itertools import islice
from typing import Any

from django.conf import settings
from django.utils import timezone

from reviews.database import release_connection
from reviews.hosts.mirror.fetching import CommitGone
from reviews.hosts.mirror.history import LoggedCommit
from reviews.hosts.protocol import BranchPush, HostRefused, PullRef
from reviews.pulls.models import Merge, Rehearsal
from reviews.pulls.rehearsals import Rehearsed
from reviews.releases.landings import record_span
from reviews.releases.models import RecordedBranch, recorded_among
from reviews.releases.rehearsed import rehearsed_among
from reviews.releases.spans import Span, merge_base_as_read, own_commits, reviewed_revision
from reviews.repositories import histories
from reviews.reviewing import observing

MAX_PUSHES = 1000
MAX_APART = 20  # Past so many, commits that no known push divides are reviewed together.
MAX_REVIEWS_STARTED = 20  # In one look. Older exceptions wait in the inbox until someone asks.
MAX_LOCAL_BRANCHES = 50
# In multiples of SETTLE_SECONDS. A host moves a branch a moment before it says who did so, or that it was a merge.
WAIT_FOR_ANY, WAIT_FOR_PUSHER, WAIT_FOR_LIKELY_MERGE = 1, 2, 12
_CITED = re.compile(r"[#!](\d+)\b")


class Unsettled(Exception):
    """An outcome never changes, so a commit is no direct push until the host has had time to say otherwise."""

    seconds: float = 2


class OpenPulls:
    """The pull requests into a branch that are open as far as we know, by whatever would show one in its merge."""

    def __init__(self, branch: RecordedBranch) -> None:
        self._numbers: dict[str, set[int]] = defaultdict(set)
        into_it = branch.repository.pulls.filter(state="open", base_ref=branch.name)
        for number, *commits in into_it.values_list("number", "head_sha", "gate__queue_sha"):
            for sign in filter(None, (str(number), *commits)):
                self._numbers[sign].add(number)
        for number, logged in into_it.values_list("number", "revisions__commit_log"):
            if logged:
                self._numbers[f"subject {logged[-1]['subject']}"].add(number)

    def like(self, commits: Sequence[LoggedCommit]) -> set[int]:
        signs = (
            sign
            for each in commits
            for sign in (each.sha, *each.parents[1:], *_CITED.findall(each.message), f"subject {each.subject}")
        )
        return {number for sign in signs for number in self._numbers.get(sign, ())}


def _wait_for(span: Span, open_pulls: OpenPulls) -> int:
    if open_pulls.like(span.commits):
        return WAIT_FOR_LIKELY_MERGE
    return WAIT_FOR_ANY if span.push else WAIT_FOR_PUSHER


class Arrival:
    """`line` has the first-parent commits, oldest first, by which the branch came to `tip`."""

    def __init__(self, branch: RecordedBranch, tip: str, line: Sequence[LoggedCommit]) -> None:
        self._branch, self._repository, self._tip, self._line = branch, branch.repository, tip, line
        self._places = {commit.sha: place for place, commit in enumerate(line)}
        self._commits_of = cache(self._find_commits_of)
        self._began = timezone.now()  # Before the host is asked, since only what it says after the wait counts.

    def record(self) -> None:
        """Puts the commits on record, oldest first. Raises HostError, or Unsettled."""
        recorded = recorded_among(self._repository, self._places)
        if len(recorded) == len(self._line):
            return
        spans = self._spans()
        if any(not span.is_explained and span.commits[-1].sha not in recorded for span in spans):
            self._ask_for_merges()
            spans = self._spans()
        open_pulls = OpenPulls(self._branch)
        pieces = [piece for span in spans for piece in ([span] if span.is_explained else self._by_push(span.commits))]
        pieces = [span for span in pieces if not recorded.issuperset(each.sha for each in span.commits)]
        for left, span in zip(range(len(pieces), 0, -1), pieces, strict=True):
            if span.merges:
                span.compare_with_what_was_read()
            elif not span.rehearsal:
                self._let_settle(span.commits[-1].sha, _wait_for(span, open_pulls))
            if span.is_fast_forward and span.merge_base != span.base:
                self._record_displaced(span)
            record_span(self._branch, span, is_recent=left <= MAX_REVIEWS_STARTED)

    def force_pushes(self) -> list[dict[str, Any]]:
        """The facts of each, for the log. The host may tell of one that undid only what we never saw."""
        old = self._branch.tip
        is_straight = not old or bool(self._line and self._line[0].parent == old)
        if not is_straight and (dropped := self._dropped(old, self._tip)) != 0:
            push = next((each for each in self._pushes if each.before == old), None)
            self._let_settle(self._tip, 0 if push else WAIT_FOR_PUSHER)
            return [_force_push(old, self._tip, dropped, push)]
        if all(span.is_explained for span in self._spans()):
            return []
        seen = {"", old, *self._places}
        unseen = (each for each in self._pushes if each.after in self._places and each.before not in seen)
        counts = ((each, self._dropped(each.before, each.after)) for each in unseen)
        return [_force_push(each.before, each.after, count, each) for each, count in counts if count != 0]

    def _dropped(self, before: str, after: str) -> int | None:
        """How many first-parent commits the move took off the branch. None if they are gone for good."""
        with suppress(CommitGone):
            return len(histories.commits_after(self._repository, before, [after]))
        return None

    @cached_property
    def _pushes(self) -> list[BranchPush]:
        """Since the tip that is on record, oldest first."""
        host, found = self._repository.host(), []
        release_connection()
        for push in islice(host.pushes_to(self._branch.name), MAX_PUSHES):
            found.append(push)
            if self._branch.tip in (push.before, push.after):
                break
        return found[::-1]

    @cached_property
    def _rehearsed(self) -> dict[str, Rehearsal]:
        return rehearsed_among(self._branch, self._line)

    def _ask_for_merges(self) -> None:
        repository = self._repository
        if repository.is_local:
            rows = repository.pulls.filter(state="open").order_by("-seen_at")[:MAX_LOCAL_BRANCHES]
            refs = [row.ref for row in rows]
        else:
            # A listing can lag behind the pull request itself.
            likely = [PullRef(number) for number in OpenPulls(self._branch).like(self._line)]
            refs = [*observing.unseen_merges(repository), *likely]
        for ref in {ref.number: ref for ref in refs}.values():
            with suppress(HostRefused, Rehearsed):
                observing.sync(repository, ref)

    def _let_settle(self, sha: str, multiple: int) -> None:
        branch, seconds = self._branch, multiple * settings.SETTLE_SECONDS
        if self._repository.is_local or not seconds:
            return
        was_there = branch.unsettled_tip == self._tip or (
            self._places.get(sha, len(self._line)) <= self._places.get(branch.unsettled_tip, -1)
        )
        if not was_there or branch.unsettled_since is None:
            RecordedBranch.objects.filter(pk=branch.pk).update(unsettled_tip=self._tip, unsettled_since=self._began)
            raise Unsettled
        if abs(self._began - branch.unsettled_since).total_seconds() < seconds:
            raise Unsettled

    def _spans(self) -> list[Span]:
        """Those of the merges on record, and between them the runs of commits that no merge explains."""
        # An approval holds only for the branch that the pull request was against.
        bases = list(self._repository.branches.values_list("name", flat=True))
        bases += [f"origin/{name}" for name in bases if self._repository.is_local]
        merges = self._repository.merges.filter(merge_sha__in=self._places, base__in=bases).select_related("pull")
        by_commit = defaultdict(list)
        for merge in sorted(merges, key=lambda each: (each.is_exception, each.merged_at)):
            merge.pull.repository = self._repository
            by_commit[merge.merge_sha].append(merge)
        spans, end = [], len(self._line)
        while end:
            last = self._line[end - 1].sha
            start, its_merges = end - 1, by_commit.get(last, [])
            rehearsal = None if its_merges else self._rehearsed.get(last)
            while start and not rehearsal and self._line[start - 1].sha not in by_commit:
                if not its_merges and self._line[start - 1].sha in self._rehearsed:
                    break
                if its_merges and not self._is_part_of(its_merges[0], self._line[start - 1]):
                    break
                start -= 1
            spans.append(Span(self._line[start:end], its_merges, rehearsal=rehearsal))
            end = start
        return spans[::-1]

    def _is_part_of(self, merge: Merge, commit: LoggedCommit) -> bool:
        own = self._commits_of(merge)
        return (commit.sha in own or commit.origin in own) and not self._ends_a_push(commit)

    def _find_commits_of(self, merge: Merge) -> Collection[object]:
        """The ids of the commits that a fast-forward brings, or the origins of those that a rebase copies."""
        last = self._line[self._places[merge.merge_sha]]
        if last.sha == merge.head_sha:
            revision = reviewed_revision(merge)
            if revision and revision.is_examined:
                return set(revision.commits)
            start = merge_base_as_read(merge) or self._start_of_push(last.sha)
            return {each.sha for each in own_commits(merge, start)} if start else ()
        origins = {each.origin for each in own_commits(merge, last.sha)} if len(last.parents) == 1 else set()
        return origins if last.origin in origins else ()

    def _ends_a_push(self, commit: LoggedCommit) -> bool:
        return any(each.after == commit.sha for each in self._pushes)

    def _start_of_push(self, sha: str) -> str:
        return next((each.before for each in self._pushes if each.after == sha), "")

    def _by_push(self, commits: Sequence[LoggedCommit]) -> Iterator[Span]:
        first, last = self._places[commits[0].sha], self._places[commits[-1].sha]
        brought: dict[int, BranchPush] = {}
        for each in reversed(self._pushes):  # The oldest has the last word, since a force-push brings commits again.
            if each.after in self._places:
                after_its_start = max(first, self._places.get(each.before, -1) + 1)
                brought |= dict.fromkeys(range(after_its_start, min(last, self._places[each.after]) + 1), each)
        are_apart = len(commits) - len(brought) <= MAX_APART
        start = first
        for place in range(first, last + 1):
            push = brought.get(place)
            if place == last or brought.get(place + 1) != push or (push is None and are_apart):
                yield Span(self._line[start : place + 1], push=push)
                start = place + 1

    def _record_displaced(self, span: Span) -> None:
        """A branch that merged its base in and was then fast-forwarded turns the base's commits into second parents."""
        with suppress(CommitGone):
            stops = [*filter(None, (span.base, self._branch.tip))]
            beside = Arrival(self._branch, self._tip, histories.commits_after(self._repository, span.merge_base, stops))
            beside._began = self._began
            beside.record()


def _force_push(before: str, after: str, dropped: int | None, push: BranchPush | None) -> dict[str, Any]:
    return {"before": before, "commit": after, "dropped": dropped, "pushed_by": push.by.login if push else ""}
