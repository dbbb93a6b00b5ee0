"""A posted finding is followed from push to push, until it is fixed or dropped."""

from importlib import import_module

import pytest
from django.apps import apps

from reviews.approvals.models import Approval
from reviews.errors import Conflict, Forbidden
from reviews.gate.state import gate_of
from reviews.pulls.models import PullRequest, Review
from reviews.reviewing.additions import upload_sarif
from reviews.threads.findings import settle_finding
from reviews.threads.models import PostedFinding
from reviews.threads.tracking import ci_is_fixed
from tests.support.factories import member
from tests.support.model_server import Call, calls, comment, turns
from tests.support.pipeline import drafted, fresh, logged, sign, work

pytestmark = pytest.mark.slow

FAULTY = "import os\n\n\ndef run(seen=[]):\n    return os.sep, seen\n"
FIXED = FAULTY.replace("[]", "()")
TEXT = "one\ntwo\nthree\n"


@pytest.fixture
def posted(repository, git_repo, lead):
    def post(files):
        ref = git_repo.open_pull(files)
        sign(lead, drafted(repository, ref).approval)
        work()
        return lambda change: (git_repo.push(ref, change), drafted(repository, ref))[1]

    return post


def findings():
    return [(each.path, each.line, each.state) for each in PostedFinding.objects.all()]


def test_an_analysers_finding_stays_open_until_the_analyser_no_longer_reports_it(posted, lead, api):
    push = posted({"a.py": FAULTY})
    review = push({"other.py": "unrelated = 1\n"})
    (shown,) = api(lead).get(f"/api/v1/reviews/{review.pk}/").json()["open_findings"]
    assert (review.status, shown["path"], shown["line"], shown["state"]) == ("clean", "a.py", 4, "open")
    assert "still open" in gate_of(review.pull).reason.description

    push({"a.py": None, "b.py": "# Moved.\n" + FAULTY})
    assert findings() == [("b.py", 5, "open")]
    push({"b.py": FAULTY.replace("seen", "known")})
    assert findings() == [("b.py", 4, "open")]
    push({"b.py": FIXED})
    assert findings() == [("b.py", 4, "fixed")]
    assert [entry.facts["cause"] for entry in logged("finding.changed")] == ["no longer reported"]
    assert push({"b.py": FAULTY}).status == "waiting"  # It has come back, so it is no repeat.


def test_of_two_findings_of_one_rule_only_the_mended_one_is_fixed(posted):
    push = posted({"a.py": "def a(x=[]):\n    return x\n\n\ndef b(y=[]):\n    return y\n"})
    push({"a.py": "def a(x=()):\n    return x\n\n\ndef b(y=[]):\n    return y\n"})
    assert findings() == [("a.py", 1, "fixed"), ("a.py", 5, "open")]


def test_a_file_that_the_analyser_could_not_read_fixes_nothing_and_one_that_is_gone_does(posted):
    push = posted({"a.py": FAULTY, "keep.txt": "x\n"})
    push({"a.py": FIXED + "#" * 1_000_001 + "\n"})
    assert findings() == [("a.py", 4, "open")]
    push({"a.py": None})
    assert findings() == [("a.py", 4, "fixed")]


UNDEFINED = "def run():\n    return missing\n"
REWORDED = "def run():\n    return missing + 1\n"


@pytest.mark.parametrize(
    "change",
    [
        {"a.py": UNDEFINED + "\n\ndef broken(:\n"},
        {"a.py": REWORDED + "\n\ndef broken(:\n"},
        {"a.py": REWORDED + "\0"},
        {"a.py": None, "b.py": REWORDED + "\n\ndef broken(:\n"},
        {"a.py": None, "vendor/a.py": REWORDED},
    ],
    ids=["a syntax error", "reworded too", "binary", "renamed and broken", "moved to a skipped folder"],
)
def test_a_fault_that_was_not_looked_for_is_not_fixed(posted, change):
    posted({"a.py": UNDEFINED, "keep.txt": "x\n"})(change)
    assert PostedFinding.objects.get().state == "open"


@pytest.mark.parametrize(
    "settings",
    [
        {"ruff.toml": 'lint.ignore = ["F821"]\n'},
        {".countersign.toml": 'skip = ["a.py"]\n'},
        {".countersign.toml": '[mute]\nruff = ["F821"]\n'},
    ],
    ids=["ruff's own", "skipped", "muted"],
)
def test_a_fault_that_a_new_setting_hides_is_not_fixed(posted, git_repo, settings):
    push = posted({"a.py": UNDEFINED})
    git_repo.commit("main", settings)
    assert push({"a.py": REWORDED}).status == "clean"
    assert PostedFinding.objects.get().state == "open"


def test_a_fault_that_is_mended_on_another_line_looks_fixed_until_it_is_reported_again(posted, lead, client):
    push = posted({"a.py": UNDEFINED})
    review = push({"a.py": "missing = 1\n\n\n" + UNDEFINED})
    assert findings() == [("a.py", 5, "looks_fixed")]
    client.force_login(lead)
    assert "ruff no longer reports it, but its line has not changed" in client.get(review.get_absolute_url()).text
    push({"a.py": UNDEFINED})
    assert findings() == [("a.py", 2, "open")]


