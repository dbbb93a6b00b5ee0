import json

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404
from django.views.decorators.http import require_GET

from reviews.audit import checkpoints, witnesses
from reviews.audit.events import Event
from reviews.audit.models import Entry
from reviews.oversight import exports
from reviews.oversight.filters import Filters
from reviews.oversight.passkeys import current_pins
from reviews.oversight.reading import read
from reviews.web.audit.shared import for_readers


def _file(name: str, content: object, kind: str = "text/plain; charset=utf-8") -> HttpResponse:
    return HttpResponse(str(content), kind, headers={"Content-Disposition": f'attachment; filename="{name}"'})


@require_GET
@for_readers
def export(request: HttpRequest, form: str) -> HttpResponseBase:
    return exports.download(Filters(request.GET), form)


@require_GET
@for_readers
def manifest(request: HttpRequest, seq: int) -> HttpResponse:
    (reading,) = read([get_object_or_404(Entry, seq=seq, type=Event.EXPORTED)])
    return _file(f"manifest-{seq}.json", json.dumps(exports.manifest_of(reading), indent=2), "application/json")


@require_GET
@for_readers
def receipt(request: HttpRequest, seq: int) -> HttpResponse:
    return _file(f"entry-{seq}.tlog-proof", witnesses.receipt(seq))


@require_GET
@for_readers
def checkpoint(request: HttpRequest) -> HttpResponse:
    return _file("checkpoint.txt", witnesses.cosigned(checkpoints.sign()))


@require_GET
@for_readers
def key(request: HttpRequest) -> HttpResponse:
    return _file("key.txt", f"{checkpoints.key_for(checkpoints.covering(0))}\n")


@require_GET
@for_readers
def pins(request: HttpRequest) -> HttpResponse:
    return _file("passkeys.txt", current_pins())
