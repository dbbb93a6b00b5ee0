"""Whole processes, beside one host that hangs and one that drips its headers."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.connected import connect, copy_to, send_webhook
from tests.support.fake_github import FakeGitHub
from tests.support.pipeline import BUGGY
from tests.support.sick_server import DRIPPING_HEADERS, SickServer
from tests.support.smtp import MailServer
from tests.support.stack import SplitStack, wait_for

pytestmark = pytest.mark.slow


def test_they_are_refused_and_reported_while_another_host_is_served(tmp_path):
    with (
        FakeGitHub() as github,
        MailServer() as smtp,
        SickServer() as hanging,
        SickServer(DRIPPING_HEADERS) as dripping,
    ):
        env = {"EMAIL_URL": smtp.url, "COUNTERSIGN_POLL_SECONDS": "2", "COUNTERSIGN_SETTLE_SECONDS": "1"}
        with SplitStack(tmp_path, env=env) as stack, ThreadPoolExecutor(20) as threads:
            lead = stack.add_user(
                "lead", "--team", "web", "--role", "approver", "--email", "lead@example.com", "--admin"
            )
            repo = github.create_repo()
            healthy = connect(stack, repo, "web", "--mode", "labelled")
            sick = [(server.url, f"sick/{server.port}-{n}") for server in (hanging, dripping) for n in range(10)]
            for repository_id in copy_to(stack, healthy, sick):
                send_webhook(lead, stack, repository_id, 1)
            asked = [threads.submit(lead.post, "reviews/", json={"repository": name, "number": 1}) for _, name in sick]

            ref = repo.open_pull({"run.py": BUGGY}, labels=["countersign"])
            send_webhook(lead, stack, healthy, ref.number)
            wait_for(lambda: smtp.to("lead@example.com"), "the mail")
            lead.decide(stack.sql("SELECT approval_id FROM pulls_review")[0][0])
            wait_for(lambda: repo.public(ref), "the post")
            unhandled = (
                "SELECT FROM pulls_delivery d JOIN jobs_job ON line = 'delivery:' || d.id WHERE repository_id = %s"
            )
            wait_for(lambda: not stack.sql(unhandled, healthy), "the webhook")

            answers = [each.result() for each in asked]
            assert {(each.status_code, each.json()["code"]) for each in answers} == {(503, "host_unavailable")}
            # Without the breaker each of them would wait out its deadline, on one of the twelve web threads.
            assert any("is not answering" in each.json()["detail"] for each in answers)
            # The oldest request to each host is still waiting, and may be a poll.
            failing = "SELECT count(*) FROM pulls_repository WHERE unavailable_since IS NOT NULL AND poll_error <> ''"
            wait_for(lambda: stack.sql(failing)[0][0] >= 18, "the outage to be on record")
            assert stack.readiness() == 200
