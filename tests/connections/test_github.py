"""Connecting a GitHub organisation: making an App for it, and tokens that cover only some of it."""

import html
import json
import re

import httpx
import pytest

from reviews.errors import Invalid
from reviews.hosts.github import manifest, organisation
from reviews.hosts.protocol import Location, OutgoingReview, Verdict
from reviews.repositories.models import Connection
from reviews.sealing import unseal
from reviews.web.admin.base import page_of
from tests.connections.conftest import on
from tests.hosts.samples import publish
from tests.support.pipeline import logged
from tests.web.forms import Form

pytestmark = pytest.mark.slow

PERMISSIONS = {"pull_requests": "write", "contents": "read", "statuses": "write"}


@pytest.fixture
def offer(org, client, admin, team):
    def page():
        client.force_login(admin)
        form = Form.at(client, "/admin/pulls/connection/add/")
        return client.get(form.send(url=org.url, kind="github", team=team.pk, make_app="on")["Location"])

    return page


def send_to_github(client, page, contents):
    """Chooses the permission, and returns the address that GitHub sends the browser back to."""
    form = Form(client, page, having="manifest")
    chosen = {json.loads(each)["default_permissions"]["contents"]: each for each in form.values["manifest"]}[contents]
    return httpx.post(form.action, data={"manifest": chosen}, trust_env=False).headers["Location"]


@on(pytest.param("strict", marks=pytest.mark.slow), "github")
def test_a_github_app_is_made_from_a_manifest_and_installed(org, client, offer, settings):
    settings.PORTAL_URL = "https://reviews.example.com"
    org.repo("shop"), org.repo("api")
    page = offer()
    assert "form-action" not in page["Content-Security-Policy"] and "cannot reach" not in page.text
    back = send_to_github(client, page, "read")
    assert org.forge.manifest["hook_attributes"]["url"] == Connection.objects.get().webhook_url

    assert "not asked for" in client.get(re.sub("state=.*", "state=%C3%A9", back), follow=True).text
    install = client.get(back)["Location"]
    connection = Connection.objects.get()
    assert "PRIVATE KEY" in unseal(connection.sealed_token) and logged("connection.changed")
    assert install in html.unescape(client.get(page_of(connection)).text)
    assert "not asked for" in client.get(back, follow=True).text

    client.get(httpx.get(install, trust_env=False).headers["Location"])
    org.look()
    assert [(org.row(name).gate, org.row(name).account) for name in org.teams()] == 2 * [
        ("sign-off", "review-app[bot]#13")
    ]
    assert sum(request.path.endswith("/access_tokens") for request in org.forge.requests) <= 3
    assert org.deliver(client, "ping", {}, org.forge.app_webhook_secret) == 202


@on("github")
@pytest.mark.parametrize(("contents", "counted"), [("read", None), ("write", "approve")])
def test_a_portal_on_localhost_makes_an_app_whose_approval_counts_if_it_may_write(
    org, client, offer, settings, contents, counted
):
    settings.PORTAL_URL = "http://localhost:8000"
    repo, page = org.repo("shop"), offer()
    assert "gets no webhook" in page.text and "does not count towards" in page.text
    install = client.get(send_to_github(client, page, contents))["Location"]
    client.get(httpx.get(install, trust_env=False).headers["Location"])
    org.look()
    assert not Connection.objects.get().sealed_webhook_secret

    host = org.row("shop").host()
    pull = host.fetch_pull(repo.open_pull({"a.txt": "one\n"}))
    publish(host, pull, OutgoingReview("cs-1", "Signed.", [], Verdict.APPROVE))

    assert repo.verdict(pull.ref) == counted
    assert org.forge.manifest["default_permissions"]["checks"] == "write"


@pytest.mark.parametrize(
    ("host", "from_github_com", "from_a_server"),
    [
        *((host, False, False) for host in ("localhost:8000", "LOCALHOST.", "a.localhost", "127.0.0.1", "[::1]:80")),
        *((host, False, True) for host in ("10.1.2.3", "100.64.0.1", "[fd00::1]", "reviews", "reviews.corp.internal")),
        ("reviews.example.com", True, True),
        ("localhost.example.com:8443", True, True),
    ],
)
def test_the_manifest_has_a_hook_only_where_github_could_reach_it(host, from_github_com, from_a_server):
    for api, has_hook in (("https://api.github.com", from_github_com), ("https://git.example/api/v3", from_a_server)):
        addresses = dict.fromkeys(("home", "webhook", "made", "installed"), f"http://{host}/")
        described = manifest.manifest(Location("github", "acme", "", api), "read", **addresses)
        assert ("hook_attributes" in described, "default_events" in described) == (has_hook, has_hook)


@on("github")
def test_a_fine_grained_token_connects_only_the_repositories_that_it_was_given(org, monkeypatch):
    monkeypatch.setattr(organisation, "TESTED_AGAIN", 2)
    private, _, shop, docs, site = repos = [org.repo(name) for name in ("private", "hidden", "shop", "docs", "site")]
    for repo in repos[2:]:
        repo.is_private = False
    with pytest.raises(Invalid, match=r"Pull requests \(write\) on any repository"):
        org.connect(token=org.forge.issue_token(permissions=PERMISSIONS, repositories=[]))
    given = [private, shop]
    org.connect(token=org.forge.issue_token(permissions=PERMISSIONS, repositories=given))
    assert set(org.teams()) == {"private", "shop"}

    given[:] = [private, docs, site]
    before = len(org.forge.requests)
    org.look()
    org.look()

    assert set(org.teams()) == {"private", "docs", "site"} and org.row("shop").absence == "missing"
    tests = [request for request in org.forge.requests[before:] if request.method == "DELETE"]
    assert len(tests) <= 2 * 2 + 1  # The one more is before `shop` is switched off.
