"""Gathers what the review page shows."""

import zlib

from django.http import HttpResponse, QueryDict
from django.shortcuts import render

from reviews.approvals.models import DecisionType
from reviews.pulls.models import Review
from reviews.pulls.rounds import rounds_of
from reviews.teams.models import User
from reviews.web.deciding.cards import Card
from reviews.web.deciding.form import DecidingForm, Unsent, version_of
from reviews.web.requests import PageRequest
from reviews.web.review import files

Status = Review.Status
NEIGHBOURS = 20


def review_form(user: User, review: Review, posted: QueryDict | None = None) -> DecidingForm:
    return DecidingForm(user, review.repository.team_id, rounds_of(review), posted)


def review_version(review: Review, decision_count: int) -> str:
    return version_of(review.approval, decision_count, review.status, review.checks, review.diff_purged)


def progress_of(review: Review) -> str:
    return str(zlib.crc32(f"{review.note}{review.is_withdrawn}".encode()))


def review_page(request: PageRequest, review: Review, form: DecidingForm, status: int = 200) -> HttpResponse:
    commented = files.commented_files(review, form.cards)
    coverage = files.coverage_of(review)
    siblings = list(review.pull.reviews.order_by("-created_at")[:NEIGHBOURS])
    pull = review.pull
    context = {
        "review": review,
        "pull": pull,
        "repository": review.repository,
        "form": form,
        "approval": form.approval,
        "may_withdraw": (review.is_under_way or review.status == Status.FAILED) and not review.bars(request.user),
        "questions": [card for card in form.cards if card.is_question],
        "summary": [card for card in form.cards if card.is_comment and not card.details["line"]],
        "commented": commented,
        "others": files.other_files(review, {each.file.path for each in commented}, request.GET),
        "other_count": coverage.total - len(commented),
        "coverage": coverage,
        "is_covered": bool(coverage.read or coverage.reasons),
        "held_count": review.held_back.filter(restored_to=None, content__content__isnull=False).count(),
        "siblings": siblings,
        "newer": siblings[0] if siblings[0] != review else None,
        "unsent": form.unsent + (_never_posted(request.user, review, siblings) if form.mine else []),
        "version": review_version(review, form.decision_count),
        "progress": progress_of(review),
    }
    return render(request, "review/page.html", context, status=status)


def _never_posted(user: User, review: Review, siblings: list[Review]) -> list[Unsent]:
    """This person's signed edits in the reviews just before this one, which went stale or expired before a post."""
    lapsed = []
    for each in siblings:
        if each.created_at < review.created_at:
            if each.status not in (Status.STALE, Status.EXPIRED):
                break
            lapsed.append(each)
    return [
        Unsent(Card(standing, round_.approval, QueryDict()), decision.final.body)
        for round_ in (rounds_of(*lapsed) if lapsed else [])
        for standing in round_.standings
        for decision in standing.decisions
        if (decision.user_id, decision.type) == (user.pk, DecisionType.EDIT)
        and decision.final
        and not decision.final.erased
    ]
