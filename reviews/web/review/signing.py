"""Views for finishing a review: previews, signing one that has no draft, the override, and lapsed findings."""

from collections.abc import Callable
from dataclasses import asdict
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse, JsonResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST, require_safe

from agent.diff.model import Anchor
from agent.findings.markdown import code_block
from reviews.errors import Invalid, Refusal
from reviews.gate.overrides import override_gate
from reviews.hosts.connect import dialect
from reviews.pulls.access import get_review
from reviews.pulls.models import Review
from reviews.reviewing.comments import Placer, anchor_in
from reviews.reviewing.signing import dismiss_lapsed, reopen_lapsed, require_open, sign_review
from reviews.teams.access import require_owner
from reviews.text import clean
from reviews.web.deciding.onwards import go_on, go_to, next_page
from reviews.web.deciding.places import place_text, read_place
from reviews.web.markdown import render_markdown
from reviews.web.passkeys import ceremony_for
from reviews.web.requests import PageRequest
from reviews.web.review.files import commented_lines
from reviews.web.review.form import ReviewForm
from reviews.web.review.page import review_page
from reviews.web.review.preview import preview_of


def _refused(request: PageRequest, review_id: UUID, refusal: Refusal) -> HttpResponse:
    """Draws the review's page again, with the reason and all that was typed."""
    review = get_review(request.user, review_id)
    form = ReviewForm(request.user, review, request.POST)
    form.refuse(refusal)
    return review_page(request, review, form, status=refusal.status)


@require_POST
def sign(request: PageRequest, review_id: UUID) -> HttpResponse:
    review = get_review(request.user, review_id)
    require_owner(request.user, review.repository.team, "sign a review")
    form = ReviewForm(request.user, review, request.POST)
    if request.POST.get("then") == "preview":
        return review_page(request, review, form)
    try:
        require_open(review.pull)
        verdict, comments = form.verdict(), form.comments()
    except Refusal as error:
        form.problem = error.detail
        return review_page(request, review, form, status=error.status)
    following = next_page(request, review.get_absolute_url())
    try:
        signed = sign_review(
            actor=request.user,
            review_id=review_id,
            verdict=verdict,
            comments=comments,
            seen=request.POST.get("standing"),
            ceremony=ceremony_for(request),
        )
    except Refusal as refusal:
        return _refused(request, review_id, refusal)
    return go_on(request, signed.get_absolute_url(), review.pull.title, following, signed.pk)


@require_POST
def preview_post(request: PageRequest, review_id: UUID) -> HttpResponse:
    review = get_review(request.user, review_id)
    require_owner(request.user, review.repository.team, "sign a review")
    form = ReviewForm(request.user, review, request.POST)
    return render(request, "review/post_preview.html", {"post": preview_of(form), "repository": review.repository})


@require_POST
def preview_comment(request: PageRequest, review_id: UUID) -> HttpResponse:
    """Renders the one comment of the lead's own that the request holds, or says why it cannot be posted."""
    review = get_review(request.user, review_id)
    require_owner(request.user, review.repository.team, "comment")
    form = ReviewForm(request.user, review, request.POST)
    try:
        comments = form.comments()
    except Invalid as error:
        return render(request, "deciding/preview.html", {"error": error.detail})
    html = ""
    if comments:
        html = render_markdown(comments[0].body, commented_lines(review, asdict(comments[0].place)))
    return render(request, "deciding/preview.html", {"html": html})


@require_safe
def suggestion(request: PageRequest, review_id: UUID) -> HttpResponse:
    """Returns the lines at `place` as a block to edit, in the form that the review's host can apply."""
    review = get_review(request.user, review_id)
    try:
        place, lines = Placer(review).checked(read_place(request.GET.get("place", "")))
        if not Anchor.read(asdict(place)):
            raise Invalid("A suggestion replaces lines. Pick them first.")
    except Invalid as error:
        return HttpResponse(error.detail, content_type="text/plain; charset=utf-8", status=error.status)
    block = _suggestion_block(review, [line.text.removesuffix("\r") for line in lines], is_new=place.side == "new")
    return HttpResponse(block, content_type="text/plain; charset=utf-8")


@require_safe
def place_now(request: PageRequest, review_id: UUID) -> HttpResponse:
    """Returns where a `place` in the diff of the review `from` is in this one's, or nothing if its code is gone.

    With `check`, it returns why that place in this review's diff can take no comment, or nothing if it can.
    """
    review = get_review(request.user, review_id)
    if "check" in request.GET:
        try:
            Placer(review).checked(read_place(clean(request.GET["check"])))
        except Invalid as error:
            return JsonResponse({"problem": error.detail})
        return JsonResponse({"problem": ""})
    try:
        earlier = get_review(request.user, UUID(request.GET.get("from") or str(review_id)))
    except ValueError:
        raise Invalid("`from` is the id of a review.") from None
    try:
        anchor = Anchor.read(asdict(read_place(request.GET.get("place", ""))))
    except Invalid:  # It was left half typed.
        anchor = None
    return JsonResponse({"place": place_text(anchor and anchor_in(review, earlier, anchor))})


def _suggestion_block(review: Review, code: list[str], *, is_new: bool) -> str:
    host = dialect(review.repository.location.kind)
    if is_new and host.suggestions == "gitlab":
        language = f"suggestion:-{len(code) - 1}+0"
    elif is_new and host.suggestions == "github":
        language = "suggestion"
    else:
        language, code = "diff", [f"{sign}{line}" for sign in "-+" for line in code]
    return code_block(code, language, quick_actions=False)


def _act(request: PageRequest, review_id: UUID, action: Callable[[], Review], done: str) -> HttpResponse:
    require_owner(request.user, get_review(request.user, review_id).repository.team, "do this")
    try:
        review = action()
    except Refusal as refusal:
        return _refused(request, review_id, refusal)
    messages.success(request, done)
    return go_to(request, review.get_absolute_url())


@require_POST
def override(request: PageRequest, review_id: UUID) -> HttpResponse:
    def let_through() -> Review:
        reason = request.POST.get("message-override", "")
        override_gate(actor=request.user, review_id=review_id, reason=reason, ceremony=ceremony_for(request))
        return get_review(request.user, review_id)

    return _act(request, review_id, let_through, "It is let through, and your reason is on record.")


@require_POST
def reopen(request: PageRequest, review_id: UUID) -> HttpResponse:
    done = "The findings are proposed again. What you sign here is posted."
    return _act(request, review_id, lambda: reopen_lapsed(actor=request.user, review_id=review_id), done)


@require_POST
def dismiss(request: PageRequest, review_id: UUID) -> HttpResponse:
    reason, done = request.POST.get("message-dismiss", ""), "The findings are dismissed, and your reason is on record."
    return _act(
        request, review_id, lambda: dismiss_lapsed(actor=request.user, review_id=review_id, reason=reason), done
    )
