"""Gathers what the review page shows."""

import zlib
from dataclasses import replace
from functools import partial

from django.http import HttpResponse, QueryDict
from django.shortcuts import render
from django.utils.functional import SimpleLazyObject

from reviews.approvals.models import Decision, DecisionType
from reviews.gate.overrides import why_cannot_override
from reviews.pulls.contributors import is_opener, may_see_quotes, why_barred
from reviews.pulls.models import Review
from reviews.pulls.rounds import rounds_of
from reviews.pulls.stacks import stack_of
from reviews.repositories.muting import muted_in
from reviews.reviewing.signing import can_reopen
from reviews.teams.access import role_in
from reviews.teams.models import OWNER_ROLES, User
from reviews.web.deciding.cards import Card
from reviews.web.deciding.form import Unsent, consultation_context, version_of
from reviews.web.inbox.activity import WITH_WORKERS
from reviews.web.inbox.filters import inbox_query
from reviews.web.inbox.rows import STATUS_COLUMNS
from reviews.web.requests import PageRequest
from reviews.web.review.coverage import Coverage, Passes
from reviews.web.review.files import FileList
from reviews.web.review.form import ReviewForm
from reviews.web.review.last_word import last_word
from reviews.web.review.preview import preview_of
from reviews.web.review.viewpoint import Viewpoint, layout_of
from reviews.web.threads.findings import earlier_findings
from reviews.web.threads.pull import shown_gate

Status = Review.Status
UNDECIDED = (Status.QUEUED, Status.DRAFTING, Status.WAITING)
NEIGHBOURS = 20


def review_version(review: Review, decision_count: int) -> str:
    return version_of(review.approval, decision_count, review.status, review.checks, review.diff_purged)


def source_url(review: Review) -> str:
    return f"{review.get_absolute_url()}source/"


def progress_of(review: Review) -> str:
    return str(zlib.crc32(f"{review.note}{review.is_withdrawn}".encode()))


def review_page(request: PageRequest, review: Review, form: ReviewForm, status: int = 200) -> HttpResponse:
    view = Viewpoint(request, review)
    files = FileList(view, form.cards, request.POST or request.GET)
    siblings = _reviews_of_pull(review) if form.contents.other_reviews else [review]
    pull = review.pull
    # A contributor's comments make a follow-up, which does not outdate a review that is still to be decided.
    undecided = [each for each in siblings if each.status in UNDECIDED and each.revision == pull.revision]
    newer = siblings[0] if review not in (siblings[0], *undecided) else None
    if newer or (undecided and not form.only_adds):
        form.signs_afresh = False  # That is done on the other review's page.
    contents, is_barred = form.contents, bool(why_barred(pull, request.user))
    findings = earlier_findings(review) if contents.other_findings and not newer else []
    # What is new must begin on the first screen, so the findings that ask nothing of the lead go under it.
    below = [each for each in findings if view.since and not each.has_news]
    above = [each for each in findings if each not in below]
    context = {
        "review": review,
        "pull": pull,
        "repository": review.repository,
        "landing": pull.landings.select_related("closure").first() if review.is_after_the_fact else None,
        "form": form,
        "approval": form.approval,
        "is_author": review.is_for_author and is_opener(pull, request.user),
        "may_withdraw": (review.is_under_way or review.status == Status.FAILED) and not is_barred,
        "may_deepen": form.is_owner and not is_barred and _can_be_deepened(review),
        "questions": [card for card in form.cards if card.is_question],
        "verdicts": [card for card in form.cards if card.is_verdict and card.state.is_open and form.is_pending],
        "summary": [card for card in form.cards if card.is_comment and not card.anchor],
        "view": view,
        "layout": view.layout,
        "files": files,
        "coverage": Coverage(review, files.stored),
        "passes": Passes(review),
        "commits": pull.revisions.filter(number=review.revision).only("commits", "commit_log", "pull").first(),
        "stack": stack_of(pull),
        "held_count": contents.held,
        "muted_count": contents.muted,
        "muted_rules": muted_in(pull.repository_id) if any(card.rule for card in form.cards) else {},
        "siblings": siblings,
        "newer": newer,
        "undecided": next((each for each in undecided if each not in (review, newer)), None),
        "unsent": form.unsent + (_never_posted(request.user, review, siblings) if form.has_bar else []),
        "version": review_version(review, form.decision_count),
        "progress": progress_of(review),
        "source_url": source_url(review) if form.is_owner else "",
        "shows_quotes": form.is_owner or SimpleLazyObject(lambda: may_see_quotes(pull, request.user)),
        "post": form.may_add and request.POST.get("then") == "preview" and preview_of(form),
        "may_act_on_lapse": form.is_owner and not is_barred,
        "reasons": {name: request.POST.get(f"message-{name}", "") for name in ("override", "dismiss")},
        "can_reopen": can_reopen(review) and not review.is_under_way,
        **_gate_context(request.user, review, form),
        "findings": findings,
        "findings_above": above,
        "findings_below": below,
        "last_word": last_word(view.reader, {each.finding.proposal_id for each in above}),
        "may_settle": form.is_owner and not is_barred,
        **consultation_context(review, form, has_asked=contents.consultations),
        "inbox_query": inbox_query(request),
    }
    return render(request, "review/page.html", context, status=status)


