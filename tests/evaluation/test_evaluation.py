import json
from io import StringIO

import pytest
from django.core.management import call_command

from agent.contract import Citation, Finding
from reviews.approvals.models import Approval
from reviews.approvals.state import proposal_states
from reviews.audit.models import Entry
from reviews.audit.texts import store_text
from reviews.errors import Refusal
from reviews.evaluation.history import decided_cases
from reviews.evaluation.models import Evaluation, EvaluationCase
from reviews.llms.models import ModelUsage
from reviews.pulls.drafts import to_json
from reviews.pulls.models import Review
from reviews.repositories.lessons import add_lesson
from reviews.repositories.models import Repository
from reviews.reviewing.comments import OwnComment, Place
from reviews.threads.findings import settle_finding
from reviews.threads.models import PostedFinding
from tests.support.model_server import Call, ModelServer, Reply, calls, comment, finish, question, turns
from tests.support.pipeline import BUGGY, drafted, edit, logged, sign, work

pytestmark = pytest.mark.slow

CART = "".join(f"price{number} = {number} * rate\n" for number in range(1, 31))
OVERFLOW = comment("This product can overflow.", path="cart.txt", line=1, severity="critical")
ROUNDING = comment("Round this to cents.", path="cart.txt", line=10, severity="major")
NAMING = comment("Name it after what it holds.", path="cart.txt", line=20, severity="nit")
FIGURES = ("signed", "found_again", "rejected", "come_back", "new")


def evaluate(*arguments, said=None):
    printed = StringIO()
    call_command("eval", *map(str, arguments), "--yes", stdout=printed, stderr=said or StringIO())
    return printed.getvalue()


def figures(*arguments):
    report = json.loads(evaluate(*arguments, "--json"))
    return tuple(report[name] for name in FIGURES), report


@pytest.fixture
def rival(transactional_db):
    """A profile that no repository names. Each call costs 1."""
    with ModelServer() as server:
        prices = ("--input-price", "0", "--output-price", "100000")
        call_command("model", "add", "rival", "--model", "openai:r", "--url", server.url, *prices, stdout=StringIO())
        yield server


def pairs_by_place(talk):
    """A judge for whom any two comments on one line are a pair."""
    lists = json.loads(talk.said_by("user")[0])
    pairs = [
        {"first": one["id"], "second": other["id"], "reason": "They are\non one line.\x1b[2J"}
        for one in lists["first"]
        for other in lists["second"]
        if one["at"] == other["at"]
    ]
    return calls(Call("submit_pairs", {"pairs": pairs}))


def write_cases(folder, *cases):
    (path := folder / "cases.jsonl").write_text("".join(f"{json.dumps(case)}\n" for case in cases))
    return path


