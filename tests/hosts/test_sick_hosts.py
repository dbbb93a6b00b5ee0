"""Hosts that hang or drip: the deadline on a whole request, and the circuit breaker."""

import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import islice

import pytest

from reviews.hosts.protocol import HostUnavailable
from reviews.hosts.remote import api, breaker
from reviews.hosts.remote.callers import Caller, calling_as
from tests.support.sick_server import DRIPPING_BODY, DRIPPING_HEADERS, SickServer
from tests.support.stack import PATIENCE, wait_for
from tests.support.wire import Response, WireServer


class Held(WireServer):
    """Answers no request until `answering` is set."""

    def __init__(self):
        self.answering = threading.Event()
        super().__init__()

    def respond(self, request):
        self.answering.wait(PATIENCE)
        return Response(200, {})


def client_of(server):
    return api.Api("Host", server.url, "", lambda: "token")


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(breaker, "_breakers", {})
    monkeypatch.setattr(breaker, "SHORTEST_STALL_SECONDS", 0.05)
    monkeypatch.setattr(breaker, "TRIAL_GAP_SECONDS", (600, 600))


@pytest.fixture
def held():
    with ThreadPoolExecutor(8) as threads, Held() as server:
        server.threads = threads
        yield server
        server.answering.set()


@pytest.mark.parametrize("opening", [b"", DRIPPING_HEADERS, DRIPPING_BODY], ids=["silence", "headers", "body"])
def test_the_deadline_covers_the_whole_request(opening, monkeypatch):
    monkeypatch.setattr(api, "MAX_SECONDS", 0.15)
    with SickServer(opening) as server:
        with pytest.raises(HostUnavailable, match="did not answer in time"):
            client_of(server).get("/")
        wait_for(lambda: not server.open, "the client to hang up")


def test_a_connection_that_was_kept_open_is_cut_off_too(held):
    held.answering.set()
    client_of(held).get("/")
    held.answering.clear()
    with calling_as(Caller(seconds=0.05)), pytest.raises(HostUnavailable, match="did not answer in time"):
        client_of(held).get("/")
    assert len(held.connections) == 1


def test_a_caller_can_shorten_it_and_a_write_is_then_given_time_to_finish(held):
    with calling_as(Caller(seconds=0.05)), pytest.raises(HostUnavailable) as raised:
        client_of(held).write("POST", "/")
    assert raised.value.retry_after == 30


def test_a_stalled_host_keeps_one_thread_gets_no_more_requests_and_recovers_at_its_first_answer(held):
    calls = [held.threads.submit(client_of(held).get, "/") for _ in range(8)]
    dropped = list(islice(as_completed(calls, PATIENCE), 7))
    assert {str(call.exception()) for call in dropped} == {f"{client_of(held).source} is not answering."}

    for method in ("GET", "POST"):
        with pytest.raises(HostUnavailable, match="is not answering"):
            client_of(held).write(method, "/unsent")
    with Held() as other:
        other.answering.set()
        assert client_of(other).get("/").status == 200

    held.answering.set()
    (oldest,) = set(calls) - set(dropped)
    assert (oldest.result().status, client_of(held).get("/").status) == (200, 200)
    assert "/unsent" not in [request.path for request in held.requests]


def test_a_trial_request_finds_that_the_host_is_back(held, monkeypatch):
    monkeypatch.setattr(breaker, "TRIAL_GAP_SECONDS", (0, 0))
    for _ in range(2):
        with calling_as(Caller(seconds=0.06)), pytest.raises(HostUnavailable):
            client_of(held).get("/")
    held.answering.set()
    assert client_of(held).get("/").status == 200


def test_a_write_that_was_sent_is_never_dropped_and_no_more_join_it(held, monkeypatch):
    monkeypatch.setattr(breaker, "TRIAL_GAP_SECONDS", (0, 0))
    writes = [held.threads.submit(client_of(held).write, "POST", "/") for _ in range(2)]
    wait_for(lambda: len(held.requests) == 2, "both writes")
    for method in ("GET", "POST"):
        with pytest.raises(HostUnavailable, match="is not answering"):
            client_of(held).write(method, "/")
    held.answering.set()
    assert [write.result().status for write in writes] == [200, 200]
    assert [request.method for request in held.requests].count("POST") == 2
