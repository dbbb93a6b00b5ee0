"""The command and the API give one answer, to those who may read the repository."""

import json
from io import BytesIO
from zipfile import ZipFile

import pytest
from django.core.management import call_command
from rest_framework.test import APIClient

from reviews.api.commits import RangeCommitSerializer, RangeSerializer
from reviews.errors import Invalid
from reviews.teams.models import SiteSettings
from reviews.teams.tokens import create_token
from tests.support.record import catch_up
from tests.support.releases import release

URL = "/api/v1/audit/commits/"


def bearing(holder, **limits):
    return APIClient(headers={"Authorization": f"Bearer {create_token(actor=None, holder=holder, **limits)}"})


def test_the_command_lists_the_exceptions_first_and_exits_with_the_verdict(app, shas, git_repo):
    code, said = release("app", "v0..main")
    assert (code, "Did NOT pass" in said, "\x1b" in said, "{U+001B}" in said) == (1, True, False, True)
    assert said.index(shas.open[:12]) < said.index(shas.explained[:12]) < said.index(shas.signed[:12])
    for words in ("Open for 0 minutes", "Explained by senior", "It was a hotfix.", "Approved by   lead", "#7"):
        assert words in said
    for spelling in (["v2"], ["..v2"], [" v0 .. v2 "], ["v0", "..", "v2"]):
        code, said = release("app", *spelling)
        assert (code, "Passed. It has 2 commits" in said, "main is on record since" in said) == (0, True, True)
    for spelling, words in {"v0...v2": "two dots", "v0..v1..v2": "one range", "v0..": "Name the tag"}.items():
        with pytest.raises(Invalid, match=words):
            release("app", spelling)

    git_repo.move_branch("main", shas.explained)
    catch_up(app)
    app.is_active = False
    app.save()
    said = release("app", "main")[1]
    assert ("main was force-pushed" in said, "1 commit left it" in said, "Gap: " in said) == (True, True, True)


def test_the_api_agrees_with_the_command_on_every_page(shas, git_repo, viewer):
    api, query = bearing(viewer), {"repository": "App", "to": "main"}
    whole = api.get(URL, query).json()
    assert whole == json.loads(release("app", "main", "--json")[1])
    assert [*whole] == [*RangeSerializer().fields]
    assert [*whole["results"][0]] == [*RangeCommitSerializer().fields]

    first = api.get(URL, query | {"page_size": 2}).json()
    git_repo.push_to("main", {"d.txt": "one\n"})
    last = api.get(first["next"]).json()
    assert [*first["results"], *last["results"]] == whole["results"]
    assert (last["results"][0]["outcome"], last["passed"], last["all_approved"]) == ("signed", False, False)
    assert last["next"] is None
    for wrong in ({"repository": ""}, {"to": ""}, {"to": "v9"}, {"from": "a\0"}, {"offset": "-1"}):
        assert api.get(URL, query | wrong).status_code == 400


def test_a_check_token_learns_the_verdict_and_no_more(shas, viewer, outsider, client):
    api, query = bearing(viewer, scope="check", repositories=["app"]), {"repository": "app", "from": "v0", "to": "v1"}
    row = {"commit": shas.signed, "outcome": "signed", "number": 1, "approved_by": ["lead"], "is_resolved": False}
    brief = {"passed": True, "all_approved": True, "obstacles": [], "gaps": [], "results": [row], "next": None}
    assert api.get(URL, query).json() == brief
    assert api.get("/api/v1/reviews/").status_code == 403
    assert bearing(outsider, scope="check").get(URL, query).status_code == 404

    client.force_login(viewer)
    assert (client.get(URL, query).status_code, client.get("/api/v1/reviews/").status_code) == (200, 401)
    site = SiteSettings.load()
    site.require_totp = True
    site.save()
    assert client.get(URL, query).status_code == 401


def test_an_exception_is_sent_for_review_and_explained_through_the_api(api, repository, git_repo, senior):
    sha = git_repo.push_to("main", {"a.txt": "one\n"})
    catch_up(repository)
    client, path = api(senior), f"/api/v1/repositories/{repository.pk}/commits/{sha}/"
    review = client.post(f"{path}review/").json()
    assert (review["number"], review["head_sha"], review["is_after_the_fact"]) == (0, sha, True)
    explained = client.post(f"{path}explain/", {"reason": "A hotfix."}, format="json").json()
    assert (explained["is_resolved"], explained["closure"]["reason"]) == (True, "A hotfix.")


def test_only_an_auditor_downloads_the_evidence(client, repository, git_repo, auditor, lead, tmp_path):
    sha = git_repo.push_to("main", {"a.txt": "one\n"})
    query = {"view": "release", "repository": repository.name, "to": sha, "format": "zip"}
    client.force_login(lead)
    assert client.get(f"/repositories/{repository.pk}/releases/", query)["Content-Type"].startswith("text/html")
    client.force_login(auditor)
    ZipFile(BytesIO(b"".join(client.get("/audit/merges/csv/", query).streaming_content))).extractall(tmp_path / "out")
    assert sha in (tmp_path / "out" / "report.html").read_text()
    call_command("audit", "verify", tmp_path / "out")
