"""Makes cases of a repository's decided reviews."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from django.db.models import Exists, OuterRef

from agent.contract import MODEL_SOURCE, Earlier
from reviews.approvals.models import Kind, Reason
from reviews.approvals.state import ProposalState
from reviews.errors import Invalid
from reviews.evaluation.cases import MAX_CASES, Case
from reviews.evaluation.matching import Label
from reviews.pulls.access import all_reviews
from reviews.pulls.drafts import finding_of
from reviews.pulls.models import DiffFile, Review
from reviews.pulls.rounds import rounds_of
from reviews.repositories.models import Repository


def decided_cases(repository: Repository, since: datetime | None, limit: int | None) -> tuple[list[Case], list[str]]:
    """One case for each head on which a person judged a model's draft or wrote a comment, newest first, and notes."""
    reviews = all_reviews().filter(pull__repository=repository, approval__isnull=False)
    reviews = reviews.annotate(has_files=Exists(DiffFile.objects.filter(review=OuterRef("pk"))))
    if since:
        reviews = reviews.filter(created_at__gte=since)
    cases: list[Case] = []
    seen, without_diff = set(), 0
    for review in reviews.order_by("-created_at").iterator():
        if (change := (review.pull_id, review.head_sha, review.base_ref)) in seen:
            continue
        seen.add(change)
        same_head = review.pull.reviews.filter(head_sha=review.head_sha, base_ref=review.base_ref)
        if not (labels := list(_labels(list(same_head)))):
            continue
        if review.diff_purged or not review.has_files:
            without_diff += 1
            continue
        pull = review.pull
        cases.append(Case(repository, review.base_sha, review.head_sha, labels, pull.title, pull.description, review))
        if len(cases) == limit:
            break
        if len(cases) > MAX_CASES:
            raise Invalid(f"A run takes at most {MAX_CASES:,} cases. Narrow it with --since or --limit.")
    notes = [f"Decided reviews left out, as their diffs are no longer stored: {without_diff}."] if without_diff else []
    if not cases:
        when = f" since {since:%Y-%m-%d}" if since else ""
        problem = f"{repository} has no review{when} in which a person judged a model's draft or wrote a comment."
        raise Invalid(" ".join([problem, *notes]))
    return cases, notes


def decided_before(review: Review) -> list[Earlier]:
    """What was posted or rejected on the pull request's earlier heads. The model was not meant to say it again."""
    older = review.pull.reviews.filter(created_at__lt=review.created_at).exclude(head_sha=review.head_sha)
    fixed = set(review.pull.findings.filter(state="fixed", followed_to__in=older).values_list("proposal", flat=True))
    return [
        Earlier(finding_of(state.original), "posted" if state.is_signed else "rejected")
        for each in older
        for state in _judged([each])
        if (each.status == Review.Status.POSTED or not state.is_signed) and state.proposal.pk not in fixed
    ]


def _judged(reviews: Sequence[Review]) -> Iterator[ProposalState]:
    for round_ in rounds_of(*reviews):
        for state in round_.states:
            if state.proposal.kind == Kind.COMMENT and not (state.is_open or state.sent_back):
                yield state


def _labels(reviews: Sequence[Review]) -> Iterator[Label]:
    """Analysers find the same whatever the model, and a rule's decision is no judgement, so neither is a label."""
    newest: dict[object, Label] = {}
    dropped = set(reviews[0].pull.findings.filter(state="dropped").values_list("proposal", flat=True))
    for state in _judged(reviews):
        proposal, draft = state.proposal, state.original.draft
        is_leads_finding = proposal.is_by_lead and bool(proposal.anchor) and state.is_signed
        if not (proposal.source == MODEL_SOURCE or is_leads_finding) or not state.closed_by[0].user_id:
            continue
        if proposal.pk in dropped or state.closed_by[0].reason == Reason.DUPLICATE:
            continue  # Neither says whether the finding was right.
        if draft.erased or (state.final and state.final.erased):
            continue
        finding = replace(finding_of(proposal), body=(state.final or draft).body, why="", fingerprint="")
        wording = "" if draft.body == finding.body else draft.body
        newest[finding.path, finding.line, draft.body] = Label(finding, state.is_signed, wording)
    yield from newest.values()
