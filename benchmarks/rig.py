"""A whole portal with default settings, a loopback model behind the real Gemini client, and changes to review."""

import itertools
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import httpx
import psycopg

from tests.support.git_repo import GitRepo
from tests.support.model_server import Call, Conversation, ModelServer, Reply, calls, comment, finish
from tests.support.stack import UNDER_WAY, Api, SplitStack

Item = TypeVar("Item")
Result = TypeVar("Result")

WORKERS = ("drafts", "posts", "chores")
PATIENCE = 300
CLIENTS = 8
# The server closes a connection after 2 idle seconds. A browser that meets that moment retries, and httpx does not.
LIMITS = httpx.Limits(keepalive_expiry=1)
SMALL_PATH = "billing/orders.py"


def python_source(functions: range, name: str = "order") -> str:
    """Four lines for each function."""
    body = "def {0}_total_{1}(items):\n    return sum(item.price for item in items) * {1}\n\n\n"
    return "".join(body.format(name, number) for number in functions)


BASE = {SMALL_PATH: python_source(range(30)), "README.md": "# Billing\n"}
_change_numbers = itertools.count()


def small_change() -> dict[str, str]:
    """A diff of 2 KB. Each differs by a line, or the portal would follow them all as copies of one change."""
    return {SMALL_PATH: f"{python_source(range(54))}CHANGE = {next(_change_numbers)}\n"}


def read_then_comment(talk: Conversation) -> Reply:
    """Three calls, as the bare graph makes: two read tools, a comment on each file, and the call to finish."""
    if talk.turn == 0:
        return calls(Call("get_diff"), Call("get_ci_status"))
    if talk.turn > 1:
        return calls(finish())
    return calls(*_comments(talk))


def comment_and_finish(talk: Conversation) -> Reply:
    """One call, as the prompt asks for."""
    return calls(*_comments(talk), finish("It adds a total for each kind of order."))


def _comments(talk: Conversation) -> list[Call]:
    firsts = {path: lines[0][0] for path, lines in talk.added_lines.items() if lines}
    return [comment(f"A price of None raises here in {path}.", path=path, line=n) for path, n in firsts.items()]


def together(function: Callable[[Item], Result], items: Sequence[Item], clients: int = CLIENTS) -> list[Result]:
    with ThreadPoolExecutor(clients) as pool:
        return list(pool.map(function, items))


def seconds_until(condition: Callable[[], object], began: float, patience: float = 60) -> float:
    while not condition():
        assert time.perf_counter() - began < patience, "It never happened."
        time.sleep(0.002 + (time.perf_counter() - began) / 100)
    return time.perf_counter() - began


class Rig:
    """Everything is asked for over HTTP. Progress is watched in SQL, where watching costs the portal least."""

    def __init__(self, stack: SplitStack, model: ModelServer, database: psycopg.Connection[Any]) -> None:
        self.stack, self.model, self.database = stack, model, database

    @cached_property
    def lead(self) -> Api:
        token = self.stack.add_user("lead", "--team", "web", "--role", "approver").token
        return self.stack.api(token, limits=LIMITS)

    @cached_property
    def repository(self) -> GitRepo:
        repository = GitRepo(self.stack.directory / "app", BASE, bare=True)
        self.stack.run("repo", "add", repository.url, "--team", "web")
        return repository

    def branches(self, count: int) -> list[str]:
        return [self.repository.open_pull(small_change()).head_ref for _ in range(count)]

    def request(self, branch: str) -> str:
        return self.lead.request_review(self.repository.name, base="main", head=branch)

    def value(self, query: str, *parameters: object) -> Any:
        return self.database.execute(query, parameters or None).fetchall()[0][0]

    def wait_for(self, reviews: Sequence[str], status: str, meanwhile: Callable[[], object] = lambda: None) -> None:
        query = "SELECT status, error FROM pulls_review WHERE id = ANY(%s::uuid[]) AND status <> %s"
        began = time.monotonic()
        while others := self.database.execute(query, [list(reviews), status]).fetchall():
            waited = time.monotonic() - began
            assert waited < PATIENCE and all(each in UNDER_WAY for each, _ in others), f"Not {status}: {set(others)}"
            meanwhile()
            time.sleep(min(0.003 * len(reviews) + waited / 100, 0.05))

    def approve(self, review: str) -> float:
        """Reads the approval, approves it, and returns the seconds from sending that to the recorded post."""
        approval_id = self.value("SELECT approval_id FROM pulls_review WHERE id = %s", review)
        approval = self.lead.read(f"approvals/{approval_id}/")
        decisions = [{"proposal": proposal["id"], "type": "approve"} for proposal in approval["proposals"]]
        began = time.perf_counter()
        body = {"digest": approval["digest"], "decisions": decisions}
        self.lead.post(f"approvals/{approval_id}/decisions/", json=body).raise_for_status()
        self.wait_for([review], "posted")
        return time.perf_counter() - began

    def finish(self, review: str) -> None:
        self.wait_for([review], "waiting")
        self.approve(review)

    def warm_up(self) -> None:
        """The first reviews pay for imports and connections."""
        for branch in self.branches(3):
            self.finish(self.request(branch))

    def wait_until_idle(self) -> None:
        """A review is still due after its post, until the head has been checked again and its checkpoints are gone."""
        deadline = time.monotonic() + PATIENCE
        while self.value("SELECT count(*) FROM jobs_job WHERE kind = 'review'"):
            assert time.monotonic() < deadline, "The workers still owe something."
            time.sleep(0.003)


@contextmanager
def rig(*, started: bool = True, **env: str) -> Iterator[Rig]:
    """Unless `started`, only PostgreSQL and Redis run, with the tables made."""
    with tempfile.TemporaryDirectory(prefix="countersign-benchmark-") as folder:
        model = ModelServer(read_then_comment, record=False)
        with model, closing(SplitStack(Path(folder), env=model.environment("gemini") | env)) as stack:
            if started:
                stack.start()
            else:
                stack.start_servers()
                stack.run("setup")
            with psycopg.connect(stack.database_url, autocommit=True) as database:
                yield Rig(stack, model, database)
