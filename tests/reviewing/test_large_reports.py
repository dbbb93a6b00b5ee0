"""A linter's report with far more findings than a review takes."""

import pytest
from django.db import connection

from agent.findings import shortlist
from reviews.api import reviews
from reviews.pulls.drafts import held_findings
from reviews.repositories.access import REPOSITORY_SPACE
from reviews.reviewing import briefing
from reviews.reviewing.additions import upload_sarif
from tests.support.pipeline import drafted, fresh
from tests.support.racing import at_once

TAKEN = 20
LINES = 100


def result(path, line, level):
    place = {"physicalLocation": {"artifactLocation": {"uri": f"/ci/{path}"}, "region": {"startLine": line}}}
    return {"ruleId": f"L{line}", "level": level, "message": {"text": f"Fault {line}."}, "locations": [place]}


def report():
    """The one serious finding on a changed line comes last."""
    results = [
        *(result("unchanged.txt", line, "error") for line in range(1, 50)),
        *(result("a.txt", LINES + line, "error") for line in range(1, 50)),
        *(result("a.txt", line, "note") for line in range(1, LINES)),
        result("a.txt", LINES, "error"),
    ]
    return {"version": "2.1.0", "runs": [{"tool": {"driver": {"name": "lint"}}, "results": results}]}


@pytest.fixture
def ref(git_repo):
    return git_repo.open_pull({"a.txt": "".join(f"line {number}\n" for number in range(LINES))})


@pytest.fixture
def upload(repository, git_repo, ref):
    return lambda: upload_sarif(actor=None, repository=repository, commit=git_repo.head(ref), document=report())


@pytest.fixture(autouse=True)
def locks_held(monkeypatch):
    """How many repositories' locks were held each time that a whole report was gone through."""
    held = []

    def counting(*arguments):
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND classid = %s", [REPOSITORY_SPACE]
            )
            held.append(cursor.fetchone()[0])
        return shortlist.shortlist(*arguments)

    monkeypatch.setattr(briefing, "shortlist", counting)
    for module in (shortlist, briefing):
        monkeypatch.setattr(module, "MAX_SHORTLISTED", TAKEN)
    return held


@pytest.mark.parametrize("when", ["before", "while drafting", "while waiting"])
def test_the_most_serious_are_chosen_outside_the_lock_and_the_rest_counted(
    model, repository, ref, upload, locks_held, when
):
    script = model.script
    if when == "before":
        upload()
    elif when == "while drafting":
        model.script = lambda talk: (talk.turn or at_once(upload)) and script(talk)
    review = drafted(repository, ref)
    if when == "while waiting":
        upload()

    proposed = [each.draft.body for each in fresh(review).approval.proposals.filter(source="lint")]
    held = [finding.body for _, finding in held_findings(review)]
    assert f"Fault {LINES}. (`L{LINES}`)" in proposed
    assert len(proposed) + len(held) == TAKEN + 1
    assert any(body.endswith(f"Its report lists another {LINES - TAKEN}.") for body in proposed + held)
    assert locks_held == [0]


def test_a_second_report_does_not_read_the_first_again(model, repository, ref, upload, locks_held):
    drafted(repository, ref)
    upload()
    upload()
    assert locks_held == [0, 0]


def test_the_api_lists_held_back_findings_a_page_at_a_time(api, lead, repository, ref, upload, monkeypatch):
    monkeypatch.setattr(reviews, "MAX_HELD_BACK", 4)
    upload()
    review, client = drafted(repository, ref), api(lead)
    path = f"/api/v1/reviews/{review.pk}/"
    first = client.get(path).json()
    second = client.get(path, {"held_after": first["held_back"][-1]["id"]}).json()
    assert (len(first["held_back"]), first["held_back_count"]) == (4, 6)
    assert [each["id"] for each in first["held_back"] + second["held_back"]] == [
        row.pk for row in review.held_back.all()
    ]
    assert client.get(path, {"held_after": "many"}).status_code == 400
