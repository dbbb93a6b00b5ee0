"""A pull request's page, the buttons on a finding, and asking the model."""

from urllib.parse import urlencode
from uuid import UUID

from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from reviews.approvals.access import get_approval
from reviews.approvals.choices import tidy
from reviews.errors import Conflict, NotFound, Refusal
from reviews.pulls.access import get_review
from reviews.pulls.contributors import names_of, why_barred, why_cannot_approve
from reviews.pulls.models import PullRequest
from reviews.replies import consultations
from reviews.teams.access import require_owner, visible_to
from reviews.threads import findings
from reviews.threads.models import Discussion
from reviews.web.deciding.form import DecidingForm
from reviews.web.deciding.places import read_place
from reviews.web.gate import shown_gate
from reviews.web.inbox.filters import inbox_query
from reviews.web.requests import PageRequest
from reviews.web.review.page import review_form
from reviews.web.threads.consultations import place_consultations
from reviews.web.threads.findings import cards_of, findings_on
from reviews.web.threads.reply import ReplyForm

FINDINGS_PER_PAGE = 50
REVIEWS_PER_PAGE = 20


@never_cache
@require_safe
def pull(request: PageRequest, repository_id: int, number: int) -> HttpResponse:
    visible = PullRequest.objects.filter(visible_to(request.user, "repository__team")).select_related("repository")
    found = visible.filter(repository=repository_id, number=number).first()
    if found is None:
        raise NotFound("There is no such pull request.")
    form = DecidingForm(request.user, found.repository.team_id, [])
    page = Paginator(findings_on(found), FINDINGS_PER_PAGE).get_page(request.GET.get("page"))
    reviews = found.reviews.select_related("approval").order_by("-created_at")
    context = {
        "pull": found,
        "repository": found.repository,
        "form": form,
        "page": page,
        "findings": cards_of(page),
        "reviews": Paginator(reviews, REVIEWS_PER_PAGE).get_page(request.GET.get("reviews")),
        "host_error": Discussion.objects.filter(pull=found).values_list("error", flat=True).first(),
        "may_settle": form.is_owner and not why_barred(found, request.user),
        "is_reviewed": any(each.is_at_head for each in reviews.filter(head_sha=found.head_sha)),
        "contributors": names_of(found),
        "may_ask": found.state == "open" and (form.is_owner or request.user.is_admin),
        "cannot_approve": why_cannot_approve(request.user, found) if form.is_owner else "",
        "gate": shown_gate(found),
        "back": request.path,
        "page_query": f"?{request.GET.urlencode()}" if request.GET else "",
        "inbox_query": inbox_query(request),
    }
    return render(request, "threads/pull.html", context)


def _back_to(request: PageRequest, path: str) -> HttpResponse:
    """Redirects to the page with the request's own query, and with the parts of the diff that the reader unfolded."""
    opened = urlencode({"opened": request.POST["opened"]}) if request.POST.get("opened") else ""
    query = "&".join(filter(None, [request.GET.urlencode(), opened]))
    return redirect(f"{path}?{query}" if query else path)


def _page_of(request: PageRequest, on: PullRequest) -> str:
    back = request.POST.get("back", "")
    is_ours = back.startswith("/") and back.isprintable() and url_has_allowed_host_and_scheme(back, None)
    return back if is_ours else on.get_absolute_url()


def _in_words(request: PageRequest, refusal: Refusal) -> HttpResponse:
    """The cause as plain text, which the page's script shows beside the form."""
    if not request.htmx:
        raise refusal
    return HttpResponse(refusal.detail, content_type="text/plain; charset=utf-8", status=refusal.status)


@require_POST
def settle(request: PageRequest, finding_id: int) -> HttpResponse:
    finding = findings.get_finding(request.user, finding_id)
    try:
        findings.settle_finding(actor=request.user, finding_id=finding_id, state=request.POST.get("state", ""))
    except Conflict:
        pass  # It is in that state already, as after a double click.
    except Refusal as refusal:
        return _in_words(request, refusal)
    return _back_to(request, _page_of(request, finding.pull))


@require_POST
def retry_answer(request: PageRequest, finding_id: int) -> HttpResponse:
    findings.retry_answer(actor=request.user, finding_id=finding_id)
    answer = findings.get_finding(request.user, finding_id).answers.exclude(approval=None).latest("created_at")
    return _back_to(request, reverse("web:approval", args=[answer.approval_id]))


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
                return _in_words(request, refusal)
            problem, status = refusal.detail, refusal.status
        else:
            return _back_to(request, asked.get_absolute_url())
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
    if asked[0].due_at:
        return HttpResponse(status=204)
    reply = asked[0].reply_approval_id
    form = ReplyForm(request.user, get_approval(request.user, reply)) if reply else review_form(request.user, review)
    place_consultations(asked, form.cards)
    card = next((each for each in form.cards if each.consultations), None)
    return render(request, "threads/consultation.html", {"asked": asked[0], "card": card, "form": form})