@pytest.mark.parametrize("tool", ["ruff", "pylint"])
def test_an_uploaded_finding_is_never_fixed_by_a_commit_that_its_linter_has_not_seen(repository, git_repo, lead, tool):
    ref = git_repo.open_pull({"a.py": "import os\n", "keep.txt": "x\n"})
    review = drafted(repository, ref)
    place = {"physicalLocation": {"artifactLocation": {"uri": "a.py"}, "region": {"startLine": 1}}}
    result = {"ruleId": "F401", "message": {"text": "Unused."}, "locations": [place]}
    report = {"version": "2.1.0", "runs": [{"tool": {"driver": {"name": tool}}, "results": [result]}]}
    upload_sarif(actor=None, repository=repository, commit=review.head_sha, document=report)
    work()
    sign(lead, Approval.objects.get(status="pending"))
    work()
    for change, state in (({"a.py": "import sys\n"}, "open"), ({"a.py": None}, "looks_fixed")):
        git_repo.push(ref, change)
        drafted(repository, ref)
        assert PostedFinding.objects.get().state == state


@pytest.mark.parametrize("repo", ["github"], indirect=True)
def test_failing_ci_is_fixed_only_when_the_check_that_failed_has_passed(repo, hosted, lead, model):
    model.script = turns()
    ref = repo.open_pull({"a.txt": TEXT})
    repo.set_status(ref, "tests", "failed")
    sign(lead, drafted(hosted, ref).approval)
    work()
    for check, state in (("lint", "open"), ("tests", "fixed")):
        repo.push(ref, {"a.txt": check})
        repo.set_status(ref, check, "passed")
        drafted(hosted, ref)
        assert PostedFinding.objects.get().state == state


def test_a_check_that_was_skipped_fixes_nothing():
    failed = PostedFinding(review=Review(checks=[{"name": "tests", "state": "failed"}]))
    passed = [Review(checks=[{"name": "tests", "state": "passed", "has_run": has_run}]) for has_run in (False, True)]
    assert [ci_is_fixed(failed, each) for each in passed] == [False, True]


def test_only_a_person_closes_a_leaked_secret(model, posted, lead, client):
    model.script = turns()
    push = posted({"a.env": f"TOKEN=ghp_{'aB3dE6gH9jK2' * 3}\n", "keep.txt": "x\n"})
    finding = PostedFinding.objects.get()
    model.script = turns(calls(Call("mark_fixed", {"finding": finding.pk, "reason": "It is gone."})))
    for change in ({"a.env": "TOKEN=\n"}, {"a.env": None}):
        review = push(change)
        assert PostedFinding.objects.get().state == "open"
    client.force_login(lead)
    assert "only a person can close this" in client.get(review.get_absolute_url()).text
    assert settle_finding(actor=lead, finding_id=finding.pk, state="fixed").state == "fixed"


def test_a_model_can_only_say_that_a_finding_looks_fixed(model, posted, lead, team):
    model.script = turns(calls(comment("Two is wrong.", path="a.txt", line=2)))
    push = posted({"a.txt": TEXT})
    model.script = turns()
    push({"a.txt": "zero\n" + TEXT})
    finding = PostedFinding.objects.get()
    assert (finding.line, finding.state, finding.has_changed) == (3, "open", False)
    assert f"Finding {finding.pk}, on a.txt:2:\n> Two is wrong." in model.requests[-1].text

    marks = [Call("mark_fixed", {"finding": number, "reason": "It is 2 now."}) for number in (0, finding.pk)]
    model.script = turns(calls(*marks))
    mending = push({"a.txt": TEXT.replace("two", "2")})
    finding.refresh_from_db()
    assert (finding.state, finding.reason.body, finding.has_changed) == ("looks_fixed", "It is 2 now.", True)

    with pytest.raises(Forbidden, match="author"):
        settle_finding(actor=member(team, "approver", "author"), finding_id=finding.pk, state="fixed")
    assert settle_finding(actor=lead, finding_id=finding.pk, state="fixed").state == "fixed"
    assert (mending.status_label, fresh(mending).status_label) == ("findings still open", "clean")
    with pytest.raises(Conflict):
        settle_finding(actor=lead, finding_id=finding.pk, state="fixed")


def test_a_dropped_finding_can_become_a_lesson_and_is_not_proposed_again(posted, repository, lead, api):
    push = posted({"a.py": FAULTY})
    body = {"state": "dropped", "lesson": "Defaults here are never changed."}
    reply = api(lead).post(f"/api/v1/findings/{PostedFinding.objects.get().pk}/state/", body)
    assert (reply.json()["state"], repository.lessons.get().text) == ("dropped", body["lesson"])
    assert push({"other.txt": "x\n"}).status == "clean"


def test_a_migration_tracks_what_version_0_1_posted_as_it_would_be_tracked_today(posted):
    push = posted({"a.py": FAULTY})
    columns = [field.attname for field in PostedFinding._meta.concrete_fields if not field.primary_key]
    tracked = list(PostedFinding.objects.values(*columns))
    PostedFinding.objects.all().delete()
    PullRequest.objects.update(open_findings=0)
    import_module("reviews.pulls.migrations.0032_rows_of_earlier_releases").track_findings(apps, None)
    assert (list(PostedFinding.objects.values(*columns)), PullRequest.objects.get().open_findings) == (tracked, 1)
    push({"other.txt": "x\n"})
    assert findings() == [("a.py", 4, "open")]
