"""Who wrote, committed and pushed a pull request's commits, and who merged it.

Its timeline has the pushes since it was opened or last changed its base, and needs the scope `read:issue`. The activity
of the repository that holds the branch has the earlier ones too, but not those of people who keep theirs private.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import islice

from reviews.hosts import limits
from reviews.hosts.contributions import coauthors
from reviews.hosts.gitea.activity import OWN_FEED, entries, inner, move_of
from reviews.hosts.gitea.api import GiteaApi
from reviews.hosts.gitea.commits import MAX_COMMITS, commits_between, still_preparing
from reviews.hosts.protocol import Contributions, HostUnavailable, Person, Pull, PullCommit, Push
from reviews.hosts.remote.replies import Record, Reply
from reviews.hosts.remote.shapes import read_person

DAYS_BEFORE_OPENING = 7
PUSH_LAG = timedelta(seconds=20)


@dataclass(frozen=True)
class _Activity:
    pushes: Sequence[Push]  # Oldest first.
    starts: Sequence[str]  # Where each found the branch, newest first.
    reaches_start: bool  # It goes back to the push that brought the first commit.

    @property
    def is_whole(self) -> bool:
        return self.reaches_start and {push.head_sha for push in self.pushes}.issuperset(self.starts[:-1])


def contributions_to(api: GiteaApi, pull: Pull) -> Contributions:
    listed = list(islice(commits_between(api, pull.merge_base or pull.base_sha, pull.head_sha), MAX_COMMITS + 1))
    commits = [_commit(each) for each in reversed(listed[:MAX_COMMITS])]
    now = api.get_unless_kept(f"~/pulls/{pull.ref.number}")  # For its branch's name and place, and when it was opened.
    timeline = _timeline(api, pull)
    own = {commit.sha for commit in commits}
    activity = _activity(api, now.record(), own)
    pushes = list(dict.fromkeys([*activity.pushes, *(timeline or ())]))
    knows_head = any(push.head_sha == pull.head_sha for push in pushes)

    def is_recent(moment: datetime | None) -> bool:
        return moment is not None and abs(now.sent_at - moment) < PUSH_LAG

    # A push is noted a moment after it shows. Nothing says when it was made, so these dates stand in for that.
    awaits_head = bool(listed) and not knows_head and is_recent(listed[0].time("commit.committer.date"))
    awaits_start = bool(listed) and not activity.reaches_start and is_recent(now.record().time("created_at"))
    if (awaits_head and timeline is not None) or ((awaits_head or awaits_start) and not pull.fork):
        raise still_preparing(api)

    gap = ""
    if len(listed) > MAX_COMMITS:
        gap = f"Only the newest {MAX_COMMITS:,} of its commits were read."
    elif timeline is None and not (knows_head and activity.is_whole):
        gap = "Gitea did not say who made every push. It says more to a token with the scope `read:issue`."
    elif commits and not knows_head:
        gap = "Gitea did not say who pushed its newest commit."
    elif commits and not activity.reaches_start:
        gap = "Gitea did not say who pushed to its branch before it was opened."
    return Contributions(commits, pushes, gap)


def _commit(commit: Record) -> PullCommit:
    def person(role: str) -> Person:
        email, name = (commit.text(f"commit.{role}.{part}", "") for part in ("email", "name"))
        return replace(read_person(commit, role), email=email, name=name)

    message = commit.text("commit.message", "").strip()
    authors = (person("author"), *map(_with_login, coauthors(message)))
    return PullCommit(commit.commit("sha"), authors, person("committer"), message)


def _with_login(person: Person) -> Person:
    """The address that Gitea gives someone who hides their own holds their login."""
    hidden = re.fullmatch(r"(?:\d+\+)?([\w.-]+)@noreply\..+", person.email)
    return replace(person, login=hidden[1]) if hidden else person


def _timeline(api: GiteaApi, pull: Pull) -> list[Push] | None:
    """Oldest first, or None if the token may not read it."""
    # It is asked for whole. Gitea leaves out review comments after it has cut a page, so no page says it is the last.
    reply = api.get_unless((403, 404), f"~/issues/{pull.ref.number}/timeline")
    if reply is None:
        return None
    pushes, previous = [], None
    for event in reply.records() if reply.json() else ():
        ids = inner(api, event, "body").texts("commit_ids") if event.text("type", "") == "pull_push" else []
        if ids and not (previous and _is_part_of_retargeting(event, previous)):
            pushes.append(Push(ids[-1], read_person(event, "user")))
        previous = event
    return pushes


def _is_part_of_retargeting(push: Record, previous: Record) -> bool:
    """Gitea lists the commits afresh as a push by whoever changed the base, which merging a stack's lower part does."""
    changed_at, pushed_at = previous.time("created_at"), push.time("created_at")
    return (
        previous.text("type", "") == "change_target_branch"
        and previous.number("user.id", 0) == push.number("user.id", 0)
        and bool(changed_at and pushed_at and pushed_at - changed_at <= timedelta(seconds=2))
    )


