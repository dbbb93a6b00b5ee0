"""An approval's address. It shows the review, reply or outside agent's request, and takes the decision on it."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from agent.diff.model import Anchor
from reviews.approvals import assigning, deciding
from reviews.approvals.access import get_approval
from reviews.approvals.choices import edited_args, tidy
from reviews.approvals.models import Approval, Decision
from reviews.approvals.state import proposal_states
from reviews.errors import Invalid, NotFound, Refusal
from reviews.pulls.access import get_review
from reviews.pulls.models import Review
from reviews.pulls.rounds import Round
from reviews.repositories.lessons import add_lesson
from reviews.reviewing.comments import Placer
from reviews.reviewing.signing import decide_review
from reviews.teams.access import roles_read_once
from reviews.teams.models import User
from reviews.web.deciding.form import DecidingForm, version_of
from reviews.web.deciding.onwards import go_on, next_page
from reviews.web.deciding.places import place_text, read_place
from reviews.web.inbox.filters import inbox_query
from reviews.web.inbox.rows import approval_row
from reviews.web.markdown import render_markdown
from reviews.web.passkeys import ceremony_for
from reviews.web.requests import PageRequest
from reviews.web.review.files import commented_lines
from reviews.web.review.form import ReviewForm
from reviews.web.review.page import review_page
from reviews.web.threads.reply import ReplyForm, concede_if_asked, reply_page, reply_version

Show = Callable[..., HttpResponse]


def _review_of(user: User, approval: Approval) -> Review | None:
    return get_review(user, approval.thread) if approval.is_review else None


def _open(request: PageRequest, approval: Approval, posted: QueryDict | None = None) -> tuple[DecidingForm, Show]:
    """The approval's form, and a function that answers with the page around it."""
    if review := _review_of(request.user, approval):
        form = ReviewForm(request.user, review, posted)
        return form, partial(review_page, request, review, form)
    if approval.is_reply:
        reply = ReplyForm(request.user, approval, posted)
        return reply, partial(reply_page, request, reply)
    outside = outside_form(request.user, approval, posted)
    return outside, partial(outside_page, request, approval, outside)


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def approval(request: PageRequest, approval_id: UUID) -> HttpResponse:
    if request.method == "POST":
        return _submit(request, approval_id)
    with roles_read_once(request.user):
        _, show = _open(request, get_approval(request.user, approval_id))
        return show()


def _submit(request: PageRequest, approval_id: UUID) -> HttpResponse:
    try:
        found = get_approval(request.user, approval_id)
    except NotFound as missing:
        deciding.refuse_malformed(request.user, approval_id, missing.detail)
    with roles_read_once(request.user):
        form, show = _open(request, found, request.POST)
    if request.POST.get("then") == "preview":
        return show()
    url = approval_row(found).url
    following = next_page(request, url)
    try:
        _decide(request, found, form)
    except Refusal as refusal:
        if not (refusal.status == 400 and form.has_field_errors):
            form, show = _open(request, get_approval(request.user, approval_id), request.POST)
        form.refuse(refusal)
        return show(status=refusal.status)

    if isinstance(form, ReplyForm):
        concede_if_asked(request, form)
    _keep_lessons(request, found, form)
    return go_on(request, url, found.title, following, found.thread if found.is_review else None)


def _decide(request: PageRequest, approval: Approval, form: DecidingForm) -> None:
    digest = request.POST.get("digest", "")
    choices, comments, verdict = [], [], None
    # A form that is out of date is refused for that, whatever is in it.
    if approval.is_pending and digest == approval.digest:
        try:
            choices = form.choices()
            if isinstance(form, ReviewForm) and form.may_add and not form.adds_nothing_to(choices):
                comments, verdict = form.comments(), form.verdict()
        except Invalid as error:
            deciding.refuse_malformed(request.user, approval.pk, error.detail)
    decide_review(
        actor=request.user,
        approval_id=approval.pk,
        digest=digest,
        choices=choices,
        comments=comments,
        verdict=verdict,
        ceremony=ceremony_for(request),
    )


def _keep_lessons(request: PageRequest, approval: Approval, form: DecidingForm) -> None:
    lessons = [card.message for card in form.mine if card.is_lesson]
    if lessons and (review := _review_of(request.user, approval)):
        for text in lessons:
            try:
                add_lesson(actor=request.user, repository=review.repository, text=text)
            except Refusal as refusal:
                messages.warning(request, f"The lesson was not kept. {refusal.detail}")


@require_safe
def live(request: PageRequest, approval_id: UUID) -> HttpResponse:
    """Returns a reply's or an outside agent's page, or 204 if it has not changed since the browser drew it."""
    found = get_approval(request.user, approval_id)
    decisions = Decision.objects.filter(proposal__approval=found).count()
    version = reply_version(found, decisions) if found.is_reply else version_of(found, decisions, found.reports.count())
    if request.GET.get("seen") == version:
        return HttpResponse(status=204)
    _, show = _open(request, found)
    return show()


@require_POST
def preview(request: PageRequest, approval_id: UUID, proposal_id: UUID) -> HttpResponse:
    found = get_approval(request.user, approval_id)
    proposal = found.proposals.filter(pk=proposal_id).exclude(text_arg="").select_related("draft").first()
    review = get_review(request.user, found.thread) if found.is_review or found.is_reply else None
    if proposal is None or review is None:
        raise NotFound("There is no such comment.")
    text = tidy(request.POST.get(f"body-{proposal_id}", ""))
    anchor, place = proposal.anchor, request.POST.get(f"place-{proposal_id}")
    try:
        edited_args({proposal.text_arg: text}, proposal)
        if place not in (None, place_text(anchor)):
            anchor = Anchor.read(asdict(Placer(review).checked(read_place(tidy(place or "")))[0]))
    except Invalid as error:
        return render(request, "deciding/preview.html", {"error": error.detail})
    html = render_markdown(text, commented_lines(review, anchor))
    return render(request, "deciding/preview.html", {"html": html})


@require_POST
def reassign(request: PageRequest, approval_id: UUID) -> HttpResponse:
    assignee = tidy(request.POST.get("assignee", ""))
    found = assigning.reassign(actor=request.user, approval_id=approval_id, assignee=assignee)
    messages.success(request, f"Assigned to {found.assignee}." if found.assignee else "Any owner can decide this now.")
    return redirect(approval_row(found).url)


def outside_form(user: User, approval: Approval, posted: QueryDict | None = None) -> DecidingForm:
    return DecidingForm(user, approval.team_id, [Round(approval, proposal_states(approval))], posted)


def outside_page(request: PageRequest, approval: Approval, form: DecidingForm, status: int = 200) -> HttpResponse:
    reports = list(approval.reports.select_related("message", "proposal"))
    context = {
        "approval": approval,
        "form": form,
        "reports": reports,
        "version": version_of(approval, form.decision_count, len(reports)),
        "unsent": form.unsent,
        "inbox_query": inbox_query(request),
    }
    return render(request, "deciding/outside.html", context, status=status)
