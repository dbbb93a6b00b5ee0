"""A release: one of the auditor's pages, and the same for the repository's own team."""

from typing import Any
from urllib.parse import urlencode

from django.contrib.auth.decorators import login_required
from django.core.paginator import Paginator
from django.http import FileResponse, HttpRequest, HttpResponseBase
from django.shortcuts import render
from django.views.decorators.http import require_safe

from reviews.audit.events import Event
from reviews.oversight.completeness import Completeness
from reviews.oversight.models import latest
from reviews.oversight.record_csv import release_download
from reviews.oversight.release_rows import commit_rows
from reviews.pulls.models import Merge
from reviews.releases.attesting import zipped_release
from reviews.releases.ranges import Release
from reviews.repositories.models import Repository
from reviews.web.audit.release_form import ReleaseForm
from reviews.web.audit.shared import suggestions
from reviews.web.requests import PageRequest, repository_for

PAGE_SIZE = 100
MOST_PRINTED = 2000


def for_auditor(request: HttpRequest, *, as_csv: bool = False) -> HttpResponseBase:
    """The caller has checked who asks."""
    context = {
        "frame": "audit/base.html",
        "in_log": True,
        "suggested": {"repository": suggestions(Repository)},
        "verified": latest(Event.VERIFIED),
    }
    return _answer(request, ReleaseForm(request.GET), context, as_csv=as_csv)


@require_safe
@login_required
def for_team(request: PageRequest, repository_id: int) -> HttpResponseBase:
    form = ReleaseForm(request.GET, repository_for(request, repository_id))
    as_csv = request.method == "GET" and request.GET.get("format") == "csv"
    return _answer(request, form, {"frame": "audit/team_frame.html"}, as_csv=as_csv)


def _answer(request: HttpRequest, form: ReleaseForm, context: dict[str, Any], *, as_csv: bool) -> HttpResponseBase:
    release = form.release()
    if release and as_csv and context.get("in_log") and request.GET.get("format") == "zip":
        name = f"release-{release.end[:12]}.zip"  # Only for auditors: its receipts say from where people decided.
        return FileResponse(
            zipped_release(release), as_attachment=True, filename=name, headers={"Cache-Control": "no-store"}
        )
    if release and as_csv:
        return release_download(release)
    asked = {name: form.data[name] for name in form.fields if form.data.get(name)}
    context |= {"form": form, "repository": form.repository, "query": urlencode({"view": "release", **asked})}
    if release:
        context |= _shown(request, release)
    elif form.repository:
        context["record"] = Completeness.of(Repository.objects.filter(pk=form.repository.pk))
    return render(request, "audit/release.html", context, status=form.status if form.errors else 200)


def _shown(request: HttpRequest, release: Release) -> dict[str, Any]:
    size = MOST_PRINTED if request.GET.get("all") else PAGE_SIZE
    page = Paginator(release.exceptions_first, size).get_page(request.GET.get("page"))
    rows = release.rows
    return {
        "release": release,
        "page": page,
        "rows": commit_rows(release.repository, list(page)),
        "most": MOST_PRINTED,
        "signed": sum(row.outcome == Merge.Outcome.SIGNED for row in rows),
        "met_otherwise": sum(not row.is_exception and row.outcome != Merge.Outcome.SIGNED for row in rows),
        "closed": sum(row.is_resolved for row in rows),
        "still_open": sum(bool(row.landing and row.landing.is_open) for row in rows),
        "unknown": sum(row.landing is None for row in rows),
        "record": Completeness([release.coverage]),
    }