def _can_be_deepened(review: Review) -> bool:
    """The step itself says what else stands in the way, such as a spent budget."""
    return review.is_at_head and review.has_diff and not (review.is_deep_by_request and review.is_under_way)


def _reviews_of_pull(review: Review) -> list[Review]:
    reviews = Review.objects.filter(pull=review.pull_id).only(
        *STATUS_COLUMNS, "revision", "head_sha", "created_at", "approval"
    )
    return list(reviews.order_by("-created_at")[:NEIGHBOURS])


def _gate_context(user: User, review: Review, form: ReviewForm) -> dict[str, object]:
    gate = shown_gate(review.pull) if review.is_at_head else None
    if gate is None:
        return {}
    state, rounds = gate.state, {each.approval.pk for each in form.rounds}
    # A review that is being drafted proposes them again by itself.
    answers_for_owed = review.has_lapsed or (review == state.review and review.status not in WITH_WORKERS)
    return {
        "gate": gate,
        "owed": [each for each in state.owed if answers_for_owed and each.proposal.approval_id not in rounds],
        "may_override": state.reason.state != "success" and not why_cannot_override(user, form.role, review),
    }


def _never_posted(user: User, review: Review, siblings: list[Review]) -> list[Unsent]:
    """This person's signed edits and comments in the reviews just before this one, which were never posted."""
    lapsed = []
    for each in siblings:
        if each.created_at < review.created_at:
            if each.status not in (Status.STALE, Status.EXPIRED):
                break
            lapsed.append(each)
    found = []
    for earlier in lapsed:
        for round_ in rounds_of(earlier):
            for state in round_.states:
                card = Card(state, round_.approval, QueryDict())
                for decision in filter(partial(_is_written_by, user, card), state.decisions):
                    assert decision.final is not None
                    written = Unsent(card, decision.final.body, id=str(decision.pk), review=str(earlier.pk))
                    found.append(replace(written, where=card.drafted_place, severity=card.severity))
    return found


def _is_written_by(user: User, card: Card, decision: Decision) -> bool:
    if not card.is_comment or decision.user_id != user.pk or decision.final is None or decision.final.erased:
        return False
    if decision.type == DecisionType.EDIT:
        return decision.final.body != card.state.original.draft.body
    return card.proposal.is_by_lead and decision == card.state.decisions[0]


def render_part(request: PageRequest, name: str, review: Review, **context: object) -> HttpResponse:
    """Renders a part that the page loads on demand. Without JavaScript it is a page of its own."""
    template = f"review/{name}.html"
    is_owner = role_in(request.user, review.repository.team_id) in OWNER_ROLES
    context |= {"review": review, "part": template, "source_url": source_url(review) if is_owner else ""}
    context["shows_quotes"] = is_owner or SimpleLazyObject(lambda: may_see_quotes(review.pull, request.user))
    context["layout"] = layout_of(request)
    return render(request, template if request.htmx else "review/part.html", context)
