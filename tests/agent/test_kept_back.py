"""No text of a skipped file reaches a model, whatever path it now has."""

from dataclasses import replace

import pytest

from agent.advice import answer_question, draft_reply
from agent.contract import Earlier, Finding, LastRead, ModelFailed, OpenFinding, Remark, ReviewFailed, SentBack
from agent.diff.model import Anchor
from agent.diff.parse import parse_diff
from agent.files.ignore import MOVED
from agent.files.kept_back import COPIED
from reviews.hosts.mirror.reading import CommitReader
from reviews.hosts.mirror.workspace import MirrorWorkspace
from tests.agent.harness import diff_of
from tests.support.forges import Symlink
from tests.support.git_repo import GitRepo
from tests.support.model_server import Call, calls, question, turns

ROWS = "".join(f"total(HIDDEN_{number}, {number * 7919})\n" for number in range(20))
ROW = ROWS.split("\n")[0]
OTHER = "".join(f"other_{number} = 'nothing of note at all'\n" for number in range(60))
PRICES = {"prices.py": "def total(name, amount):\n    return amount\n"}
EDIT = {"prices.py": "def total(name, amount, tax=0):\n    return amount + tax\n"}
PRIVATE = {"private/pay.py": ROWS}
LOOKS = calls(
    *(Call(tool, {"path": path}) for tool in ("read_file", "get_diff") for path in ("pay.py", "./private//pay.py")),
    Call("search_files", {"query": "total("}),
    Call("find_symbol", {"name": "total"}),
)


def sent(server):
    return "\n".join(each.text for each in server.requests)


@pytest.fixture
def start(review, tmp_path):
    """A review, with `private/` skipped, of a change in a real repository. `later` is committed to the base."""

    def run(base, change, *, later=None, has_mirror=True, script=None, **fields):
        repo = GitRepo(tmp_path / "app", {**PRICES, **base})
        head = repo.commit("change", {**EDIT, **change}, parent="main")
        files = parse_diff(repo.run("diff", "--find-renames", "main", head).decode())
        job = review(script=script or turns(LOOKS), files=files, ignore="private/", **fields)
        tip = repo.commit("main", later or {})
        workspace = MirrorWorkspace(repo.host, CommitReader("app", repo.url), None, head=head, base=tip)
        job.run = replace(job.run, workspace=workspace, mirror=workspace if has_mirror else None)
        return job

    return run


def unread(job):
    return {each.path: each.reason for each in job.advance().report.coverage if not each.reviewed}


@pytest.mark.parametrize("has_mirror", [True, False])
@pytest.mark.parametrize(
    ("base", "change", "later", "reason"),
    [
        (PRIVATE, {"private/pay.py": None, "pay.py": ROWS + "more = 1\n"}, None, MOVED),
        (PRIVATE, {"private/pay.py": None, "pay.py": ROWS}, None, "renamed with no change to its lines"),
        (PRIVATE, {"private/pay.py": None, "pay.py": ROWS[:150] + "\n" + OTHER}, None, COPIED),
        (PRIVATE, {"pay.py": ROWS.replace("\n", "\r\n")}, None, COPIED),
        ({**PRIVATE, "pay.py": OTHER}, {"pay.py": OTHER + ROWS}, None, COPIED),
        ({"pay.py": ROWS}, {"pay.py": None, "private/pay.py": ROWS + OTHER}, None, COPIED),
        ({"pay.py": ROWS}, {"pay.py": ROWS + "more = 1\n"}, {"pay.py": None, **PRIVATE}, COPIED),
        (PRIVATE, {"pay.py": Symlink("private/pay.py")}, None, "a link to private/pay.py"),
    ],
    ids=["moved", "only moved", "rewritten", "copied", "pasted", "moved in", "moved on the base", "linked"],
)
def test_a_skipped_files_text_is_kept_back_under_any_path(start, server, base, change, later, reason, has_mirror):
    assert unread(start(base, change, later=later, has_mirror=has_mirror))["pay.py"] == reason
    assert "amount + tax" in sent(server) and len(server.requests[-1].said_by("tool")) == len(LOOKS.calls)
    assert "HIDDEN" not in sent(server)


