"""Findings that were held back, each with the code that it is about, and bringing one back."""

from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.utils.safestring import SafeString
from django.views.decorators.http import require_POST, require_safe
from django.views.decorators.vary import vary_on_headers
from django_htmx.http import HttpResponseClientRedirect

from agent.contract import Finding
from agent.diff.model import Anchor
from reviews.errors import Refusal
from reviews.pulls.access import get_review
from reviews.pulls.drafts import from_json
from reviews.pulls.models import DiffFile, HeldFinding, Review, files_called
from reviews.reviewing import additions
from reviews.teams.access import role_in
from reviews.teams.models import OWNER_ROLES
from reviews.web.diffs.patch import Patch
from reviews.web.diffs.rows import Code, excerpt, lines_under
from reviews.web.markdown import render_markdown
from reviews.web.requests import PageRequest, whole_number
from reviews.web.review.evidence import Evidence
from reviews.web.review.form import ReviewForm
from reviews.web.review.page import render_part, review_page

HELD_PER_PAGE = 25


@dataclass(frozen=True)
class HeldCard:
    row: HeldFinding
    finding: Finding
    anchor: Anchor | None
    file: DiffFile | None
    rows: list[Code]
    html: SafeString

    @property
    def evidence(self) -> Evidence:
        return Evidence(self.finding)


def held_cards(review: Review, rows: Sequence[HeldFinding]) -> list[HeldCard]:
    findings = [(row, finding) for row in rows for finding in from_json(row.content)]
    paths = list({finding.path for _, finding in findings if finding.path})
    files = {file.path: file for file in files_called(review.pk, paths)}
    patches = {path: Patch(file.patch) for path, file in files.items()}
    cards = []
    for row, finding in findings:
        anchor, file = Anchor.read(vars(finding)), files.get(finding.path or "")
        code, replaced = [], []
        if anchor and file:
            code, replaced = excerpt(file, patches[file.path], anchor), lines_under(patches[file.path], anchor)
        cards.append(HeldCard(row, finding, anchor, file, code, render_markdown(finding.body, replaced)))
    return cards


@require_safe
@vary_on_headers("HX-Request")
def held_back(request: PageRequest, review_id: UUID) -> HttpResponse:
    found = get_review(request.user, review_id)
    waiting = found.held_back.filter(restored_to=None, pk__gte=whole_number(request.GET, "from"))
    rows = list(waiting.select_related("content")[: HELD_PER_PAGE + 1])
    return render_part(
        request,
        "held_back",
        found,
        held=held_cards(found, rows[:HELD_PER_PAGE]),
        more=rows[HELD_PER_PAGE:],
        may_restore=found.is_at_head and role_in(request.user, found.repository.team_id) in OWNER_ROLES,
    )


@require_POST
def restore(request: PageRequest, review_id: UUID, held_id: int) -> HttpResponse:
    """Brings a finding back. A page that is open is drawn again in place, unless a follow-up takes the finding."""
    try:
        waits_in = additions.restore_finding(actor=request.user, review_id=review_id, held_id=held_id)
    except Refusal as refusal:
        if not request.htmx:
            raise
        found = get_review(request.user, review_id)
        form = ReviewForm(request.user, found)
        form.problem = refusal.detail
        return review_page(request, found, form, status=refusal.status)
    if request.htmx and waits_in.pk == review_id:
        found = get_review(request.user, review_id)
        return review_page(request, found, ReviewForm(request.user, found))
    messages.success(request, "The finding is back, and needs a decision like any other.")
    return HttpResponseClientRedirect(waits_in.get_absolute_url()) if request.htmx else redirect(waits_in)
