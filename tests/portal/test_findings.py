"""`countersign findings`, on this machine's database and against a portal on loopback."""

import json
import os
import subprocess
import sys

import pytest
from django.core.management import call_command
from pytest_django.live_server_helper import LiveServer

from portal.embedded.layout import IMPORT_ROOT
from portal.findings import command
from reviews.errors import NotFound, Refusal
from reviews.pulls import lifecycle
from reviews.teams.tokens import issue_token
from tests.support.flaky_proxy import FlakyProxy
from tests.support.gates import on_github
from tests.support.hosted import connect_repo, hosted, proxy, repo  # noqa: F401
from tests.support.model_server import calls, comment, finish
from tests.support.pipeline import ask, drafted, sign, work
from tests.support.racing import at_once

pytestmark = on_github


@pytest.fixture
def portal(transactional_db, monkeypatch, viewer):
    monkeypatch.setenv("COUNTERSIGN_TOKEN", f" {issue_token(viewer, scope='read')}\r\n")
    monkeypatch.setattr(command, "FIRST_GAP", 0.01)
    served = LiveServer("127.0.0.1")
    with FlakyProxy(served.url) as front:
        yield front
    served.stop()


def test_it_prints_what_is_left_and_says_what_it_does_not_know(hosted, repo, model, lead, viewer, api, capsys):  # noqa: F811
    def printed(*flags):
        call_command("findings", hosted.name.upper(), f"#{ref.number}", *flags)
        out, err = capsys.readouterr()
        return out.splitlines(), err

    ref = repo.open_pull({"a.txt": "one\ntwo\n"})
    lines, said = printed()
    assert lines == [] and "There is no review" in said
    with pytest.raises(NotFound, match="knows of no pull request"):
        call_command("findings", hosted.name, "999")

    made = [
        comment(
            "It loses\ndata.",
            path="a.txt",
            line=1,
            severity="major",
            evidence=[{"path": "a.txt", "line": 2, "quote": "two"}],
        ),
        comment("A stray word.", path="a.txt", line=2, severity="minor"),
        comment("It needs a test.", severity="nit"),
    ]
    model.script = lambda talk: calls(*made, finish())
    review = drafted(hosted, ref)
    assert printed()[0] == [
        f"{review.pull}: [nit, unsigned] It needs a test.",
        "a.txt:1: [major, unsigned] It loses data.",
        "a.txt:2: [minor, unsigned] A stray word.",
    ]

    for login, quoted in (("stranger", ""), ("author", "two")):
        viewer.host_login = login
        viewer.save()
        found = api(viewer).get("/api/v1/findings/", {"repository": hosted.name, "number": ref.number}).json()
        assert [(each["line"], each["text"]) for each in found["findings"][1]["evidence"]] == [(2, quoted)]

    sign(lead, review.approval, {"type": "edit", "args": {"body": "Lost\x1b[2J\u2028data."}}, "reject", "reject")
    assert printed()[0] == ["a.txt:1: [major, signed] Lost{U+001B}[2J{U+2028}data."]
    work()
    repo.push(ref, {"a.txt": "top\none\ntwo\n"})
    lines, said = printed("--json")
    answer = json.loads("".join(lines))
    assert [(each["state"], each["body"]) for each in answer["findings"]] == [("open", "Lost\x1b[2J\u2028data.")]
    assert not answer["review"]["is_current"] and f"older commit, {review.head_sha[:8]}" in said

    review = ask(hosted, ref)
    with pytest.raises(SystemExit, match="75"):
        printed("--wait", "--timeout", "0")
    assert "still under way" in capsys.readouterr().err
    lifecycle.fail(review, "The host refused.")
    with pytest.raises(SystemExit, match="1"):
        printed()
    assert "The review failed: The host refused." in capsys.readouterr().err


def test_from_another_machine_it_waits_through_an_outage_and_writes_nothing(hosted, repo, portal, tmp_path, capsys):  # noqa: F811
    ref = repo.open_pull({"a.txt": "one\n"})
    ask(hosted, ref)
    portal.rate_limit(0)
    portal.intercept(lambda request: None, skip=1)
    portal.before(lambda: at_once(work), skip=1)
    arguments = [hosted.name, f"{hosted.url}/pull/{ref.number}", "--url", f"{portal.url}/"]
    assert command.run_remotely([*arguments, "--wait"]) == 0
    out, said = capsys.readouterr()
    assert out == "a.txt:1: [minor, unsigned] Please check this change to a.txt.\n"
    assert all(words in said for words in ("limiting requests", "queued", "did not answer"))

    home = tmp_path / "home"
    home.mkdir()
    env = {"HOME": str(home), "COUNTERSIGN_TOKEN": os.environ["COUNTERSIGN_TOKEN"], "DATABASE_URL": "nonsense"}
    program = [sys.executable, IMPORT_ROOT / "manage.py", "findings", *arguments]
    assert subprocess.run(program, env=env, cwd=home, capture_output=True, text=True, check=True).stdout == out
    # A shell drops all from an unquoted #12 on, and --url with it.
    slip = subprocess.run(program[:4], env=env, cwd=home, capture_output=True, text=True, check=False)
    assert "required: NUMBER" in slip.stderr and not list(home.iterdir())


def test_each_error_is_one_sentence_and_no_redirect_is_followed(portal, repo, monkeypatch):  # noqa: F811
    def refusal(url=portal.url):
        with pytest.raises(Refusal) as refused:
            command.run_remotely(["acme/none", "1", "--url", url])
        return refused.value.detail

    assert refusal() == "There is no repository named 'acme/none'."
    assert "address alone" in refusal("portal.example")
    portal.refuse(307, headers={"Location": f"{portal.url}/elsewhere"})
    assert "redirects to" in refusal() and len(portal.requests) == 2
    portal.refuse(200, b"<html>")
    assert "not as Countersign's API does" in refusal()
    for token, words in (("wrong", "refused COUNTERSIGN_TOKEN"), ("", "Set COUNTERSIGN_TOKEN")):
        monkeypatch.setenv("COUNTERSIGN_TOKEN", token)
        assert words in refusal()
