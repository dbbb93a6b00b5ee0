"""Where an answer goes and what stands above it, on a host that cannot put it in its thread."""

from contextlib import suppress
from dataclasses import replace

from agent.diff.model import FileDiff
from agent.diff.parse import parse_diff
from agent.findings.following import Follower
from agent.findings.markdown import code_block, code_span
from agent.redaction import redact
from reviews.approvals.state import ProposalState
from reviews.audit.erased import erased_secrets
from reviews.database import release_connection
from reviews.hosts.protocol import CodeHost, HostRefused, Pull, Thread
from reviews.pulls.models import Repository, files_called
from reviews.pulls.posting.frame import signed_by
from reviews.pulls.threads.models import Answer, PostedFinding
from reviews.pulls.threads.tracking import as_finding
from reviews.text import reveal, shorten

MAX_QUOTED_CHARS = 600


def where_it_is_now(finding: PostedFinding, host: CodeHost, thread: Thread) -> tuple[Pull, Thread]:
    """The pull request at its present head, and the thread on its code's present line, or on none if that is gone."""
    then = finding.review.as_reviewed
    release_connection()
    now = host.fetch_pull(then.ref)
    if finding.review.is_of(now.head_sha, now.ref.base_ref):
        return then, thread
    path, line, has_changed = finding.path, finding.line, finding.has_changed
    if not finding.followed_to.is_of(now.head_sha, now.ref.base_ref):  # No review has read this commit.
        files: list[FileDiff] = []
        with suppress(HostRefused):
            files += parse_diff(host.fetch_diff(now).text)
        place = Follower(files).place_of(as_finding(finding))
        path, line, has_changed = place.path, place.line, place.has_changed
    return now, replace(thread, comment=replace(thread.comment, path=path, line=None if has_changed else line))


def opening_of(answer: Answer, state: ProposalState, thread: Thread) -> str:
    """Says who signed the answer and quotes the reply, with the code if the answer is on no line."""
    finding, frame = answer.finding, answer.finding.pull.repository.frame
    parts = [f"**Countersign: an answer** in [this thread]({thread.url})."]
    if frame != Repository.Frame.OFF:
        signers = [each.decided_by for each in state.closed_by]
        parts[0] += f" {signed_by(signers, names=frame == Repository.Frame.NAMED)}"
    if thread.comment.line is None and (anchor := finding.proposal.anchor):
        place = f"{code_span(anchor.path)}, {anchor.lines_label}, as it was at {finding.review.head_sha[:8]}"
        files = [each.parsed() for each in files_called(finding.review_id, [anchor.path])]
        code = [line.text for file in files for line in file.span(anchor.side, anchor.first, anchor.line)]
        parts += [f"It is about {place}:", _quoted("\n".join(code))] if code else [f"It is about {place}."]
    answered = finding.messages.filter(is_deleted=False, created_at__lte=state.closed_by[-1].created_at)
    if question := answered.select_related("text").last():
        parts += [f"{code_span(question.author)} wrote:", _quoted(question.text.body)]
    return "\n\n".join(parts)


def _quoted(text: str) -> str:
    """As code, since nobody signed these words: they must mention no one, link nowhere and not pass for ours."""
    shown = shorten(reveal(redact(erased_secrets().removed_from(text))), MAX_QUOTED_CHARS)
    return code_block(shown.split("\n"), "", quick_actions=False)
