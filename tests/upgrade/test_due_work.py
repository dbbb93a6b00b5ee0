"""Work that a release had queued, and no worker had begun, is done after the upgrade."""

import pytest

from tests.support.git_repo import GitRepo
from tests.support.model_server import ModelServer
from tests.upgrade.installation import FAULTY, model_script, posts_in
from tests.upgrade.versions import run_in_turn

pytestmark = pytest.mark.slow


def test_a_queued_review_is_drafted_and_a_signed_one_is_posted(released, today, tmp_path):
    app = GitRepo(tmp_path / "app")
    signed_commit = app.head(app.open_pull({"run.py": FAULTY}, branch="signed"))
    app.open_pull({"later.py": FAULTY}, branch="queued")
    with ModelServer(model_script) as model, released.stack(tmp_path, model.environment()) as old:
        *_, token = run_in_turn(
            old,
            ("user", "add", "lead", "--team", "web", "--password-stdin"),
            ("repo", "add", app.path, "--team", "web", "--mode", "on-request"),
            ("token", "add", "lead"),
        )
        lead = old.api(token.strip())
        signed = lead.wait_for_review(lead.request_review(app.name, base="main", head="signed"), "waiting")
        assert old.stop() == 0

        pages = old.popen("serve", "--port", old.port)  # With no worker and no scheduler.
        old.wait_until_ready()
        lead.decide(signed["approval"])
        queued = lead.request_review(app.name, base="main", head="queued")
        assert (lead.read(f"reviews/{queued}/")["status"], app.note(signed_commit)) == ("queued", "")
        pages.terminate()
        pages.wait()

        with today.stack_in_place_of(old, model.environment()):
            lead.wait_for_review(queued, "waiting")
            lead.wait_for_review(signed["id"], "posted")
            assert len(posts_in(app.note(signed_commit))) == 1
            # The next reading starts from what was signed before the upgrade.
            assert lead.read(f"reviews/{signed['id']}/changes/", since="last")["since"] == signed_commit
