"""What other people wrote and decided on a pull request on GitHub."""

from dataclasses import replace

from reviews.hosts.github.api import GitHubApi
from reviews.hosts.github.posting import VERDICTS, seen_comment, standing_verdict
from reviews.hosts.protocol import Pull, Remark, Remarks, Verdict
from reviews.hosts.remote.account import Account
from reviews.hosts.remote.remarks import Gathering, standing_ids
from reviews.hosts.remote.replies import Record


def read_remarks(api: GitHubApi, account: Account, pull: Pull) -> Remarks:
    gathering, path = Gathering("GitHub"), f"~/pulls/{pull.ref.number}"
    newest_first = {"sort": "created", "direction": "desc"}  # The other two lists have no such order.
    reviews = gathering.read("reviews", lambda: api.listing(f"{path}/reviews"))
    inline = gathering.read("comments on the diff", lambda: api.listing(f"{path}/comments", newest_first), end="newest")
    plain = gathering.read("plain comments", lambda: api.listing(f"~/issues/{pull.ref.number}/comments"))

    standing = standing_ids(reviews, standing_verdict)
    published = [review for review in reviews if review.text("state") != "PENDING"]
    said = [(review, _review(review, review.number("id") in standing)) for review in published]
    said += [(comment, _inline(comment, pull)) for comment in inline]
    said += [(comment, _remark(comment)) for comment in plain]
    said.sort(key=lambda pair: pair[0].number("id"))
    return gathering.finish(remark for post, remark in said if not account.wrote(post))


def _remark(post: Record, time: str = "created_at") -> Remark:
    author, is_bot = post.text("user.login", ""), post.text("user.type", "") == "Bot"
    return Remark(author, post.text("body", ""), post.time(time), post.link("html_url"), is_bot)


def _review(review: Record, stands: bool) -> Remark:
    state = review.text("state")
    return replace(
        _remark(review, "submitted_at"),
        verdict=VERDICTS.get(state, Verdict.COMMENT),  # GitHub does not say what a dismissed one was.
        is_standing=state != "DISMISSED" and (stands or state not in VERDICTS),
        commit=review.text("commit_id", ""),
    )


def _inline(comment: Record, pull: Pull) -> Remark:
    """GitHub moves `line` and `commit_id` along with the code, and empties `line` once that code has changed."""
    seen = seen_comment(comment, "")
    at = "" if comment.has("line") and comment.text("commit_id", "") == pull.head_sha else "original_"
    is_on_file = comment.text("subject_type", "") == "file"
    line = None if is_on_file else comment.number(f"{at}line", 0) or None
    return replace(
        _remark(comment), path=seen.path, side=seen.side, line=line, commit=comment.text(f"{at}commit_id", "")
    )
