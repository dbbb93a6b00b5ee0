"""What other people wrote and decided on a pull request on Gitea.

A comment keeps the line that it was written on. Its own `commit_id` is the commit that last changed that line, so the
head in which the line counts has to come from its review.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from reviews.hosts.gitea.api import GiteaApi
from reviews.hosts.gitea.posting import PUBLISHED, seen_comment, standing_verdict
from reviews.hosts.gitea.threads import has_bot_author
from reviews.hosts.protocol import Pull, Remark, Remarks, Verdict
from reviews.hosts.remote.account import Account
from reviews.hosts.remote.remarks import Gathering, standing_ids
from reviews.hosts.remote.replies import Record

MAX_REVIEWS_OPENED = 30  # Each costs a request.


def read_remarks(api: GiteaApi, account: Account, pull: Pull, list_reviews: Callable[[], list[Record]]) -> Remarks:
    gathering, number = Gathering("Gitea"), pull.ref.number
    reviews = sorted(gathering.read("reviews", list_reviews), key=lambda review: review.number("id"))
    read_timeline = partial(_whole, api, f"~/issues/{number}/timeline")
    timeline = gathering.read("plain comments", read_timeline, advice="That takes the scope `read:issue`.")
    # Comments of every kind and the timeline's events share one sequence of ids.
    pushes = [event.number("id") for event in timeline if event.text("type", "") == "pull_push"]
    submitted = {
        each.number("review_id", 0): each.number("id") for each in timeline if each.text("type", "") == "review"
    }

    said = [(event.number("id"), event, _remark(event)) for event in timeline if event.text("type", "") == "comment"]
    standing = standing_ids(reviews, standing_verdict)
    published = [review for review in reviews if review.text("state") in PUBLISHED]
    # `submitted_at` is when a review was begun, and only the timeline says when it was published.
    times = {event.number("id"): event.time("created_at") for event in timeline}
    for review in published:
        place = submitted.get(review.number("id"), 0)
        remark = _review(review, review.number("id") in standing)
        said.append((place, review, replace(remark, created_at=times.get(place) or remark.created_at)))

    # Ours are opened too, since Gitea files a reply under the review that it answers.
    with_comments = [review for review in published if review.number("comments_count", 1)]
    if len(with_comments) > MAX_REVIEWS_OPENED:
        gathering.gaps.append(f"Comments on the diff were read from the newest {MAX_REVIEWS_OPENED} reviews only.")
    for review in with_comments[-MAX_REVIEWS_OPENED:]:
        path = f"~/pulls/{number}/reviews/{review.number('id')}/comments"
        comments = gathering.read("comments on the diff", partial(_whole, api, path))
        last_push = max((push for push in pushes if push < submitted.get(review.number("id"), 0)), default=0)
        # With no timeline, a push may have come while the review was being written.
        said += _inline(comments, review.text("commit_id", "") if timeline else "", last_push)

    said.sort(key=lambda each: each[0])
    return gathering.finish(remark for _, post, remark in said if not account.wrote(post))


def _whole(api: GiteaApi, path: str) -> list[Record]:
    reply = api.get(path)
    return [] if reply.json() is None else reply.records()


def _remark(post: Record, time: str = "created_at") -> Remark:
    author, body = post.text("user.login", ""), post.text("body", "")
    return Remark(author, body, post.time(time), post.link("html_url"), has_bot_author(post))


def _review(review: Record, stands: bool) -> Remark:
    verdict = PUBLISHED[review.text("state")]
    return replace(
        _remark(review, "submitted_at"),
        verdict=verdict,
        is_standing=stands or verdict == Verdict.COMMENT,
        commit=review.text("commit_id", ""),
    )


def _inline(comments: Sequence[Record], head: str, last_push: int) -> Iterator[tuple[int, Record, Remark]]:
    """A thread that was begun before the last push ahead of its review's publication counts in some earlier head."""
    begun: dict[object, int] = {}
    for comment in sorted(comments, key=lambda comment: comment.number("id")):
        seen, key = seen_comment(comment), comment.number("id")
        commit = head if begun.setdefault((seen.path, seen.side, seen.line), key) > last_push else ""
        quoted = comment.text("diff_hunk", "").rpartition("\n")[2]  # It ends with the commented line.
        remark = replace(_remark(comment), path=seen.path, side=seen.side, line=seen.line, commit=commit)
        yield key, comment, replace(remark, code=quoted[1:] if quoted else None)
