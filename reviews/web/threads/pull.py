"""A pull request's page, with its gate and the buttons on its findings."""

from dataclasses import dataclass

from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from reviews.errors import Conflict, NotFound, Refusal
from reviews.gate.models import Gate
from reviews.gate.state import GateState, gate_of, notes_on
from reviews.pulls.contributors import is_opener, names_of, why_barred, why_cannot_approve
from reviews.pulls.models import PullRequest
from reviews.teams.access import visible_to
from reviews.threads import findings
from reviews.threads.models import Discussion
from reviews.web.deciding.form import DecidingForm
from reviews.web.deciding.onwards import back_to, refusal_as_text
from reviews.web.inbox.filters import inbox_query
from reviews.web.requests import PageRequest
from reviews.web.threads.findings import cards_of, findings_on

FINDINGS_PER_PAGE = 50
REVIEWS_PER_PAGE = 20


@dataclass(frozen=True)
class ShownGate:
    state: GateState
    notes: list[str]
    error: str  # Why the host has not been told.


def shown_gate(pull: PullRequest) -> ShownGate | None:
    if not pull.repository.is_gated or pull.state != "open":
        return None
    state, error = gate_of(pull), Gate.objects.filter(pull=pull).values_list("error", flat=True).first()
    return ShownGate(state, notes_on(state), error or "")


@never_cache
@require_safe
def pull(request: PageRequest, repository_id: int, number: int) -> HttpResponse:
    visible = PullRequest.objects.filter(visible_to(request.user, "repository__team")).select_related("repository")
    found = visible.filter(repository=repository_id, number=number, landed_as="").first()
    if found is None:
        raise NotFound("There is no such pull request.")
    form = DecidingForm(request.user, found.repository.team_id, [])
    page = Paginator(findings_on(found), FINDINGS_PER_PAGE).get_page(request.GET.get("page"))
    reviews = found.reviews.select_related("approval").order_by("-created_at")
    is_own_draft = found.is_draft and is_opener(found, request.user)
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
        "may_ask": found.state == "open" and (form.is_owner or request.user.is_admin or is_own_draft),
        "cannot_approve": why_cannot_approve(request.user, found) if form.is_owner else "",
        "gate": shown_gate(found),
        "back": request.path,
        "page_query": f"?{request.GET.urlencode()}" if request.GET else "",
        "inbox_query": inbox_query(request),
    }
    return render(request, "threads/pull.html", context)


def _page_of(request: PageRequest, on: PullRequest) -> str:
    back = request.POST.get("back", "")
    is_ours = back.startswith("/") and back.isprintable() and url_has_allowed_host_and_scheme(back, None)
    return back if is_ours else on.get_absolute_url()


@require_POST
def settle(request: PageRequest, finding_id: int) -> HttpResponse:
    finding = findings.get_finding(request.user, finding_id)
    try:
        findings.settle_finding(actor=request.user, finding_id=finding_id, state=request.POST.get("state", ""))
    except Conflict:
        pass  # It is in that state already, as after a double click.
    except Refusal as refusal:
        return refusal_as_text(request, refusal)
    return back_to(request, _page_of(request, finding.pull))


@require_POST
def retry_answer(request: PageRequest, finding_id: int) -> HttpResponse:
    findings.retry_answer(actor=request.user, finding_id=finding_id)
    answer = findings.get_finding(request.user, finding_id).answers.exclude(approval=None).latest("created_at")
    return back_to(request, reverse("web:approval", args=[answer.approval_id]))
