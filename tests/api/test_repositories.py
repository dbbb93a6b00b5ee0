from django.test import Client

from reviews.teams.tokens import issue_token
from tests.support.factories import TeamFactory
from tests.support.fake_github import FakeGitHub
from tests.support.pipeline import logged

LIST = "/api/v1/repositories/"


def calling_as(user):
    client = Client(headers={"Authorization": f"Bearer {issue_token(user)}"})
    return lambda method, url, /, **body: getattr(client, method)(url, body, content_type="application/json")


def test_an_admin_connects_changes_and_removes_and_others_only_read_their_own(admin, lead, outsider, team):
    call, as_lead = calling_as(admin), calling_as(lead)
    with FakeGitHub() as github:
        repo = github.create_repo()
        added = call("post", LIST, url=f" {repo.url}.git", host="GitHub", team=team.name.upper(), token=repo.token)
        assert added.status_code == 201 and repo.token not in added.text
        one = f"{LIST}{added.json()['id']}/"
        assert "cannot" in call("patch", one, gate="sign-off").json()["detail"]
        assert "own host" in call("patch", one, api_url=f"{github.url}/other").json()["detail"]
    assert [each["name"] for each in as_lead("get", LIST).json()["results"]] == [repo.name]
    assert calling_as(outsider)("get", LIST).json()["results"] == []
    assert {as_lead(method, one).status_code for method in ("patch", "delete")} == {403}

    for wrong in ({"colour": "red"}, {"team": "nobody"}, {"expires_after": "soon"}, {"name": ""}):
        assert call("patch", one, **wrong).status_code == 400
    assert (added.json()["skip_bots"], added.json()["require_owners"]) == (False, False)
    sent = {"team": TeamFactory(name="data").name, "require_owners": True}
    changed = call("patch", one, **sent, expires_after="2 days", model=None).json()
    assert changed == added.json() | sent | {"expires_after": changed["expires_after"]} != added.json()
    [entry] = logged("repository.changed")
    assert entry.facts["changes"].keys() == {"team_id", "expires_after", "require_owners", "inherited"}
    assert as_lead("get", one).status_code == 404
    assert call("delete", one).status_code == 204 and logged("repository.removed")
