import csv
import io

import pytest

from agent.contract import Finding
from agent.findings.shortlist import MAX_SHORTLISTED
from reviews.pulls.models import PullRequest
from reviews.repositories.models import MutedRule
from reviews.repositories.muting import mute_rule
from reviews.reviewing.briefing import shortlist_for
from reviews.threads.findings import settle_finding
from reviews.threads.models import PostedFinding
from tests.support.model_server import calls, comment, turns
from tests.support.pipeline import BUGGY, drafted, logged, sign, work

DEFAULTS = "".join(f"def f{number}(x{number}=[]):\n    return x{number}\n\n\n" for number in range(5))
TOKEN = "ghp_" + "q7Zk2Lw9Xr4Tb8Nc1Vm6Hd3Js5Fp0Ga2Ye7U"


def rules(review):
    return sorted(each.details["category"] for each in review.approval.proposals.all()) if review.approval else []


def test_insights_tells_what_became_of_findings(model, repository, git_repo, lead, outsider, client):
    model.script = turns(calls(comment("Why?", path="a.py", line=2, severity="nit", category="=cmd()")))
    sign(lead, drafted(repository, git_repo.open_pull({"a.py": DEFAULTS})).approval, "reject", *["approve"] * 5)
    work()
    fixed, dropped, disputed, _ = PostedFinding.objects.filter(source="ruff")
    settle_finding(actor=lead, finding_id=fixed.pk, state="fixed")
    settle_finding(actor=lead, finding_id=dropped.pk, state="dropped")
    PostedFinding.objects.filter(pk=disputed.pk).update(state="disputed", was_disputed=True)

    def by_source(**query):
        tables = client.get("/insights/findings/", query).context.get("tables")
        return tables and {row["label"]: row["cells"] for row in tables["source"]}

    client.force_login(lead)
    assert by_source(source="RUFF") == {"ruff": ["4", "1 (25%)", "1 (25%)", "0", "0", "2 (50%)", "1 (25%)", "1"]}
    PullRequest.objects.update(state="merged")
    assert by_source()["model"] == ["1", "0", "0", "1 (100%)", "0", "0", "0", "0"]
    assert client.get("/insights/findings/").text.count("Mute in app") == 1
    assert list(csv.reader(io.StringIO(client.get("/insights/findings.csv").content.decode("utf-8-sig"))))[1:] == [
        ["core", "app", "model", "'=cmd()", "nit", "1", "0", "0", "1", "0", "0", "0", "0"],
        ["core", "app", "ruff", "B006", fixed.severity, "4", "1", "1", "2", "0", "0", "1", "1"],
    ]
    assert client.get("/insights/findings.csv", {"weeks": "5"}).status_code == 400
    client.force_login(outsider)
    assert by_source() is None
    assert len(client.get("/insights/findings.csv").content.splitlines()) == 1


def test_a_muted_rule_is_held_back_on_record_until_it_is_unmuted(repository, git_repo, lead, client):
    client.force_login(lead)
    ref, page = git_repo.open_pull({"run.py": BUGGY}), f"/repositories/{repository.pk}/"
    first = drafted(repository, ref)
    assert "Mute this rule" in client.get(first.get_absolute_url()).text
    sign(lead, first.approval)
    work()
    typed = {"source": " Ruff", "rule": "b006 ", "reason": "Never changed.", "next": "//elsewhere.invalid/"}
    assert [client.post(f"{page}mute/", typed)["Location"] for _ in range(2)] == [page, page]
    assert "Never changed." in client.get(page).text
    assert "This rule is now" in client.get(first.get_absolute_url()).text

    git_repo.push(ref, {"more.py": BUGGY})
    review = drafted(repository, ref)
    assert rules(review) == ["S602"]
    assert "2 of them by" in client.get(review.get_absolute_url()).text
    assert {each.state for each in PostedFinding.objects.all()} == {"open"}  # Muting fixes nothing.

    client.post(f"{page}unmute/", {"source": "ruff", "rule": "B006"})
    assert rules(drafted(repository, git_repo.open_pull({"other.py": BUGGY}))) == ["B006", "S602"]
    assert [entry.facts["values"]["rule"] for entry in (*logged("mute.added"), *logged("mute.removed"))] == ["b006"] * 2


def test_muting_the_secret_detector_leaves_redaction_on(model, repository, git_repo, lead):
    model.script = turns()
    mute_rule(actor=lead, repository=repository, source="secrets", rule="security")
    review = drafted(repository, git_repo.open_pull({"settings.txt": f"token = {TOKEN}\n"}))
    assert [held.reason for held in review.held_back.all()] == ["Its rule is muted for this repository"]
    assert "token = " in model.requests[0].text
    assert not any(TOKEN in request.text for request in model.requests)


def test_a_muted_rule_does_not_crowd_others_out_of_a_large_report(waiting_review, lead):
    mute_rule(actor=lead, repository=waiting_review.repository, source="lint", rule="loud")
    loud = [Finding(f"No. {n}", "lint", "run.py", 1, severity="major", category="loud") for n in range(MAX_SHORTLISTED)]
    quiet = Finding("Quiet.", "lint", "run.py", 1, severity="nit", category="quiet")
    assert shortlist_for(waiting_review, [*loud, quiet]) == [quiet, *loud[:-1]]


@pytest.mark.parametrize(
    ("source", "rule", "cause"),
    [("Model", "bug", "no analyser"), ("ruff", " ", "Name the"), ("ruff", "x" * 101, "100")],
)
def test_a_bad_mute_is_refused_and_keeps_what_was_typed(repository, lead, client, source, rule, cause):
    client.force_login(lead)
    page = client.post(f"/repositories/{repository.pk}/mute/", {"source": source, "rule": rule, "reason": "Too noisy."})
    assert (page.status_code, MutedRule.objects.count()) == (400, 0)
    assert cause in page.context["mute_error"]
    assert "Too noisy." in page.text
