"""Compares one post on a host with the review that was signed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from reviews.approvals.state import ProposalState
from reviews.audit.erased import erased_secrets
from reviews.audit.events import Event
from reviews.audit.models import ERASED, Entry, Text
from reviews.errors import Refusal
from reviews.hosts.protocol import OutgoingComment, OutgoingReview, SeenComment, SeenReview, Verdict
from reviews.oversight import posted_secrets
from reviews.pulls.models import Review
from reviews.pulls.outgoing import signed_review, without_repeats
from reviews.pulls.rounds import rounds_of, signed_comments
from reviews.teams.models import SiteSettings
from reviews.threads.models import Answer
from reviews.threads.transcripts import state_of

SUMMARY, VERDICT, REPLY = "the summary", "the verdict", "an answer in a thread"
MOST_PLACES = 10


class _Comment(NamedTuple):
    path: str
    lines: tuple[str, int | None, int | None] | None  # The side, the first line and the last, where they are compared.
    body: str


def judge(post: SeenReview, review: Review, others: Sequence[SeenReview]) -> Iterator[tuple[str, str]]:
    """Yields each kind of difference with the places where it is. `others` are our posts on the same pull request."""
    rounds = rounds_of(review)
    try:
        signed = signed_review(review, rounds)
    except Refusal:
        signed = OutgoingReview(review.marker, "", [])
    if not (signed.summary or signed.comments or signed.verdict != Verdict.COMMENT):
        yield "unsigned", ""
        return
    if review.status == Review.Status.POSTING and review.post_attempted:
        return  # Perhaps half way. The publisher finishes it, and the next run compares it.
    comparison = _Comparison(post, review, signed, signed_comments(rounds))
    places = comparison.differing(signed)
    if places and SiteSettings.load().restored_at:  # The publisher then leaves out what our other posts have.
        ours = [each for each in others if each.marker and each.marker != post.marker]
        places = comparison.differing(without_repeats(signed, ours))
    if post.verdict not in _allowed_verdicts(review, signed):
        places.insert(0, VERDICT)
    if places:
        yield "differs", ", ".join(places[:MOST_PLACES])
    if leaking := comparison.still_leaking():
        yield "erased", ", ".join(leaking[:MOST_PLACES])
    if not places and review.status != Review.Status.POSTED:
        yield "unrecorded", ""


def _allowed_verdicts(review: Review, signed: OutgoingReview) -> set[str]:
    """Returns what the host may show for the post. It shows `comment` once a verdict is lifted or replaced."""
    pull = review.pull
    if signed.verdict == Verdict.COMMENT or review.repository.capabilities.commit_notes:
        return {Verdict.COMMENT}
    if pull.state == "open" and Entry.objects.filter(review=str(review.pk), type=Event.VERDICT_LIFTED).exists():
        return {Verdict.COMMENT}
    # A host may dismiss an approval by itself after a push.
    stands = review.host_verdict == Verdict.REQUEST_CHANGES or (
        review.host_verdict and review.head_sha == pull.head_sha
    )
    if stands and not pull.reviews.filter(status=Review.Status.POSTING).exists():
        return {signed.verdict}
    return {signed.verdict, Verdict.COMMENT}


def judge_replies(
    seen: Sequence[SeenReview], answers: Sequence[Answer], asked_at: datetime
) -> Iterator[tuple[str, str, str, str]]:
    """Yields each difference between our replies in threads and the signed answers: kind, link, review and place."""
    signed = {each.marker: (each, state.final) for each in answers if (state := state_of(each)) and state.final}
    met = set()
    for post in seen:
        if post.marker not in signed:
            yield "unsigned", post.url or post.id, "", REPLY
            continue
        answer, text = signed[post.marker]
        if kind := "duplicate" if answer.pk in met else _judge_reply(post, answer, text):
            yield kind, post.url or post.id, str(answer.finding.review_id), REPLY
        met.add(answer.pk)
    for answer, text in signed.values():
        was_posted = answer.posted_at and answer.posted_at < asked_at
        if was_posted and answer.pk not in met and not text.erased:
            yield "missing", answer.posted_url or answer.posted_id, str(answer.finding.review_id), REPLY


def _judge_reply(post: SeenReview, answer: Answer, text: Text) -> str:
    if text.erased:
        return "erased" if posted_secrets.may_show([text.pk], post.summary) else ""
    found, sent = _plain(post.summary), _plain(answer.as_posted(text.body))
    is_cut = answer.opening is not None and answer.opening.erased
    if not (_fits(found, sent) if is_cut else found == sent):
        return "differs"
    if is_cut and erased_secrets().removed_from(found) != found:
        return "erased"
    return "" if answer.status in (Answer.Status.POSTED, Answer.Status.WAITING) else "unrecorded"


def is_all_erased(review: Review) -> bool:
    """Tells whether every signed text was erased, so that deleting the post is one way to clean it."""
    signed = signed_comments(rounds_of(review))
    return bool(signed) and all(each.final and each.final.erased for each in signed)


def _plain(text: str) -> str:
    return text.replace("\r\n", "\n").strip()


def _fits(text: str, pattern: str) -> bool:
    """Tells whether the text is the pattern, with anything at all in place of each "[erased]"."""
    first, *middle, last = (piece.strip() for piece in pattern.split(ERASED))
    if not text.startswith(first):
        return False
    rest = text.removeprefix(first)
    for piece in middle:
        if piece not in rest:
            return False
        rest = rest[rest.index(piece) + len(piece) :]
    return rest.endswith(last)


class _Comparison:
    """An erased text cannot be compared, so anything may stand in its place as long as the secret does not."""

    def __init__(self, post: SeenReview, review: Review, signed: OutgoingReview, states: list[ProposalState]) -> None:
        self.post, self.signed = post, signed
        # A host moves a comment as the branch changes. A note stays on its commit, and so do its lines.
        self.has_fixed_lines = review.repository.capabilities.commit_notes
        self.found = Counter(map(self._seen, post.comments))
        self.erased: dict[str | None, list[str]] = {}  # The ids of the erased texts by path, with None for the summary.
        for state in states:
            if state.final and state.final.erased:
                anchor = state.proposal.anchor
                self.erased.setdefault(anchor.path if anchor else None, []).append(state.final.pk)

    def _seen(self, comment: SeenComment) -> _Comment:
        lines = comment.side, comment.start_line or comment.line, comment.line
        return _Comment(comment.path, lines if self.has_fixed_lines else None, _plain(comment.body))

    def _sent(self, comment: OutgoingComment) -> _Comment:
        start, end = (position.on(comment.side) for position in (comment.start or comment.end, comment.end))
        return self._seen(SeenComment(comment.body, comment.path, comment.side, end, start))

    def _is_erased(self, comment: _Comment) -> bool:
        return comment.path in self.erased and ERASED in comment.body

    def _unexpected(self) -> list[_Comment]:
        return list((self.found - Counter(map(self._sent, self.signed.comments))).elements())

    def differing(self, required: OutgoingReview) -> list[str]:
        """Lists the places where the post lacks something that is `required`, or has something that was not signed."""
        lacking = Counter(map(self._sent, required.comments)) - self.found
        vacant = Counter((each.path, each.lines) for each in lacking.elements() if self._is_erased(each))
        added = Counter((each.path, each.lines) for each in self._unexpected()) - vacant
        places = sorted({each.path for each in lacking if not self._is_erased(each)} | {path for path, _ in added})
        if not any(self._has_summary(_plain(each.summary)) for each in (self.signed, required)):
            places.insert(0, SUMMARY)
        return places

    def _has_summary(self, summary: str) -> bool:
        found = _plain(self.post.summary)
        return _fits(found, summary) if None in self.erased and ERASED in summary else found == summary

    def still_leaking(self) -> list[str]:
        """Lists the places that may still show an erased secret, and forgets the secrets of the others."""
        places = []
        for path, text_ids in self.erased.items():
            bodies = [each.body for each in self._unexpected() if each.path == path] if path else [self.post.summary]
            if any(posted_secrets.may_show(text_ids, body) for body in bodies if body.strip()):
                places.append(path or SUMMARY)
            else:
                posted_secrets.forget(text_ids)
        return places
