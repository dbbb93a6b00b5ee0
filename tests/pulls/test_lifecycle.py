import ast
import re
from pathlib import Path

import pytest

from reviews.approvals.agents import update_agent
from reviews.connections.repositories import save_repository
from reviews.errors import Forbidden
from reviews.jobs.kinds import Kind
from reviews.pulls import lifecycle
from reviews.pulls.models import Review
from tests.support.factories import AgentFactory
from tests.support.pipeline import fresh, jobs

ROOT = Path(__file__).parents[2]


def test_a_move_outside_the_table_is_refused_and_changes_nothing(waiting_review):
    with pytest.raises(lifecycle.IllegalMove, match="from waiting to queued"):
        lifecycle.make_due(waiting_review, status="queued")
    assert (fresh(waiting_review).status, list(jobs(Kind.REVIEW))) == ("waiting", [])


def test_only_the_state_machine_writes_a_reviews_status():
    writers = {
        path.name
        for path in (ROOT / "reviews" / "pulls").rglob("*.py")
        if path.parent.name != "threads"  # An answer has a status of its own.
        for call in ast.walk(ast.parse(path.read_text()))
        if isinstance(call, ast.Call) and re.search(r"(change|update|make_due|postpone)$", ast.unparse(call.func))
        if any(keyword.arg == "status" for keyword in call.keywords)
    }
    assert writers == {"lifecycle.py"}


def test_the_manual_lists_the_moves_of_the_table():
    rows = re.findall(r"(?m)^\| `(\w+)` \| [^|]+ \| (.*) \|$", (ROOT / "docs" / "architecture.md").read_text())
    listed = {status: set(re.findall(r"`(\w+)`", moves)) for status, moves in rows if status in Review.Status}
    assert listed == lifecycle.MOVES


def test_only_an_admin_changes_a_repository_or_an_agent(repository, senior):
    with pytest.raises(Forbidden):
        save_repository(actor=senior, repository=repository)
    with pytest.raises(Forbidden):
        update_agent(actor=senior, agent=AgentFactory(team=repository.team))
