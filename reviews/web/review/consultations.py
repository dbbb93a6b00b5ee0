"""A lead's question to the model about a review, and its answer."""

from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_safe

from reviews.approvals.access import get_approval
from reviews.approvals.choices import tidy
from reviews.errors import NotFound, Refusal
from reviews.pulls.access import get_review
from reviews.replies import consultations
from reviews.teams.access import require_owner
from reviews.web.deciding.form import place_consultations
from reviews.web.deciding.onwards import back_to, refusal_as_text
from reviews.web.deciding.places import read_place
from reviews.web.requests import PageRequest
from reviews.web.review.form import ReviewForm
from reviews.web.threads.reply import ReplyForm


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def consult(request: PageRequest, review_id: UUID) -> HttpResponse:
    """Takes a question for the model. The form is a dialog of the review's page, or without JavaScript this page."""
    review = get_review(request.user, review_id)
    require_owner(request.user, review.repository.team, "ask the model")
    values = request.POST if request.method == "POST" else request.GET
    typed = {name: tidy(values.get(name, "")) for name in ("question", "draft", "place")}
    problem, status = "", 200
    if request.method == "POST":
        try:
            asked = consultations.consult_model(
                actor=request.user,
                review_id=review_id,
                question=typed["question"],
                proposal_id=typed["draft"],
                place=read_place("" if typed["draft"] else typed["place"]),
            )
        except Refusal as refusal:
            if request.htmx:
                return refusal_as_text(request, refusal)
            problem, status = refusal.detail, refusal.status
        else:
            return back_to(request, asked.get_absolute_url())
    return render(
        request, "threads/consult.html", {"review": review, "typed": typed, "problem": problem}, status=status
    )


@never_cache
@require_safe
def consultation(request: PageRequest, review_id: UUID, consultation_id: UUID) -> HttpResponse:
    """Returns the model's answer to this person's question, or 204 while there is none."""
    review = get_review(request.user, review_id)
    require_owner(request.user, review.repository.team, "ask the model")
    asked = [each for each in consultations.consultations_of(review.pk, request.user.pk) if each.pk == consultation_id]
    if not asked:
        raise NotFound("There is no such question.")
    if asked[0].is_waiting:
        return HttpResponse(status=204)
    reply = asked[0].reply_approval_id
    form = ReplyForm(request.user, get_approval(request.user, reply)) if reply else ReviewForm(request.user, review)
    place_consultations(asked, form.cards)
    card = next((each for each in form.cards if each.consultations), None)
    return render(request, "threads/consultation.html", {"asked": asked[0], "card": card, "form": form})
