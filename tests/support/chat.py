"""Stands in for Slack and Teams on loopback. apprise runs as it is; only the address that it dials is replaced."""

import pytest
from requests.adapters import HTTPAdapter

from tests.support.wire import Response, WireServer

SLACK_HOOK = "https://hooks.slack.com/services/T000/B000/slackSecret123"
TEAMS_HOOK = (
    "https://default0.aa.environment.api.powerplatform.com:443/powerautomate/automations/direct/workflows/abc123"
    "/triggers/manual/paths/invoke?api-version=1&sp=%2Ftriggers%2Fmanual%2Frun&sv=1.0&sig=teams_Secret-123"
)


class ChatService(WireServer):
    status = 200

    @property
    def posts(self):
        """The address that each request was meant for, and its JSON."""
        return [(request.headers["x-meant-for"], request.json) for request in self.requests]

    def respond(self, request):
        return Response(self.status, b"ok", {"Location": f"{self.url}/elsewhere"})


@pytest.fixture
def chat_service(monkeypatch):
    with ChatService() as service:
        send = HTTPAdapter.send

        def send_to_loopback(adapter, request, **options):
            request.headers["X-Meant-For"], request.url = request.url, f"{service.url}/"
            return send(adapter, request, **options | {"proxies": {}})

        monkeypatch.setattr(HTTPAdapter, "send", send_to_loopback)
        yield service
