# ruff: noqa: B023
"""What a small review costs in SQL, so that a new feature has to pay for itself.

The count has Django's statements and the checkpointer's, without BEGIN, COMMIT and the pool's pings.
"""

import psycopg
import pytest

from tests.support.model_server import Call, calls, comment, turns
from tests.support.pipeline import work


@pytest.fixture
def statements(monkeypatch):
    sent = []

    def counted(send):
        def count(cursor, statement, *values, **options):
            if statement:
                sent.append(statement)
            return send(cursor, statement, *values, **options)

        return count

    for name in ("execute", "executemany", "copy"):
        monkeypatch.setattr(psycopg.Cursor, name, counted(getattr(psycopg.Cursor, name)))
    return sent


def test_a_small_review_from_request_to_post(repository, git_repo, model, lead, api, statements):
    model.script = turns(calls(comment("This is wrong.", path="run.py", line=1), Call("finish_review", {})))
    client, counts = api(lead), {}

    def step(name, act):
        statements.clear()
        result = act()
        counts[name] = len(statements)
        return result

    for number in range(2):  # The first one also stores what the base says.
        ref = git_repo.open_pull({"run.py": f"x = {number}\n"})
        asked = {"repository": repository.name, "base": ref.base_ref, "head": ref.head_ref}
        url = f"/api/v1/reviews/{step('request', lambda: client.post('/api/v1/reviews/', asked)).json()['id']}/"
        step("draft", work)
        approval = client.get("/api/v1/approvals/", {"status": "pending"}).json()["results"][0]
        decisions = [{"proposal": each["id"], "type": "approve"} for each in approval["proposals"]]
        signed = {"digest": approval["digest"], "decisions": decisions}
        step("decide", lambda: client.post(f"/api/v1/approvals/{approval['id']}/decisions/", signed))
        step("post", work)
        assert client.get(url).json()["status"] == "posted"

    assert counts == {"request": 15, "draft": 84, "decide": 14, "post": 44}