def _activity(api: GiteaApi, pull: Record, own: Collection[str]) -> _Activity:
    branch, opened_at = pull.text("head.ref", ""), pull.time("created_at") or datetime.now(UTC)
    pushes: list[Push] = []
    starts: list[str] = []
    branched_at = None
    for entry in _entries(api, pull, opened_at):
        at = entry.time("created") or opened_at
        if branched_at and at < branched_at:
            break
        if not (move := move_of(api, entry, branch)):
            continue
        if move.is_making:
            branched_at = at
            continue
        if move.after:
            pushes.insert(0, Push(move.after, move.by))
        starts.append(move.before)
        if at < opened_at and move.before not in own:  # What an old branch held before is not this pull request's.
            return _Activity(pushes, starts, reaches_start=True)
    return _Activity(pushes, starts, reaches_start=branched_at is not None)


def _entries(api: GiteaApi, pull: Record, opened_at: datetime) -> Iterable[Record]:
    """The newest activity where the branch is. If that is not all, the days up to the opening follow."""
    is_fork = pull.number("head.repo_id", 0) != pull.number("base.repo_id", 0)
    name = pull.text("head.repo.full_name", "")
    if is_fork and not (name.count("/") == 1 and limits.is_plain_path(name)):
        return ()
    path = f"/repos/{name}/activities/feeds" if is_fork else OWN_FEED
    return entries(api, path, (opened_at - timedelta(days) for days in range(DAYS_BEFORE_OPENING + 1)))


def with_true_merger(api: GiteaApi, pull: Pull, reply: Reply) -> Pull:
    """Names whoever pushed the merge, or nobody, in a repository that takes merges by hand.

    Gitea does not say which those are. It credits them to the commit's author, or to whoever marked them as merged, and
    dates them from when it learned of them.
    """
    settings = ("autodetect_manual_merge", "allow_manual_merge")
    if not (pull.merged_at and any(reply.record().flag(f"base.repo.{name}", True) for name in settings)):
        return pull
    pushes: list[tuple[datetime, int, str]] = []
    for entry in entries(api, OWN_FEED, [pull.merged_at]):
        at = entry.time("created") or pull.merged_at
        if (pull.created_at and at < pull.created_at) or (pushes and at < pull.merged_at - PUSH_LAG):
            break
        if (move := move_of(api, entry, pull.ref.base_ref)) and pull.merge_sha in move.commits:
            pushes.append((at, entry.number("id"), move.by.login))
    if pushes:
        at, _, login = min(pushes)  # A later one only put the commit back.
        return replace(pull, merged_by=login, merged_at=min(at, pull.merged_at))
    if reply.sent_at - pull.merged_at < PUSH_LAG:
        raise HostUnavailable(f"{api.source} has yet to say who pushed {pull.merge_sha[:12]}.", retry_after=1)
    return replace(pull, merged_by="")
