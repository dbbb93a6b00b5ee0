from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from reviews.audit import checkpoints, copies, tree
from reviews.audit.checks import weaknesses
from reviews.audit.events import Event
from reviews.audit.models import Checkpoint
from reviews.oversight import schedule
from reviews.oversight.models import Run
from reviews.oversight.reconciling import KINDS
from reviews.web.audit.guard import for_readers


@require_http_methods(["GET", "HEAD", "POST"])
@for_readers
def verification(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        schedule.request(Run.Kind.VERIFY)
        return redirect("audit:verification")
    contradiction = checkpoints.contradiction()
    note = None if contradiction else checkpoints.covering(0)
    context = {
        "running": Run.objects.filter(kind=Run.Kind.VERIFY).first(),
        "result": schedule.latest(Event.VERIFIED),
        "contradiction": contradiction,
        "note": note,
        "key": note and checkpoints.key_for(note),
        "signed": Checkpoint.objects.order_by("-size").first(),
        "size": tree.size(),
        "copies": copies.status(),
        "weaknesses": weaknesses(),
    }
    return render(request, "audit/verification.html", context)


@require_http_methods(["GET", "HEAD", "POST"])
@for_readers
def reconciliation(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        schedule.request(Run.Kind.RECONCILE)
        return redirect("audit:reconciliation")
    result = schedule.latest(Event.RECONCILED)
    context = {
        "running": Run.objects.filter(kind=Run.Kind.RECONCILE).first(),
        "result": result,
        "differences": [one | {"label": KINDS[one["kind"]]} for one in result.facts["differences"]] if result else [],
    }
    return render(request, "audit/reconciliation.html", context)
