"""Reads what our account has on the code hosts, and compares it with what was signed. The host's text is not stored."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, cast

from django.db.models import QuerySet
from django.utils import timezone

from reviews.audit import log
from reviews.audit.events import Event
from reviews.hosts.protocol import HostError, HostRefused, HostUnavailable, Pull, SeenReview
from reviews.oversight.host_posts import is_all_erased, judge, judge_replies
from reviews.pulls.models import PullRequest, Review
from reviews.pulls.rehearsals import without_rehearsed
from reviews.repositories.models import Repository
from reviews.threads.models import Answer

if TYPE_CHECKING:
    from reviews.hosts.git.host import LocalGit

MOST_LISTED = 1000
KINDS = {
    "unsigned": "Posted with no signed decision",
    "differs": "Differs from what was signed",
    "misplaced": "Copied to a commit that it was not signed for",
    "duplicate": "Posted more than once",
    "missing": "No longer on the host",
    "unrecorded": "Signed and on the host, but not recorded as posted",
    "erased": "Holds text that was erased here",
}


@dataclass(frozen=True)
class Difference:
    kind: str
    repository: str
    pull: int | None  # None for a git note on a commit that was never reviewed.
    url: str  # Or the post's id, where it has no page.
    review: str = ""
    where: str = ""

    @property
    def name(self) -> str:
        return self.repository if self.pull is None else f"{self.repository}#{self.pull}"


@dataclass
class Reconciled:
    repositories: int = 0
    pulls: int = 0
    posts: int = 0
    differences: list[Difference] = field(default_factory=list)
    unchecked: list[dict[str, str]] = field(default_factory=list)
    is_complete: bool = False  # Everything was read or waived, as resuming after a restore requires.

    @property
    def agrees(self) -> bool:
        return not (self.differences or self.unchecked)


def reconcile(
    repositories: QuerySet[Repository] | None = None,
    since: datetime | None = None,
    progress: Callable[[str], object] = lambda name: None,
    *,
    without: Collection[str] = (),
) -> Reconciled:
    """Looks at every pull request that we know (or have seen `since`), and at those that are open now.

    `without` names repositories, or pull requests as NAME#NUMBER, that may stay unread.
    """
    result = Reconciled()
    for repository in Repository.objects.all() if repositories is None else repositories:
        progress(repository.name)
        result.repositories += 1
        try:
            _reconcile_repository(repository, since, result)
        except HostError as error:
            result.unchecked.append({"name": repository.name, "problem": str(error)})
    excused = {name.strip().lower() for name in without}
    unread = [gap["name"] for gap in result.unchecked]
    waived = [name for name in unread if name.lower() in excused or name.lower().rsplit("#", 1)[0] in excused]
    result.is_complete = repositories is None and since is None and waived == unread
    log.record(
        Event.RECONCILED,
        outcome="ok" if result.agrees else "failed",
        only=None if repositories is None else [one.name for one in repositories],
        since=since,
        repositories=result.repositories,
        pulls=result.pulls,
        posts=result.posts,
        found=len(result.differences),
        differences=[asdict(one) for one in result.differences[:MOST_LISTED]],
        unchecked=result.unchecked[:MOST_LISTED],
        waived=waived[:MOST_LISTED],
        complete=result.is_complete,
    )
    return result


def _reconcile_repository(repository: Repository, since: datetime | None, result: Reconciled) -> None:
    known = repository.pulls.filter(seen_at__gte=since) if since else repository.pulls.all()
    numbers = set(known.exclude(number=0).values_list("number", flat=True))
    if repository.capabilities.commit_notes:
        _reconcile_notes(repository, numbers, result)
    else:
        _reconcile_pulls(repository, numbers, result)


def _reconcile_pulls(repository: Repository, numbers: set[int], result: Reconciled) -> None:
    host = repository.host()
    open_now = {pull.ref.number: pull for pull in host.open_pulls()}
    for number in sorted({*numbers, *open_now}):
        stored = repository.pulls.filter(number=number).first()
        asked_at = timezone.now()
        try:
            seen = host.own_reviews(_as_last_reviewed(stored) if stored else open_now[number])
        except HostUnavailable:
            raise
        except HostError as error:
            result.unchecked.append({"name": f"{repository.name}#{number}", "problem": str(error)})
            continue
        seen = without_rehearsed(repository, number, seen)
        _compare(repository, number, seen, seen, asked_at, result)


def _as_last_reviewed(pull: PullRequest) -> Pull:
    review = pull.reviews.order_by("created_at").last()
    return review.as_reviewed if review else Pull(pull.ref, "open", pull.head_sha, "", pull.title, url=pull.url)


def _reconcile_notes(repository: Repository, numbers: set[int], result: Reconciled) -> None:
    """Reads every note of a local repository, since anyone who can write to it can put one on any commit."""
    asked_at = timezone.now()
    try:
        notes = cast("LocalGit", repository.host()).all_reviews()
    except HostRefused as error:
        if not numbers:
            raise
        result.unchecked += ({"name": f"{repository.name}#{n}", "problem": str(error)} for n in sorted(numbers))
        return
    reviews = Review.objects.filter(pull__repository=repository, pull__number__gt=0)
    reviews = reviews.select_related("pull").order_by("created_at")
    by_marker = {review.marker: review for review in reviews}
    number_at = {review.head_sha: review.pull.number for review in reviews}
    heads = defaultdict(set)
    for each in reviews:
        heads[each.pull.number].add(each.head_sha)
    by_pull: dict[int, list[SeenReview]] = defaultdict(list)
    for commit, posts in notes.items():
        for post in posts:
            review = by_marker.get(post.marker or "")
            if review and review.head_sha != commit:
                stray = Difference("misplaced", repository.name, review.pull.number, post.id, str(review.pk))
            elif commit not in number_at:
                stray = Difference("unsigned", repository.name, None, post.id)
            else:
                by_pull[review.pull.number if review else number_at[commit]].append(post)
                continue
            result.posts += 1
            result.differences.append(stray)
    for number in sorted(numbers):
        # Two pairs of branches can share a head commit, and so its note.
        beside = [post for commit in heads[number] for post in notes.get(commit, ())]
        _compare(repository, number, by_pull[number], beside, asked_at, result)


def _compare(
    repository: Repository,
    number: int,
    seen: Sequence[SeenReview],
    beside: Sequence[SeenReview],
    asked_at: datetime,
    result: Reconciled,
) -> None:
    # Read after the host has answered, so that whatever it holds was signed by now.
    reviews = list(Review.objects.filter(pull__repository=repository, pull__number=number))
    result.pulls += 1
    result.posts += len(seen)
    answers = Answer.objects.filter(finding__review__in=reviews).select_related("approval", "finding")
    replies, posts = [each for each in seen if each.is_reply], [each for each in seen if not each.is_reply]
    found = [*_differences(posts, beside, reviews, asked_at), *judge_replies(replies, list(answers), asked_at)]
    result.differences += (Difference(kind, repository.name, number, *rest) for kind, *rest in found)


def _differences(
    seen: Sequence[SeenReview], beside: Sequence[SeenReview], reviews: list[Review], asked_at: datetime
) -> Iterator[tuple[str, str, str, str]]:
    by_marker = {review.marker: review for review in reviews}
    met = set()
    for post in seen:
        review = by_marker.get(post.marker or "")
        if review is None:
            yield "unsigned", post.url or post.id, "", ""
            continue
        for kind, where in [("duplicate", "")] if review.pk in met else judge(post, review, beside):
            yield kind, post.url or post.id, str(review.pk), where
        met.add(review.pk)
    for review in reviews:
        posted = review.status == Review.Status.POSTED and review.ended_at and review.ended_at < asked_at
        gone = posted and review.pk not in met and all(post.id != review.posted_id for post in seen)
        if gone and not is_all_erased(review):
            yield "missing", review.posted_url or review.posted_id, str(review.pk), ""
