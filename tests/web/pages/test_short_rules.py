import pytest
from django.utils import timezone

from reviews.approvals.models import Rule
from reviews.pulls.models import DiffFile, PullRequest, Review, Revision
from reviews.repositories.models import Repository
from tests.support.factories import RuleFactory, TeamFactory, opened_by
from tests.support.pipeline import logged


@pytest.fixture
def send(client, team, senior):
    client.force_login(senior)
    return lambda kind, **typed: client.post(f"/teams/{team.pk}/rules/add/?kind={kind}", {"name": "Mine", **typed})


def past_pull(team, title, *paths, moved_from=None):
    """With `moved_from`, as an earlier release stored it: a review, and no revision."""
    address = {"url": f"http://127.0.0.1:1/{team}", "api_url": "http://127.0.0.1:1/api/v1"}
    repository, _ = Repository.objects.get_or_create(name=f"{team}-app", team=team, kind="gitea", **address)
    number = PullRequest.objects.count() + 1
    pull = repository.pulls.create(
        number=number, title=title, state="merged", seen_at=timezone.now(), **opened_by("octo")
    )
    if moved_from is None:
        Revision.objects.create(pull=pull, number=1, change=1, paths=list(paths), lines=3)
    else:
        review = Review.objects.create(pull=pull, status="posted", checks=[])
        DiffFile.objects.create(review=review, position=0, path=paths[0], old_path=moved_from, added=1, removed=2)


def test_an_exemption_is_tried_on_past_pull_requests_and_added_switched_off(client, send, team):
    RuleFactory(team=team, action="senior", name="Legal", condition='"docs/terms.md" in paths')
    past_pull(team, "New docs", "docs/a.md")
    past_pull(team, "Old docs", "docs/a.md", moved_from="docs/a.md")
    past_pull(team, "Code moved in", "docs/a.py", moved_from="a.py")
    past_pull(team, "Terms", "docs/terms.md")
    past_pull(team, "Owners", "docs/CODEOWNERS")
    past_pull(TeamFactory(), "Theirs", "docs/a.md")

    page = send("docs", paths="docs/", most_lines=3, **{"try": ""})
    outcomes = {each.pull.title: each.outcome for each in page.context["pull_trials"]}
    assert outcomes == {"New docs": "matches", "Old docs": "matches", "Terms": "held", "Owners": "held"}
    assert "would let through 2 of the last 5" in page.text and "“Legal” asks for a person" in page.text
    assert "would let through 0 of" in send("docs", paths="docs/", most_lines=2, **{"try": ""}).text
    assert "would let through 0 of" in send("docs", paths="docs/", needs_ci="passed", **{"try": ""}).text
    assert Rule.objects.count() == 1

    assert [send("docs", paths="docs/").status_code for _ in range(2)] == [302, 302]
    rule = Rule.objects.get(name="Mine")
    assert (rule.condition, rule.switched_on_by) == ('paths.all(p, p.startsWith("docs/"))', None)
    assert logged("rule.added")[-1].data["actor"] == "senior"
    assert "would let through 2 of the last 5" in client.get(f"/teams/{team.pk}/rules/try/?rule={rule.pk}").text


@pytest.mark.parametrize(
    ("kind", "typed", "said"),
    [
        ("docs", {"paths": "CODEOWNERS\n.countersign.toml"}, "always need a person"),
        ("two-people", {"paths": "db/ infra/"}, "has a space"),
        ("two-people", {"paths": "\n".join(f"folder{n}/" for n in range(150))}, "too much for one rule"),
        ("bot", {"paths": "uv.lock", "bots": "@"}, "Name the bot"),
    ],
)
def test_a_short_form_says_what_is_wrong_and_keeps_what_was_typed(send, kind, typed, said):
    page = send(kind, **typed).text
    assert said in page and typed["paths"] in page and not Rule.objects.exists()
