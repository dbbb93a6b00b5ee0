"""What the model is shown of a real git repository."""

import json

import pytest

from agent.diff.parse import parse_diff
from agent.llm import prompts
from reviews.hosts.limits import TooLarge
from reviews.hosts.mirror.reading import CommitReader
from reviews.hosts.mirror.workspace import MirrorWorkspace
from tests.agent.harness import AWS_KEY, numbered
from tests.support.forges import Symlink
from tests.support.git_repo import GitRepo
from tests.support.model_server import Call, calls, turns

PRICES = "def total(items):\n    return sum(items)\n"
IMPORT = "from shop.prices import total\n"
CHANGE = {"shop/prices.py": PRICES.replace("(items):", "(items, tax):")}


@pytest.fixture
def ask(review, server, tmp_path):
    """Reviews `change` on top of `base`, and returns the report. The model makes the calls `made`."""

    def run(base, *made, change=CHANGE, **fields):
        repo = GitRepo(tmp_path / "app", {"shop/prices.py": PRICES, **base})
        head = repo.commit("change", change, parent="main")
        files = parse_diff(repo.run("diff", "main", head).decode())
        job = review(script=turns(calls(*made)) if made else turns(), files=files, **fields)
        reader = CommitReader("app", repo.url)
        workspace = MirrorWorkspace(repo.host, reader, None, head=head, base=repo.git("rev-parse", "main"))
        return job.advance(workspace=workspace, mirror=workspace).report

    return run


def said(server, role):
    return "\n".join(server.requests[-1].said_by(role))


def test_a_search_names_every_matching_file_and_shows_two_lines_around_the_first_hits(ask, server):
    base = {f"f{number:03}.txt": "a\nb\nc\nthe Needle\nd\ne\nf\n" for number in range(150)}
    ask({**base, "vendor/a.txt": "needle\n"}, Call("search_files", {"query": "needle"}))
    result = said(server, "tool")
    assert result.startswith("f000.txt:4\n  2- b\n  3- c\n  4: the Needle\n  5- d\n  6- e\nf001.txt:4\n")
    assert [row for row in result.split("\n") if row[0] != " "] == [*(f"{path}:4" for path in base), "vendor/a.txt:1"]


@pytest.mark.parametrize(
    "call",
    [
        Call("search_files", {"query": "hush"}),
        Call("find_symbol", {"name": "hush"}),
        Call("search_files", {"query": AWS_KEY[:8]}),
    ],
)
def test_a_search_finds_neither_an_ignored_file_nor_a_secret(ask, server, call):
    base = {"private/a.py": f"{IMPORT}def hush():\n    total()\n", "b.py": f"{IMPORT}total('{AWS_KEY}')\n"}
    ask(base, call, ignore="private/")
    assert said(server, "tool") in ("No match.", "No definition was found.\nNo use was found.")
    assert "- b.py:2: total('[redacted]')" in said(server, "user")
    assert "private/" not in said(server, "user")


def test_a_symbol_is_shown_with_its_definition_and_its_uses(ask, server):
    base = {"pay.py": "# The total\nprint(total([1]))\n", "README.md": "The total\n"}
    ask(base, Call("find_symbol", {"name": "prices.total()"}))
    assert said(server, "tool") == (
        "total is defined in shop/prices.py, lines 1-2:\n1 def total(items, tax):\n2     return sum(items)\n"
        "Used, by this name:\npay.py:2\n  2: print(total([1]))\n"
        "No parser reads 1 more files that hold this word; use search_files."
    )


def test_a_read_ends_at_its_end_line_and_a_link_is_named(ask, server):
    reads = [{"path": "a.txt", "start_line": 2, "end_line": 3}, {"path": "alias.py"}]
    ask({"a.txt": numbered(9), "alias.py": Symlink("shop/prices.py")}, *(Call("read_file", each) for each in reads))
    assert said(server, "tool") == "2 value_2 = 2\n3 value_3 = 3\nThat is a symbolic link to shop/prices.py."


def test_the_first_message_shows_the_callers_and_names_each_hunks_function(ask, server):
    base = {
        "far/away.py": "from shop.prices import total\n\nprint(total([1]))\ntotal([2])\n",
        "far/alias.py": "from shop.prices import total as add\nmap(add, [])\n",
        "far/prose.py": "# total()\n",
        "far/other.js": "total();\n",
    }
    ask(base)
    assert (
        "total in shop/prices.py (first line changed):\n- far/away.py:3, 4: print(total([1]))\n"
        "- far/alias.py:2 (no call): map(add, [])\n\n"
    ) in said(server, "user")
    assert "\n@@ in total\n1 -def total(items):" in said(server, "user")


def test_the_callers_of_a_deleted_files_functions_are_shown(ask, server):
    ask({"pay.py": f"{IMPORT}total([1])\n"}, change={"shop/prices.py": None})
    assert "total in shop/prices.py (removed or renamed):\n- pay.py:2: total([1])" in said(server, "user")