def test_perfect_silent_and_noisy_models_get_their_figures(model, rival, repository, git_repo, lead):
    model.script = turns(calls(OVERFLOW, ROUNDING, NAMING, comment("Too big.", path="cart.txt", line=2)))
    ref = git_repo.open_pull({"cart.txt": CART, "run.py": BUGGY})
    approval = drafted(repository, ref).approval
    decisions = {"Round this to cents.": edit(body="Use a decimal type."), "Name it after what it holds.": "reject"}
    decisions["Too big."] = {"type": "reject", "reason": "duplicate"}
    sign(lead, approval, *(decisions.get(each.proposal.draft.body, "approve") for each in proposal_states(approval)))
    work()
    add_lesson(actor=lead, repository=repository, text="Never ask for other names.")
    before = Approval.objects.count(), Review.objects.count(), git_repo.public(ref), len(model.requests)
    last_entry = Entry.objects.latest("seq").seq

    replay = ("--model", "Rival", "--repository", "app", "--since", "1 Jan 2020")
    with pytest.raises(Refusal, match="rival is not the model of app"):
        evaluate(*replay)
    assert (evaluate(*replay, "--estimate"), rival.requests, Evaluation.objects.count()) == ("", [], 0)

    moved = comment("An overflow is possible in this product.", path="cart.txt", line=3)
    noise = [comment(f"Consider thing{line}.", path="cart.txt", line=line) for line in (10, 25, 30)]
    scripts = {
        "perfect": (turns(calls(question("Is it money?")), calls(moved, ROUNDING)), (2, 2, 1, 0, 0)),
        "silent": (turns(), (2, 0, 1, 0, 0)),
        "noisy": (turns(calls(OVERFLOW, NAMING, *noise)), (2, 1, 1, 1, 3)),
    }
    reports = {}
    for name, (rival.script, expected) in scripts.items():
        got, reports[name] = figures(*replay, "--allow-unnamed-model")
        assert got == expected, name
    assert reports["noisy"]["new_on_missed_lines"] == 1
    paid = ModelUsage.objects.filter(purpose="evaluation").count()
    assert sum(report["cost"] for report in reports.values()) == paid == len(rival.requests)
    assert not any("Never ask" in request.text or "decimal type" in request.text for request in rival.requests)

    compared = evaluate("--compare", reports["perfect"]["run"], reports["noisy"]["run"], "--findings")
    assert "Signed findings found again 2 of 2 (100%) 1 of 2 (50%)" in " ".join(compared.split())
    assert f"only in run {reports['perfect']['run']}:\n  app#" in compared
    assert "New: cart.txt:25: Consider thing25." in compared
    assert "Paired by the word rule the word rule" in " ".join(compared.split())
    assert (
        "  Came back. Within 3 lines, and 100% alike. Both have Name and holds.\n"
        "    Rejected: cart.txt:20: Name it after what it holds.\n"
        "    Model:    cart.txt:20: Name it after what it holds.\n"
    ) in evaluate("--show", reports["noisy"]["run"])
    pair = reports["perfect"]["results"][0]["pairs"][0]
    assert (pair["kind"], pair["judged"]["line"], pair["finding"]["line"]) == ("found_again", 1, 3)
    assert (Approval.objects.count(), Review.objects.count(), git_repo.public(ref), len(model.requests)) == before
    assert {entry.type for entry in Entry.objects.filter(seq__gt=last_entry)} == {"evaluation.started"}
    assert [entry.facts["named_by_repository"] for entry in logged("evaluation.started")] == [False] * 3

    judged = ("--compare", reports["perfect"]["run"], reports["noisy"]["run"], "--judge", " RIVAL")
    rival.script = lambda talk: Reply("They all match.") if "thing25" in talk.text else pairs_by_place(talk)
    rival.requests.clear()
    with pytest.raises(Refusal, match="rival is not the model of app"):
        evaluate(*judged)
    assert (evaluate(*judged, "--estimate"), rival.requests) == ("", [])
    with pytest.raises(Refusal, match=r"leave out 1 of the cases. Go on with: .*--compare .* --judge"):
        evaluate(*judged, "--allow-unnamed-model")
    rival.script = pairs_by_place
    compared = evaluate(*judged, "--allow-unnamed-model")
    assert evaluate(*judged) == compared  # Nothing more is sent, so no permission is needed.
    assert "Signed findings found again 1 of 2 (50%) 2 of 2 (100%)" in " ".join(compared.split())
    assert "Paired by rival (openai:r) rival (openai:r)" in " ".join(compared.split())
    assert "Found again. The judge says: They are on one line.{U+001B}[2J\n" in compared
    got, report = figures("--show", reports["silent"]["run"], "--judge", "rival")
    assert (got, report["paired_by"], report["judge"]["calls"]) == ((2, 0, 1, 0, 0), "rival", 0)
    assert ModelUsage.objects.filter(purpose="evaluation").count() - paid == len(rival.requests) == 3
    assert [entry.facts["as_judge"] for entry in logged("evaluation.started")].count(True) == 3

    settle_finding(actor=lead, finding_id=PostedFinding.objects.get(path="cart.txt", line=1).pk, state="dropped")
    (case,), _ = decided_cases(repository, None, None)
    assert sorted((each.finding.line, each.is_signed) for each in case.labels) == [(10, True), (20, False)]


