import pytest
from playwright.sync_api import expect

from reviews.connections.repositories import change_settings
from reviews.hosts.protocol import PullRef
from reviews.jobs.kinds import Kind
from reviews.repositories.settings_file import SETTINGS_FILE
from reviews.web.settings import in_force
from tests.support.browser import assert_accessible, browser, chromium  # noqa: F401
from tests.support.pipeline import drafted, jobs, work


@pytest.fixture
def shown(client, repository, senior):
    """Opens the repository's page, lets a worker do what that queued, and asks again as the page does."""
    client.force_login(senior)

    def look():
        address = f"/repositories/{repository.pk}/"
        asked_at = client.get(address).context["reading"].asked_at
        work(Kind.DEFAULT_BRANCH)
        page = client.get(address, {"asked": asked_at})
        assert not jobs(Kind.DEFAULT_BRANCH)
        return page

    return look


def thorough(page):
    return next((each.value, each.source, each.note) for each in page.context["in_force"] if "Thorough" in each.label)


def test_the_page_follows_the_default_branch_and_no_other(shown, repository, git_repo, client, team):
    git_repo.commit("old", {}, parent="main")
    assert thorough(shown()) == ("Off", "Team's default", "")

    git_repo.commit("main", {SETTINGS_FILE: "thorough = true\n"})
    in_file = ("On", SETTINGS_FILE, "It overrides Off, the team's default.")
    page = shown()
    assert (thorough(page), page.context["reading"]) == (in_file, None)

    git_repo.commit("fix", {"a.txt": "a\n"}, parent="old")
    drafted(repository, PullRef(0, "old", "fix"))
    assert thorough(client.get(f"/repositories/{repository.pk}/")) == in_file
    assert f"{SETTINGS_FILE} on main sets this to On" in client.get(f"/repositories/{repository.pk}/settings/").text
    assert f"{SETTINGS_FILE} overrides this in 1 repository." in client.get(f"/teams/{team.pk}/").text

    git_repo.git("update-ref", "refs/heads/main", "main~")
    assert thorough(shown()) == ("Off", "Team's default", "")


def test_the_page_says_that_the_portal_cannot_bring_back_what_the_file_skips(shown, repository, git_repo, senior):
    git_repo.commit("main", {SETTINGS_FILE: 'skip = ["*.lock"]\n'})
    change_settings(actor=senior, repository_id=repository.pk, values={"ignore": "!uv.lock"})
    assert {each.value: each.note for each in shown().context["in_force"]}["*.lock"].startswith("It overrides")


def test_the_page_says_when_the_branch_could_not_be_read(shown, git_repo, monkeypatch):
    git_repo.commit("main", {SETTINGS_FILE: "thorough = true\n"})
    shown()
    git_repo.path.rename(git_repo.path.with_name("gone"))
    assert "Reading the default branch again" in shown().text
    monkeypatch.setattr(in_force, "WAIT_SECONDS", -1)
    page = shown()
    assert "could not be read just now" in page.text and thorough(page)[0] == "On"


@pytest.mark.slow
def test_an_open_page_takes_in_what_was_read_and_keeps_what_was_typed(browser, repository, git_repo, senior):  # noqa: F811
    git_repo.commit(
        "main", {SETTINGS_FILE: 'skip = ["private/"]\nthorough = true\ngate = "off"\n', "CODEOWNERS": "* @nobody\n"}
    )
    page = browser.signed_in(senior, f"/repositories/{repository.pk}/")
    page.get_by_label("Branch to review").fill("half-typed")
    expect(page.locator("#settings")).to_contain_text("Reading the default branch again")
    work(Kind.DEFAULT_BRANCH)
    expect(page.locator("#settings")).to_contain_text("It overrides Off", timeout=20_000)
    expect(page.locator("#file-faults")).to_contain_text("Line 3")
    expect(page.locator("#code-owners")).to_contain_text("@nobody")
    expect(page.get_by_label("Branch to review")).to_have_value("half-typed")
    assert_accessible(page)
