"""Clients that stall, with no proxy in front of the real web server."""

import socket
import sys
from contextlib import ExitStack, closing

import pytest

from portal.embedded.layout import IMPORT_ROOT
from reviews.hosts.webhooks import MAX_BODY_BYTES
from tests.support.stack import PATIENCE, SplitStack, wait_for

pytestmark = pytest.mark.slow

HEAD = b"POST /api/v1/reviews/ HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
OLD_MIRROR = "mirrors/1.git"
STALLS = {
    "before the request": b"",
    "in the headers": HEAD,
    "in the body": HEAD + b"Content-Length: 100\r\n\r\n{",
    "in a chunked body": HEAD + b"Transfer-Encoding: chunked\r\n\r\n10\r\n{",
}
SERVE_WITH_DEADLINE = """
import os
from portal import cli, web_server
web_server.REQUEST_SECONDS = float(os.environ["DEADLINE"])
cli.main()
"""


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with closing(SplitStack(tmp_path_factory.mktemp("web"))) as stack:
        stack.start_servers()
        (stack.data_dir / OLD_MIRROR).mkdir(parents=True)
        stack.lead = stack.add_user("lead", "--team", "web", "--role", "approver")
        yield stack


def serve(stack, deadline):
    if stack.env.get("DEADLINE") != str(deadline):
        stack.parts["web"].kill()
        stack.env |= {"DEADLINE": str(deadline), "PYTHONPATH": str(IMPORT_ROOT)}
        stack.program = (sys.executable, "-c", SERVE_WITH_DEADLINE)
        stack.parts["web"].start()
        stack.wait_until_ready()


def stalled(stack, sent):
    client = socket.create_connection(("127.0.0.1", stack.port), timeout=PATIENCE)
    client.sendall(sent)
    return client


def test_others_are_answered_while_thirty_clients_stall_at_each_point(stack):
    serve(stack, deadline=3600)
    with ExitStack() as clients:
        waiting = [clients.enter_context(stalled(stack, sent)) for sent in STALLS.values() for _ in range(30)]
        assert stack.readiness() == 200
        assert stack.lead.read("reviews/")["results"] == []

        waiting[60].sendall(b" " * 98 + b"}")  # One that was only slow is still served.
        assert waiting[60].recv(100).startswith(b"HTTP/1.1 401")


def test_a_machine_with_only_a_web_server_cleans_up_its_mirrors(stack):
    serve(stack, deadline=3600)
    wait_for(lambda: not (stack.data_dir / OLD_MIRROR).exists(), "the mirror to be deleted")


def test_a_chunked_body_is_read_and_one_past_the_limit_is_refused(stack):
    serve(stack, deadline=3600)
    json = {"Content-Type": "application/json"}
    reply = stack.lead.post("reviews/", content=iter([b'{"repository":', b' "nowhere"}']), headers=json)
    assert reply.status_code == 404, reply.text
    reply = stack.lead.post("reviews/", content=b" " * (MAX_BODY_BYTES + 1), headers=json)
    assert (reply.status_code, reply.json()["code"]) == (413, "too_large")


def test_a_request_that_is_not_whole_by_its_deadline_is_dropped_even_if_it_drips(stack):
    serve(stack, deadline=1)
    with ExitStack() as clients:
        waiting = [clients.enter_context(stalled(stack, sent)) for sent in STALLS.values() if sent]
        dripping = clients.enter_context(stalled(stack, HEAD + b"X-Slow: "))

        def is_dropped():
            try:
                dripping.sendall(b"a")
            except OSError:
                return True
            return False

        wait_for(is_dropped, "the dripping client to be dropped")
        assert [client.recv(100) for client in waiting] == [b""] * len(waiting)
    assert stack.readiness() == 200
    assert "Traceback" not in stack.output
