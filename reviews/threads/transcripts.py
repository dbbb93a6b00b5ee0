"""A finding's thread as it stands: other people's replies, and the answers that we signed and posted."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from agent.contract import Remark
from reviews.approvals.state import ProposalState, proposal_states, proposal_states_by_approval
from reviews.threads.models import Answer, PostedFinding, ThreadMessage


@dataclass(frozen=True)
class Post:
    author: str
    body: str
    url: str
    time: datetime
    is_ours: bool = False
    is_edited: bool = False


def state_of(answer: Answer) -> ProposalState | None:
    """The answer's one proposal, once it has been drafted."""
    return proposal_states(answer.approval)[0] if answer.approval else None


def posts_in(findings: Sequence[PostedFinding]) -> dict[int, list[Post]]:
    """Everything after each finding's comment, oldest first."""
    if not findings:  # As for nearly every review. Even a query that is never sent takes time to build.
        return {}
    posts = defaultdict(list)
    for each in ThreadMessage.objects.filter(finding__in=findings, is_deleted=False).select_related("text"):
        posts[each.finding_id].append(
            Post(each.author, each.text.body, each.url, each.created_at, is_edited=each.edits > 0)
        )
    posted = Answer.objects.filter(finding__in=findings, status=Answer.Status.POSTED)
    answers = {each.approval_id: each for each in posted if each.approval_id}
    for approval_id, (state, *_) in proposal_states_by_approval(list(answers)).items() if answers else ():
        if state.final:
            answer, signers = answers[approval_id], " and ".join(each.decided_by for each in state.closed_by)
            post = Post(signers, state.final.body, answer.posted_url, state.closed_by[-1].created_at, is_ours=True)
            posts[answer.finding_id].append(post)
    return {each.pk: sorted(posts[each.pk], key=lambda post: post.time) for each in findings}


def as_transcript(posts: Sequence[Post]) -> list[Remark]:
    return [Remark("" if each.is_ours else each.author, each.body) for each in posts]


def transcript_of(finding: PostedFinding) -> list[Remark]:
    return as_transcript(posts_in([finding])[finding.pk])
