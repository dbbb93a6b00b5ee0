import pytest
from django.utils import timezone

from reviews.audit import checkpoints, watcher
from reviews.audit.formats import Note, Signer
from reviews.errors import Refusal
from reviews.jobs.kinds import Kind
from reviews.oversight.schedule import request_daily_check
from reviews.teams.tokens import issue_token
from tests.audit.forging import ServedPortal, rewrite
from tests.audit.helpers import as_superuser, audit, write
from tests.support.pipeline import work


@pytest.fixture
def state(tmp_path):
    return tmp_path / "kept" / "checkpoint"


@pytest.fixture
def watch(auditor, state, monkeypatch):
    monkeypatch.setenv("COUNTERSIGN_TOKEN", f" {issue_token(auditor)}\n")
    write(20)
    key = audit("key")[1]
    with ServedPortal() as portal:
        yield lambda *more: audit("watch", f"{portal.url}/audit/", "--key", key, "--state", state, *more)


def test_the_watcher_follows_a_log_that_grows_and_leaves_a_checkpoint_that_verify_takes(watch, state):
    assert "Kept a first checkpoint" in watch()[1]
    write(3)
    checkpoints.start_new_origin()
    code, said = watch()
    assert (code, "4 are new" in said, "new origin" in said) == (0, True, True)
    assert Note.parse(state.read_text()) == checkpoints.sign()
    assert watch()[0] == audit("verify", "--since", state)[0] == 0


@pytest.mark.parametrize(("later", "wording"), [(0, "two different logs"), (5, "proof does not"), (-3, "once had")])
def test_the_watcher_catches_a_log_that_was_rewritten_and_signed_again(watch, state, later, wording):
    watch()
    kept, size = state.read_text(), checkpoints.sign().size
    rewrite(lambda data: data | {"actor": "boss"} if data["seq"] < size + later else None)
    write(max(later, 0))
    code, said = watch()
    assert (code, wording in said, state.read_text()) == (1, True, kept)
    for evidence in (said, state.with_name(f"checkpoint.evidence-{size}").read_text()):
        assert kept in evidence and str(checkpoints.sign()) in evidence


def test_a_log_is_quiet_only_when_even_the_daily_verification_has_stopped(watch):
    rewrite(lambda data: data | {"time": (timezone.now() - 2 * watcher.QUIET_AFTER).isoformat()})
    code, said = watch()
    assert (code, "gone quiet" in said, watch("--quiet-after", "4 days")[0]) == (1, True, 0)
    request_daily_check()
    work(Kind.AUDIT_RUN)
    assert watch()[0] == 0
    with pytest.raises(Refusal, match="at least 25h"):
        watch("--quiet-after", "1h")


def test_nothing_that_goes_wrong_costs_the_kept_checkpoint(watch, state, monkeypatch):
    watch()
    kept, other = state.read_text(), Signer(bytes(32))
    for damaged in ("", kept[:-20], str(other.sign("other.test", 1, bytes(32)))):
        state.write_text(damaged)
        with pytest.raises(Refusal, match="left as it is"):
            watch()
        assert state.read_text() == damaged
    state.write_text(kept)
    as_superuser("DELETE FROM audit_entry WHERE seq > 5")
    assert watch() == (1, "FAILED. The portal says that its log contradicts a checkpoint which it signed.\n")
    monkeypatch.setenv("COUNTERSIGN_TOKEN", "wrong")
    with pytest.raises(Refusal, match="The portal refused COUNTERSIGN_TOKEN"):
        watch()
    assert state.read_text() == kept
