"""examples/deploy/check.sh lets a deploy go on only when the portal says so."""

import os
import subprocess
import threading
from pathlib import Path

import pytest
from pytest_django.live_server_helper import LiveServer

from reviews.teams.tokens import issue_token
from tests.support.record import approved
from tests.support.releases import HOSTILE
from tests.support.wire import Response, WireServer

SCRIPT = Path(__file__).parents[3] / "examples" / "deploy" / "check.sh"
PASSED = b'{"passed":true,"all_approved":true,"results":[{"commit":"abc"}],"next":null}'


def check(url, token, *arguments, seconds="60"):
    given = {"COUNTERSIGN_URL": url, "COUNTERSIGN_TOKEN": token, "COUNTERSIGN_TIMEOUT": seconds}
    done = subprocess.run([SCRIPT, *arguments], env={"PATH": os.environ["PATH"], **given}, capture_output=True)
    return done.returncode, (done.stdout + done.stderr).decode()


class OtherServer(WireServer):
    def respond(self, request):
        self.asked = request
        return Response(200, PASSED) if request.path == "/elsewhere" else self.reply


@pytest.mark.slow
def test_against_a_live_portal(app, git_repo, lead, viewer):
    token, portal = issue_token(viewer, scope="check"), LiveServer("127.0.0.1")
    try:
        good = git_repo.land(approved(app, git_repo, lead, {"a.txt": "one\n"}), "merge")
        assert check(f"{portal.url}/", f"{token}\n", "app", good, "v0")[0] == 0
        pushed = git_repo.push_to("main", {"b.txt": "one\n"}, message=HOSTILE)
        for each in (token, issue_token(viewer)):  # The second is also told the subject.
            code, said = check(portal.url, each, "app", pushed)
            assert (code, f"{pushed} is direct_push" in said, good in said) == (1, True, False), said
        code, said = check(portal.url, "cs_wrong", "app", good)
        assert (code, "HTTP 401" in said, "unknown or revoked" in said) == (1, True, True)
    finally:
        portal.stop()
    code, said = check(portal.url, token, "app", good)
    assert (code, "did not answer" in said) == (1, True)


def test_any_other_answer_refuses():
    with OtherServer() as server:
        server.reply, name = Response(200, PASSED), "@a b&to=c#$(d)"
        assert check(server.url, "cs_1", name, "-v+1")[0] == 0
        assert server.asked.query == {"repository": name, "to": "-v+1"}
        for token, commit in (("", "abc"), ('cs_1"\nlocation', "abc"), ("cs_1", "")):
            assert check(server.url, token, "app", commit)[0] == 1
        odd = [Response(200, body) for body in (b"", b"<p>Sign in</p>", PASSED[:-5], b'{"detail":%s}' % PASSED)]
        for server.reply in (*odd, Response(500, PASSED), Response(302, PASSED, {"Location": "/elsewhere"})):
            code, said = check(server.url, "cs_1", "app", "abc")
            assert (code, "Refused: " in said) == (1, True)

        server.reply = Response(
            200, b'{"passed":false,"obstacles":["It is \\"part-way]\\"."],"results":[],"next":null}'
        )
        assert "part-way]" in check(server.url, "cs_1", "app", "abc")[1]
        server.reply = Response(200, PASSED, drips_until=threading.Event())
        code, said = check(server.url, "cs_1", "app", "abc", seconds="0.3")
        server.reply.drips_until.set()
        assert (code, "did not answer" in said) == (1, True)
