import hmac
import io
import json
import uuid

import pytest
from django.core.management import call_command

from reviews.connections.discovery import discover
from reviews.repositories.models import Connection, Repository
from tests.support.fake_github import FakeGitHub
from tests.support.fake_gitlab import FakeGitLab
from tests.support.gitea import shared_gitea
from tests.support.pipeline import WEBHOOK_SECRET


class Organisation:
    """An organisation on a host, with the commands and deliveries that a test sends the portal about it."""

    def __init__(self, kind, forge, monkeypatch):
        self.kind, self.forge, self._monkeypatch = kind, forge, monkeypatch
        self.name = forge.create_organisation()
        self.url = f"{forge.url}/{self.name}"
        self.token = forge.issue_token()

    def repo(self, name):
        return self.forge.create_repo(name=f"{self.name}/{name}")

    def run(self, *arguments, token="", secret=""):
        self._monkeypatch.setenv("HOST_TOKEN", token)
        self._monkeypatch.setenv("WEBHOOK_SECRET", secret)
        call_command("connection", *arguments, stdout=(said := io.StringIO()))
        return said.getvalue()

    def connect(self, *flags, team="web", token=None):
        flags = ("--team", team, "--host", self.kind, *flags)
        return self.run("add", self.url, *flags, token=token or self.token, secret=WEBHOOK_SECRET)

    def look(self):
        discover(Connection.objects.get().pk)
        assert not Connection.objects.get().discovery_error

    def row(self, name):
        return Repository.objects.get(name=f"{self.name}/{name}")

    def teams(self):
        """The team of each active repository."""
        active = Repository.objects.filter(is_active=True)
        return {each.name.removeprefix(f"{self.name}/"): each.team.name for each in active}

    def deliver(self, client, event, payload, secret=WEBHOOK_SECRET):
        body = json.dumps(payload).encode()
        headers = {f"X-{self.kind}-Event": event, f"X-{self.kind}-Delivery": str(uuid.uuid4())}
        signature = hmac.digest(secret.encode(), body, "sha256").hex()
        headers |= {"X-Gitlab-Token": secret} if self.kind == "gitlab" else {"X-Hub-Signature-256": signature}
        address = f"/webhooks/connections/{Connection.objects.get().pk}/"
        return client.post(address, body, content_type="application/json", headers=headers).status_code

    def announce(self, client, host_id, name, number, **options):
        if self.kind == "gitlab":
            payload = {"project": {"id": host_id, "path_with_namespace": name}, "object_attributes": {"iid": number}}
            return self.deliver(client, "Merge Request Hook", payload, **options)
        payload = {"repository": {"id": host_id, "full_name": name}, "pull_request": {"number": number}}
        return self.deliver(client, "pull_request", payload, **options)


@pytest.fixture(params=["github", "gitlab", pytest.param("gitea", marks=pytest.mark.slow)])
def org(request, db, monkeypatch):
    if request.param == "gitea":
        yield Organisation("gitea", shared_gitea(), monkeypatch)
        return
    with FakeGitLab() if request.param == "gitlab" else FakeGitHub(strict=request.param == "strict") as forge:
        yield Organisation("gitlab" if request.param == "gitlab" else "github", forge, monkeypatch)


def on(*kinds):
    return pytest.mark.parametrize("org", kinds, indirect=True)