def test_a_later_commit_is_judged_without_what_was_decided_on_an_earlier_one(model, repository, git_repo, lead):
    model.script = turns(calls(OVERFLOW))
    ref = git_repo.open_pull({"cart.txt": CART})
    sign(lead, drafted(repository, ref).approval, "reject")
    git_repo.push(ref, {"tax.txt": "tax = 7\n"})
    model.script = turns(calls(comment("Which country?", path="tax.txt", line=1)))
    own = OwnComment("Round this to cents.", Place("cart.txt", 10))
    sign(lead, drafted(repository, ref).approval, "approve", comments=[own])
    model.script = turns(calls(OVERFLOW, ROUNDING))
    unread = {"number": 8, "title": "", "text": "", "gap": "It is confidential."}
    Review.objects.update(issues=[{"number": 7, "title": "Charge the tax", "text": "", "gap": ""}, unread])
    got, report = figures("--model", "default", "--repository", "app", "--limit", 1)
    assert (got, report["held_back"], report["quotes"]["missing"]) == ((2, 1, 0, 0, 0), 1, 1)
    assert "Charge the tax" in model.requests[-1].text and "Issue 8" not in model.requests[-1].text

    secret = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0hJ3kL6"
    cited = {"evidence": [Citation("cart.txt", 10, is_found=True)], "also": [Citation("tax.txt", 1, is_found=True)]}
    found = [
        Finding(f"Drop {secret}.\n\nAlso at `tax.txt:1`.", path="cart.txt", line=10, **cited),
        Finding("For which country?", path="tax.txt", line=1),
    ]
    EvaluationCase.objects.update(found=store_text(to_json(found)))
    Repository.objects.update(ignore="tax.txt")
    model.script = pairs_by_place
    got, report = figures("--show", report["run"], "--judge", "default")
    assert (got, report["judge"]["unseen"], report["quotes"]["checked"]) == ((2, 2, 0, 0, 0), 2, 1)
    assert not any(hidden in model.requests[-1].text for hidden in (secret, "tax.txt", "country"))


def test_a_stopped_run_goes_on_with_the_cases_that_are_left(rival, repository, git_repo, tmp_path):
    call_command("repo", "set", "app", "--model", "rival", stdout=StringIO())
    expected = [{"path": "./cart.txt", "line": 29, "body": "It can overflow.", "also": [{"line": "1"}]}]
    heads = [git_repo.open_pull({"cart.txt": CART, f"{name}.txt": "x\n"}).head_ref for name in ("one", "two", "three")]
    git_repo.commit("main", {"later.txt": "Not part of any case.\n"})
    path = write_cases(
        tmp_path, *({"repository": "app", "base": "main", "head": h, "expected": expected} for h in heads)
    )
    path.write_text("\ufeff" + path.read_text().replace("\n", "\r\n\r\n"))
    finding = turns(calls(OVERFLOW))
    rival.script = lambda talk: Reply(fault=401) if "one.txt" in talk.text else finding(talk)
    with pytest.raises(Refusal, match="leave out 2 of the cases"):
        evaluate("--model", "rival", path, "--max-cost", "1", "--depth", " Single")
    run = Evaluation.objects.get().pk
    got, report = figures("--show", run)
    assert (got, len(report["failures"])) == ((1, 1, 0, 0, 0), 1)

    call_command("model", "set", "rival", "--model", "openai:other", stdout=StringIO())
    with pytest.raises(Refusal, match="has changed since"):
        evaluate("--resume", run)
    call_command("model", "set", "rival", "--model", "openai:r", stdout=StringIO())
    rival.script = lambda talk: finding(talk) if talk.can_finish else Reply(fault=401)
    rival.requests.clear()
    with pytest.raises(Refusal, match="leave out 3 of the cases"):
        evaluate("--resume", run, "--judge", "rival", said=(said := StringIO()))
    assert said.getvalue().count("the judge failed. The model openai:r") == 3
    got, report = figures("--resume", run)
    assert (got, report["failures"], report["judge"]) == ((3, 3, 0, 0, 0), [], None)
    assert not any("two.txt" in request.text or "later.txt" in request.text for request in rival.requests)
    assert evaluate("--list").endswith("rival\t3 of 3 cases\tsingle\n")


