"""The pages that show and start a verification of the log, and a reconciliation with the hosts."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from reviews.audit import alarms, checkpoints, copies, tree, witnesses
from reviews.audit.events import Event
from reviews.audit.models import Checkpoint, Entry
from reviews.audit.privileges import weaknesses
from reviews.errors import Conflict, Invalid
from reviews.oversight import models, schedule
from reviews.oversight.filters import position
from reviews.oversight.models import Run
from reviews.oversight.reconciling import KINDS
from reviews.web.audit.shared import for_readers


@require_http_methods(["GET", "HEAD", "POST"])
@for_readers
def verification(request: HttpRequest) -> HttpResponse:
    refused, status = None, 200
    if "alarm" in request.POST:
        seq, reason = position(request.POST, "alarm") or 0, request.POST.get("reason", "")
        try:
            alarms.answer(seq, reason)
        except (Invalid, Conflict) as error:
            is_open = isinstance(error, Invalid)
            refused, status = {"seq": seq, "reason": reason, "detail": error.detail, "is_open": is_open}, error.status
        else:
            messages.success(request, "Your answer is on record.")
            return redirect("audit:verification")
    elif request.method == "POST":
        schedule.request(Run.Kind.VERIFY)
        return redirect("audit:verification")
    result = models.latest(Event.VERIFIED)
    last_full = alarms.facts_of(result).get("last_full") if result else None
    contradiction = checkpoints.contradiction()
    note = None if contradiction else checkpoints.covering(0)
    context = {
        "running": Run.objects.filter(kind=Run.Kind.VERIFY).first(),
        "result": result,
        "last_full": None if last_full is None else Entry.objects.filter(seq=last_full).first(),
        "answering": True,
        "refused": refused,
        "longest_answer": alarms.LONGEST_ANSWER,
        "witnesses": witnesses.states().items(),
        "contradiction": contradiction,
        "note": note,
        "key": note and checkpoints.key_for(note),
        "signed": Checkpoint.objects.order_by("-size").first(),
        "size": tree.size(),
        "copies": copies.status(),
        "weaknesses": weaknesses(),
    }
    return render(request, "audit/verification.html", context, status=status)


@require_http_methods(["GET", "HEAD", "POST"])
@for_readers
def reconciliation(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        schedule.request(Run.Kind.RECONCILE)
        return redirect("audit:reconciliation")
    result = models.latest(Event.RECONCILED)
    context = {
        "running": Run.objects.filter(kind=Run.Kind.RECONCILE).first(),
        "result": result,
        "differences": [one | {"label": KINDS[one["kind"]]} for one in result.facts["differences"]] if result else [],
    }
    return render(request, "audit/reconciliation.html", context)
