from importlib import import_module
from io import StringIO

import pytest
from django.apps import apps
from django.core.management import call_command
from django.utils import timezone

from reviews.connections.repositories import Change, change_defaults, change_settings, store_change
from reviews.errors import Invalid
from reviews.oversight.erasing import erase
from reviews.oversight.secret import Secret
from reviews.repositories.models import INHERITABLE, BaseFiles, Repository
from tests.support.factories import TeamFactory
from tests.support.pipeline import logged, save_changes
from tests.web.forms import Form


def add(team, name, **fields):
    repository = Repository(name=name, team=team, kind="gitea", url=f"http://localhost/a/{name}", **fields)
    return store_change(repository, Change({}))


def limits():
    return list(Repository.objects.values_list("max_findings", flat=True))


def test_defaults_reach_the_repositories_that_have_no_value_of_their_own(client, team, senior):
    moved, _, _ = add(team, "a"), add(team, "b", max_findings=3), add(team, "c-released", inherited=[])
    client.force_login(senior)
    stale = Form.at(client, f"/teams/{team.pk}/")
    Form.at(client, f"/teams/{team.pk}/").send(max_findings=7)
    add(team, "d")
    assert limits() == [7, 3, 15, 7]
    assert logged("defaults.added")[0].actor == logged("repository.changed")[0].actor == "senior"

    refused = stale.send(thorough="True")
    assert (refused.status_code, "Most findings in a review is now “7”" in refused.text) == (409, True)
    Form(client, refused).send(for_all="max_findings")
    assert limits() == [7, 7, 7, 7]
    assert list(Repository.objects.values_list("thorough", flat=True)) == [True, True, False, True]

    moved.refresh_from_db()
    moved.team, moved.budget_chars = TeamFactory(), 5
    save_changes(moved)
    moved.refresh_from_db()
    assert (moved.max_findings, moved.budget_chars, "budget_chars" in moved.inherited) == (15, 5, False)


def test_a_senior_changes_review_settings_and_nothing_else(client, team, senior):
    repository = add(team, "a", gate="sign-off")
    client.force_login(senior)
    address = f"/repositories/{repository.pk}/settings/"
    form, stale = Form.at(client, address), Form.at(client, address)
    assert "Line 2 (./b) would match nothing" in form.send(ignore="a\r\n./b").text
    form.send(max_findings=15, expires_after=" 2 Days", skip_bots="True", gate="off", authors_may_decide="on")
    change_defaults(actor=senior, team=team, values={"max_findings": 4})
    repository.refresh_from_db()
    assert (repository.max_findings, repository.expires_after.days, repository.skip_bots) == (15, 2, True)
    assert (repository.gate, repository.authors_may_decide) == ("sign-off", False)
    assert logged("repository.changed")[0].actor == "senior"

    assert stale.send(instructions="Be brief.").status_code == 409
    Form.at(client, address).send(max_findings="")
    assert limits() == [4]
    with pytest.raises(Invalid, match="not review settings: gate"):
        change_settings(actor=senior, repository_id=repository.pk, values={"gate": "off"})


def test_a_teams_lesson_is_written_on_its_page_and_shown_on_its_repositories(client, team, lead):
    repository = add(team, "a")
    client.force_login(lead)
    Form.at(client, f"/teams/{team.pk}/", "text").send(text="Be brief.")
    Form.at(client, f"/teams/{team.pk}/").send(text="Be kind.")
    assert "Be kind." in client.get(f"/repositories/{repository.pk}/").text
    assert logged("lesson.changed")[0].data["team"] == "core"
    Form.at(client, f"/teams/{team.pk}/").send(remove="yes")
    assert not team.lessons.exists()


def test_depth_is_set_by_the_team_the_page_the_command_and_the_api(client, api, team, senior, admin):
    def run(*words):
        call_command("repo", "set", "a", *words, stdout=StringIO())

    def stored():
        return list(Repository.objects.values_list("deep", "deep_paths"))

    repository = add(team, "a", inherited=[name for name in INHERITABLE if name != "deep"])
    add(team, "b-released", inherited=[])
    import_module("reviews.pulls.migrations.0039_deep_is_inherited").follow_the_team(apps, None)
    assert list(Repository.objects.values_list("inherited", flat=True)) == [list(INHERITABLE), ["deep"]]
    client.force_login(senior)
    defaults = Form.at(client, f"/teams/{team.pk}/")
    assert "Line 2 (./b) would match nothing" in defaults.send(deep_paths="a\r\n./b").text
    defaults.send(deep="True", deep_paths="auth/")
    run("--no-deep", "--deep-paths", " pay/ ", "--deep-paths", "a-secret-folder/")
    assert stored() == [(False, "pay/\na-secret-folder/"), (True, "")]
    assert {"deep", "deep_paths"} <= logged("repository.changed")[-1].facts["changes"].keys()
    for typed, cause in (("./a", "would match nothing"), ("a/,b/", "its own --deep-paths")):
        with pytest.raises(Invalid, match=cause):
            run("--deep-paths", typed)

    erase(Secret("a-secret-folder"))
    shown = client.get(f"/repositories/{repository.pk}/").context["in_force"]
    assert [(each.value, each.source) for each in shown if "deep" in each.label.lower()] == [
        ("Off", "This repository"),
        ("auth/", "Team's default"),
        ("pay/\n[erased]/", "This repository"),
    ]
    BaseFiles.objects.create(
        repository=repository, branch="main", has_settings=True, settings_text="deep = true", default_at=timezone.now()
    )
    assert "on main sets this to On" in client.get(f"/repositories/{repository.pk}/settings/").text

    address = f"/api/v1/repositories/{repository.pk}/"
    assert api(admin).patch(address, {"deep_paths": "./a"}).status_code == 400
    changed = api(admin).patch(address, {"deep": True, "deep_paths": "a/\r\nb/"}).json()
    assert (changed["deep"], changed["deep_paths"]) == (True, "a/\nb/")
