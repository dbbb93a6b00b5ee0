"""The step that shows what a deep review is likely to cost, and then starts it."""

from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from reviews.errors import Conflict
from reviews.llms.estimates import CALLS_WHEN_READING
from reviews.llms.spending import money
from reviews.pulls.access import get_review
from reviews.reviewing.deep_reviews import Offer, deepen_review, offer_for
from reviews.web.requests import PageRequest

CASES = {"If it answers at once": 1, "If it reads around the change": CALLS_WHEN_READING}


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def deep_review(request: PageRequest, review_id: UUID) -> HttpResponse:
    review = get_review(request.user, review_id)
    try:
        if request.method == "POST":
            return redirect(deepen_review(actor=request.user, review_id=review_id))
        context, status = _figures(offer_for(actor=request.user, review_id=review_id)), 200
    except Conflict as refusal:
        context, status = {"refusal": refusal.detail}, refusal.status
    return render(request, "review/deep.html", {"review": review, **context}, status=status)


def _figures(offer: Offer) -> dict[str, object]:
    estimate, budget = offer.estimate, offer.budget
    most = estimate.cost(CALLS_WHEN_READING)
    return {
        "offer": offer,
        "cases": [
            {
                "label": label,
                "calls": estimate.looks * calls,
                "tokens": sum(estimate.tokens(calls).values()),
                "cost": "" if (cost := estimate.cost(calls)) is None else money(cost),
            }
            for label, calls in CASES.items()
        ],
        "is_priced": most is not None,
        "left": budget and money(budget.left),
        "may_run_out": budget and most is not None and most > budget.left,
    }