@pytest.mark.parametrize("has_mirror", [True, False])
def test_text_that_is_also_outside_skipped_files_keeps_nothing_back(start, has_mirror):
    licence = "".join(f"# Clause {number} of the licence, which every file here carries.\n" for number in range(12))
    base = {"private/__init__.py": licence, "private/copy.py": OTHER, "old.py": OTHER + ROWS, "main.py": licence}
    new = {"new.py": licence + "x = 1\n", "old.py": ROWS, "moved.py": OTHER, "private/sample.py": EDIT["prices.py"]}
    assert list(unread(start(base, new, has_mirror=has_mirror))) == ["private/sample.py"]


def test_an_instruction_file_that_is_skipped_is_not_read_through_a_link(start, server):
    report = start({"private/AGENTS.md": ROWS, "AGENTS.md": Symlink("private/AGENTS.md")}, {}).advance().report
    assert not report.instruction_files and "HIDDEN" not in sent(server)


@pytest.mark.parametrize("change", [{}, {"pay.py": OTHER}], ids=["taken out", "replaced"])
def test_an_earlier_push_that_held_a_copy_is_not_quoted(start, server, change):
    start(PRIVATE, change, last_decided=diff_of({"pay.py": ROWS, "gone.txt": "Was here.\n"})).advance()
    assert "Was here." in sent(server) and "HIDDEN" not in sent(server)


def test_findings_that_are_about_a_skipped_file_or_quote_it_are_not_shown(start, server):
    findings = [
        Finding("HIDDEN", path="private/other.py", line=1),
        Finding("HIDDEN", path="pay.py", line=1),
        Finding("In `private/other.py`, line 3:\n\nHIDDEN"),
        Finding(f"This does not fit `{ROW}`.", path="prices.py", line=1),
        Finding(f"See:\n> +{ROW}"),
        Finding("Mind the tax.", path="prices.py", line=1),
    ]
    threads = [OpenFinding(number, each) for number, each in enumerate(findings)]
    threads.append(OpenFinding(9, findings[-1], [Remark("author", f"```\n{ROW}\n```")]))
    job = start(
        PRIVATE,
        {"private/pay.py": None, "pay.py": ROWS + "more = 1\n"},
        earlier=[Earlier(each, "rejected") for each in findings],
        open_findings=threads,
        last_read=LastRead("a" * 40, "another", "", [], findings[:-1]),
    )
    job.advance()
    assert sent(server).count("Mind the tax.") == 2 * len(server.requests) and "HIDDEN" not in sent(server)

    server.requests = []
    for thread in (*threads[:-2], threads[-1]):
        with pytest.raises(ReviewFailed, match="does not go to a model"):
            draft_reply(job.run, thread)
        with pytest.raises(ReviewFailed, match="does not go to a model"):
            answer_question(job.run, "Why?", None, "", thread)
    with pytest.raises(ReviewFailed, match="does not go to a model"):
        answer_question(job.run, "Why?", Anchor("pay.py", 1), "", None)
    assert server.requests == []
    answer_question(job.run, "What does it change?", None, "", None)
    assert "amount + tax" in sent(server) and "HIDDEN" not in sent(server)


def test_a_linters_draft_on_a_skipped_file_is_sent_back_without_its_words(start, server):
    job = start({}, PRIVATE, uploaded=[Finding("HIDDEN_0 is undefined.", "lint", "private/pay.py", 1)])
    paused = job.advance()
    job.answer(paused, sent_back=[SentBack(paused.findings[0], "Say it kindly.")])
    assert "Say it kindly." in sent(server) and "HIDDEN" not in sent(server)


def test_a_conversation_about_a_file_that_is_now_skipped_does_not_go_on(start, server):
    job = start({}, {"pay.py": ROWS}, script=turns(calls(question("Why?"))))
    asked = job.advance()
    job.brief, server.requests = replace(job.brief, ignore="pay.py"), []
    with pytest.raises(ModelFailed, match=r"begun to skip pay\.py"):
        job.answer(asked, reply="Because.")
    assert server.requests == []
