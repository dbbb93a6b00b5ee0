"""What a small review costs in SQL, so that a new feature has to pay for itself.

The count has Django's statements and the checkpointer's, without the sweep, BEGIN, COMMIT and the pool's pings.
"""

import psycopg
import pytest

from reviews.jobs.kinds import Kind
from tests.support.model_server import Call, calls, comment, turns
from tests.support.pipeline import swept, take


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


def job():
    [message] = (each for each in swept() if each.kind == Kind.REVIEW)
    return message


def test_a_small_review_from_request_to_post(repository, git_repo, model, lead, api, statements):
    model.script = turns(calls(comment("This is wrong.", path="run.py", line=1), Call("finish_review", {})))
    client, counts = api(lead), {}

    def step(name, act, *arguments):
        statements.clear()
        result = act(*arguments)
        counts[name] = len(statements)
        return result

    for number in range(2):  # The first one also stores what the base says.
        ref = git_repo.open_pull({"run.py": f"x = {number}\n"})
        asked = {"repository": repository.name, "base": ref.base_ref, "head": ref.head_ref}
        review = step("request", client.post, "/api/v1/reviews/", asked).json()
        step("draft", take, job())
        approval = client.get("/api/v1/approvals/", {"status": "pending"}).json()["results"][0]
        decisions = [{"proposal": each["id"], "type": "approve"} for each in approval["proposals"]]
        signed = {"digest": approval["digest"], "decisions": decisions}
        step("decide", client.post, f"/api/v1/approvals/{approval['id']}/decisions/", signed)
        step("post", take, job())
        assert client.get(f"/api/v1/reviews/{review['id']}/").json()["status"] == "posted"

    assert counts == {"request": 15, "draft": 81, "decide": 18, "post": 38}