def test_each_depth_makes_its_own_calls(model, repository, git_repo, tmp_path):
    changes = {"small.txt": CART, "large.txt": CART * 4}
    heads = [git_repo.open_pull({name: text}).head_ref for name, text in changes.items()]
    path = write_cases(tmp_path, *({"repository": "app", "base": "main", "head": h, "expected": []} for h in heads))
    model.script, made = lambda talk: calls(finish()), {}
    for depth, looks in {"single": 2, "standard": 3, "deep": 13}.items():
        model.requests.clear()
        report = json.loads(evaluate("--model", "default", path, "--depth", depth, "--json", said=(said := StringIO())))
        assert f"each of {looks} looks" in said.getvalue()
        assert (report["depth"], report["calls"]) == (depth, len(model.requests))
        made[depth] = [sum(f"### {name}" in request.text for request in model.requests) for name in changes]
    runs = Evaluation.objects.values_list("pk", flat=True)
    assert "Depth single deep" in " ".join(evaluate("--compare", runs[0], runs[2]).split())
    assert made == {"single": [1, 1], "standard": [1, 2], "deep": [6, 7]}


@pytest.mark.parametrize("repo", ["gitea"], indirect=True)
def test_a_case_on_a_code_host_is_read_from_the_mirror(connect_repo, repo, model, tmp_path, settings):
    settings.DATA_DIR = tmp_path / "data"
    hosted, ref = connect_repo(), repo.open_pull({"cart.txt": CART})
    pull, model.script = hosted.host().fetch_pull(ref), turns(calls(OVERFLOW))
    case = {"repository": hosted.name, "base": pull.base_sha, "head": pull.head_sha}
    path = write_cases(tmp_path, case | {"expected": [], "rejected": [{"path": "cart.txt", "line": 1}]})
    got, report = figures("--model", "default", path)
    assert (got, report["cost"], repo.public(ref)) == ((0, 0, 1, 1, 0), None, [])


def test_a_bad_case_is_refused_with_its_line_before_any_call(model, repository, git_repo, tmp_path):
    good = {"repository": "app", "base": "main", "head": git_repo.open_pull({"a.txt": "a\n"}).head_ref, "expected": []}
    for change, cause in [
        ({}, "same change as line 1"),
        ({"repository": "gone"}, "no repository"),
        ({"head": "nowhere"}, "no branch or revision"),
        ({"head": "main"}, "changes nothing"),
        ({"base": 5}, "must be text"),
        ({"expected": {}}, "must be a list"),
        ({"expected": [{"path": "a.txt", "line": -1}]}, "line's number"),
        ({"expected": [{"body": "Slow.", "also": [{"line": 2}]}]}, "place in “also” needs"),
        ({"expected": [{"path": "a.txt"}]}, "needs a “line”"),
    ]:
        with pytest.raises(Refusal, match=f"line 2: .*{cause}"):
            evaluate("--model", "default", write_cases(tmp_path, good, good | change))
    (tmp_path / "cut.jsonl").write_text(f"\n{json.dumps(good)[:-3]}")
    with pytest.raises(Refusal, match="line 2: This is not JSON"):
        evaluate("--model", "default", tmp_path / "cut.jsonl")
    assert (model.requests, Evaluation.objects.count()) == ([], 0)
