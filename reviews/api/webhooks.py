from collections.abc import Callable, Mapping

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from reviews.api.limits import read_at_most
from reviews.errors import Refusal
from reviews.hosts.webhooks import MAX_BODY_BYTES
from reviews.intake.webhooks import receive, receive_for_connection


@csrf_exempt
@login_not_required
@require_POST
def webhook(request: HttpRequest, repository_id: int) -> JsonResponse:
    return _answer(request, receive, repository_id)


@csrf_exempt
@login_not_required
@require_POST
def connection_webhook(request: HttpRequest, connection_id: int) -> JsonResponse:
    return _answer(request, receive_for_connection, connection_id)


def _answer(request: HttpRequest, take: Callable[[int, Mapping[str, str], bytes], None], key: int) -> JsonResponse:
    try:
        take(key, request.headers, read_at_most(request, MAX_BODY_BYTES))
    except Refusal as refusal:
        return JsonResponse({"code": refusal.code, "detail": refusal.detail}, status=refusal.status)
    return JsonResponse({"received": True}, status=202)