def test_callers_past_the_budget_are_counted(ask, server):
    ask({f"{'deep/' * 20}{number}.py": f"{IMPORT}total([1])\n" for number in range(100)})
    section = said(server, "user").partition(prompts.HEADINGS["callers"])[2].partition("\n## ")[0]
    assert len(section) < 9700
    assert section.endswith(f"- and up to {100 - section.count('- deep/')} more files; use find_symbol\n")


def test_every_kind_of_instruction_file_is_read_and_each_text_once(ask, server):
    rule = "---\ndescription: A rule\nglobs: {}\nalwaysApply: {}\n---\n{}\n".format
    base = {
        "AGENTS.md": Symlink("docs/guide.md"),
        "docs/guide.md": "Rule one.\n",
        "CLAUDE.md": "@AGENTS.md\n",
        "GEMINI.md": "Rule one.\r\n",
        ".github/copilot-instructions.md": "Rule two.",
        ".cursorrules": "Rule three.",
        ".cursor/rules/always.mdc": rule("", "true", "Rule four."),
        ".cursor/rules/code/python.mdc": rule("*.rb, **/*.{py,pyi}", "false", "Rule five."),
        ".cursor/rules/go.mdc": rule('["*.go"]', "false", "Not for Python."),
        ".cursor/rules/manual.mdc": rule("", "false", "Not unless asked."),
        "shop/CLAUDE.md": "Rule six.",
        "web/CLAUDE.md": "Not for the shop.",
    }
    report = ask(base, change={**CHANGE, "GEMINI.md": "Not from the head."})
    system = said(server, "system").removeprefix(prompts.SYSTEM)
    assert [system.count(f"Rule {word}.") for word in ("one", "two", "three", "four", "five", "six")] == [1] * 6
    assert "Not " not in system and "alwaysApply" not in system and "@AGENTS" not in system
    assert report.instruction_files == [
        *("AGENTS.md", ".cursor/rules/always.mdc", ".cursor/rules/code/python.mdc", ".cursorrules"),
        *(".github/copilot-instructions.md", "shop/CLAUDE.md"),
    ]


def test_an_instruction_file_that_is_ignored_or_leads_nowhere_is_not_listed_as_used(ask):
    base = {
        "AGENTS.md": Symlink("private/a.md"),
        "private/a.md": "Hush.",
        "CLAUDE.md": Symlink("../a.md"),
        "GEMINI.md": Symlink("GEMINI.md"),
        ".cursorrules": "Hush.",
    }
    assert ask(base, ignore="private/\n.cursorrules").instruction_files == []


def test_other_agents_instructions_cannot_overflow_a_small_context(ask, server):
    ask({"CLAUDE.md": "one " * 8000, "GEMINI.md": "two " * 8000}, provider="ollama")
    assert 13_000 < len(said(server, "system")) - len(prompts.SYSTEM) < 14_000


@pytest.mark.parametrize("thorough", [False, True])
def test_only_a_thorough_review_asks_for_duplication_and_dead_code(review, server, thorough):
    report = review(thorough=thorough).advance().report
    assert (prompts.THOROUGH in said(server, "system")) == thorough
    assert (report.prompt_version != prompts.VERSION) == thorough


def notebook(indent, last="plot(11)", image="iVBORw0KGgo" * 5000):
    output = {"data": {"image/png": image, "text/plain": ["<Figure>\n", "size"]}, "output_type": "display_data"}
    sources = [*(f"plot({number})" for number in range(11)), last]
    cells = [{"cell_type": "code", "metadata": {}, "outputs": [output], "source": [code]} for code in sources]
    return json.dumps({"cells": cells, "metadata": {}, "nbformat": 4}, indent=indent) + "\n"


@pytest.mark.parametrize("indent", [1, 2, None])
def test_a_notebook_is_read_as_its_code_without_outputs(review, server, indent):
    text = notebook(indent)
    reads = calls(Call("read_file", {"path": "a.ipynb"}), Call("search_files", {"query": "Figure"}))
    review({"a.ipynb": text}, script=turns(reads)).advance()

    assert len(server.requests) == 2
    assert "iVBOR" not in server.requests[-1].text and "<Figure>" not in server.requests[-1].text
    line = next(number for number, row in enumerate(text.split("\n"), start=1) if "plot(11)" in row)
    assert "plot(11)" in dict(server.requests[0].added_lines["a.ipynb"])[line]
    assert all(f"plot({number})" in said(server, "tool") for number in range(12))


def test_an_edited_notebook_shows_the_changed_code_and_not_the_changed_plots(review, server):
    review({"a.ipynb": notebook(1, "plot(99)", "R0lGODlh" * 5000)}, {"a.ipynb": notebook(1)}).advance()
    assert server.requests[0].added_lines["a.ipynb"][-1][1].strip() == '"plot(99)"'
    assert len(server.requests[0].said_by("user")[0]) < 2000


def test_a_search_that_git_cannot_finish_makes_the_review_partial_and_does_not_fail_it(ask, server, monkeypatch):
    def too_large(*arguments):
        raise TooLarge("The search's result", 2**20)

    monkeypatch.setattr(CommitReader, "files_naming", too_large)
    assert ask({}).search_gap.startswith("The search's result is larger than 1 MB")
    assert prompts.NOTES["partial"] in said(server, "user")
