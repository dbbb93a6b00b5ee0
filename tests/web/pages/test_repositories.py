import pytest

from reviews.approvals.models import Rule
from reviews.errors import Invalid
from reviews.pulls.models import Review
from reviews.pulls.pull_requests import pull_number
from reviews.repositories.models import Lesson, Repository
from tests.support.factories import RuleFactory

HOSTED = Repository(name="acme/app", url="https://code.example.invalid/acme/app")


@pytest.mark.parametrize(
    "typed",
    [
        "12",
        " #12 ",
        "!12",
        "Acme/App#12",
        "https://code.example.invalid/acme/app/pull/12/files#diff-1",
        "code.example.invalid/ACME/app/pulls/12",
        "https://code.example.invalid/acme/app/-/merge_requests/12?tab=diffs",
    ],
)
def test_a_pull_request_is_named_as_people_paste_it(typed):
    assert pull_number(HOSTED, typed) == 12


@pytest.mark.parametrize("typed", ["", "twelve", "1 2", "-3", "9" * 30, "acme/web#12", f"{HOSTED.url}2/pull/12"])
def test_anything_else_is_refused(typed):
    with pytest.raises(Invalid):
        pull_number(HOSTED, typed)


def test_a_lead_asks_for_a_review_of_two_branches(client, repository, git_repo, lead):
    git_repo.open_pull({"a.txt": "a\n"}, branch="topic", title="Add a")
    url = f"/repositories/{repository.pk}/"
    client.force_login(lead)
    refused = client.post(f"{url}ask/", {"base": "main", "head": "topik"})
    assert refused.status_code == 400 and 'value="topik"' in refused.text
    assert client.post(f"{url}ask/", {"base": "main", "head": " topic "}).url == Review.objects.get().get_absolute_url()
    assert "Add a" in client.get(url).text and url in client.get("/repositories/").text


def test_lessons_are_added_changed_and_removed_by_owners_alone(client, repository, lead, viewer, outsider):
    url = f"/repositories/{repository.pk}/lessons/"
    for who, status in ((outsider, 404), (viewer, 403), (lead, 302)):
        client.force_login(who)
        assert client.post(url, {"text": "No docstrings in tests."}).status_code == status
    url += f"{Lesson.objects.get().pk}/"
    refused = client.post(url, {"text": "x" * 1001})
    assert refused.status_code == 400 and "x" * 1001 in refused.text
    client.post(url, {"text": "Be brief."})
    assert Lesson.objects.get().text == "Be brief."
    client.post(url, {"remove": "yes"})
    assert not Lesson.objects.exists()


def test_a_senior_switches_on_the_version_of_a_rule_that_they_read(client, team, lead, senior, outsider):
    rule = RuleFactory(team=team, action="approve", condition="args.amount < 50")
    url, page = f"/rules/{rule.pk}/switch/", f"/teams/{team.pk}/rules/"
    for who, version, status in ((outsider, 1, 404), (lead, 1, 403), (senior, 2, 409), (senior, 1, 302)):
        client.force_login(who)
        assert client.post(url, {"switch": "on", "version": version}).status_code == status
    assert "args.amount &lt; 50" in client.get(page).text and Rule.objects.get().switched_on_by == senior
    client.post(url, {"switch": "off"})
    assert "Off until a senior" in client.get(page).text
