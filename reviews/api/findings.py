from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from reviews.api.authentication import person
from reviews.api.errors import errors
from reviews.api.reviews import FindingSerializer
from reviews.api.scopes import for_deciding
from reviews.api.shapes import TextField, valid_body
from reviews.threads.findings import get_finding, settle_finding


class SettlingSerializer(serializers.Serializer):
    state = TextField(default="", help_text="Required: fixed, dropped or open.")
    reason = TextField(default="", allow_blank=True)
    lesson = TextField(default="", allow_blank=True, help_text="With dropped: advice for the model's later reviews.")


class Settle(APIView):
    @extend_schema(request=SettlingSerializer, responses={200: FindingSerializer, **errors(409, 413)})
    @for_deciding
    def post(self, request: Request, finding_id: int) -> Response:
        """Confirm a posted finding as fixed, drop it, or say that it is still open."""
        get_finding(person(request), finding_id)
        finding = settle_finding(
            actor=person(request), finding_id=finding_id, **valid_body(SettlingSerializer, request)
        )
        return Response(FindingSerializer(finding).data)
