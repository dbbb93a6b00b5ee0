"""Today's code takes over a release's verdicts, gates, overrides, threads, merges, connections, models and passkeys."""

import hmac
import json
import re

import httpx
import pytest

from tests.support.gitea import shared_gitea
from tests.support.model_server import ModelServer
from tests.support.stack import wait_for
from tests.upgrade.answers import differences
from tests.upgrade.company import DRAFTED_ANSWER, MODEL_KEY, QUICK, REPLY, WEBHOOK_SECRET, Company, model_script
from tests.upgrade.releases import RELEASES
from tests.upgrade.versions import run_in_turn

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("released", RELEASES[1:], indirect=True)]
MEANT_TO_CHANGE = re.compile(
    r"skip_bots: was True, is False$| gate (reason|description): "
    # These are shut until a worker has found out who contributed. A test below sees them open again.
    r"|^(left_approved|left_overridden|signed_with_a_passkey) gate state: was 'success', is 'pending'$"
)


@pytest.fixture(scope="module")
def old(released, tmp_path_factory):
    directory = tmp_path_factory.mktemp("company")
    with ModelServer(model_script) as model, released.stack(directory, QUICK) as stack:
        company = Company(stack, shared_gitea(), model, directory)
        company.fill()
        assert stack.stop() == 0
        yield company
        company.signer.close()


@pytest.fixture(scope="module")
def upgraded(old, today):
    with today.stack_in_place_of(old.stack, QUICK) as stack:
        stack.first_answers = old.read_everything(old.senior)
        yield stack


def changes_in(old, now):
    return [each for each in differences(old.stored, now) if not MEANT_TO_CHANGE.search(each)]


def test_verdicts_gates_overrides_findings_and_merges_are_as_they_were(old, upgraded):
    assert sorted(merge["outcome"] for merge in old.stored["audit/merges/"]) == ["overridden", "signed", "signed"]
    assert [old.stored[name]["verdict"] for name in ("blocked", "approved")] == ["request_changes", "approve"]
    assert [finding["state"] for finding in old.stored["blocked"]["open_findings"]] == ["disputed"]
    assert changes_in(old, upgraded.first_answers) == []
    found = old.senior.read("audit/", q="shop is down")["results"]
    assert [entry["type"] for entry in found] == ["pull.overridden"]


def test_an_old_signed_merge_says_whether_it_was_approved(old, upgraded):
    merges = {each["title"]: each for each in old.senior.read("audit/merges/", outcome="signed")["results"]}
    assert {name: (each["approved_by"], each["note"].partition(".")[0]) for name, each in merges.items()} == {
        "approved": (["senior"], "It was approved"),
        "decided": ([], "It was only decided, and nobody approved it"),
    }
    assert {(each["contributors_checked"], each["warning"]) for each in merges.values()} == {(False, None)}


def test_an_approval_and_an_override_still_open_their_gates(old, upgraded):
    for name in ("left_approved", "left_overridden", "signed_with_a_passkey"):
        old.wait_for_status(name, "success", "countersign/main")
        old.wait_for_status(name, "success")
    old.wait_for_status("blocked", "failure", "countersign/main")


def test_a_bots_pull_request_is_held_and_is_reviewed_only_once_it_is_touched(old, upgraded):
    changed = old.senior.read("audit/", event="repository.changed", q="upgrade")["results"]
    assert len(changed) == len(old.stored["repositories/"]) == 3
    assert {each["skip_bots"] for each in old.senior.read("repositories/")["results"]} == {False}

    old.pulls["bot"] = old.shop, old.by_a_bot
    old.wait_for_status("bot", "pending")
    polled = "SELECT due_at FROM jobs_job JOIN pulls_repository r ON line = 'poll:' || r.id WHERE name = %s"
    polled += " AND leased_until IS NULL"
    seen = set()
    wait_for(lambda: seen.update(upgraded.sql(polled, old.shop.name)) or len(seen) > 2, "a whole poll")
    assert old.by_a_bot.number not in [
        each["number"] for each in old.senior.read("reviews/", repository=old.shop.name)["results"]
    ]
    old.shop.push(old.by_a_bot, {"bot.js": "total = 2\n"}, by="updater")
    old.wait_until_drafted("bot")


def test_a_request_for_changes_holds_through_a_push_until_a_person_approves(old, upgraded):
    old.senior.decide(old.answer["id"])
    repo, ref = old.pulls["blocked"]

    def replies():
        (thread,) = repo.host().threads(repo.host().fetch_pull(ref))
        return [each.body for each in thread.replies]

    wait_for(lambda: len(replies()) > 1, "the answer that the release drafted")
    question, answer = replies()
    assert (question, DRAFTED_ANSWER in answer) == (REPLY, True)
    assert "status checks" in repo.try_merge(ref)

    repo.push(ref, {"more.js": "more = 1\n"})
    old.wait_until_drafted("blocked")
    assert old.model.requests[-1].headers["authorization"] == f"Bearer {MODEL_KEY}"
    assert "status checks" in repo.try_merge(ref)
    old.sign("blocked", "approve")
    old.wait_for_status("blocked", "success")


def test_a_gate_that_waited_opens_when_its_review_is_signed_and_one_that_was_off_stays_off(old, upgraded):
    assert old.status("waiting") == "pending"
    old.sign("ungated", "approve")
    old.sign("waiting", "approve")
    old.wait_for_status("waiting", "success")
    repo, ref = old.pulls["waiting"]
    assert [each.path for each in repo.public(ref) if each.path] == ["waiting.js"]
    repo.merge(ref)
    wait_for(lambda: len(old.senior.read("audit/merges/")["results"]) == 4, "the merge to be on record")
    assert (old.senior.read("audit/merges/", outcome="signed")["results"][0]["approved_by"]) == ["senior"]
    assert old.ungated.statuses(old.ungated.head(old.pulls["ungated"][1])) == {}


def test_the_connection_keeps_its_credential_its_secret_and_its_teams(old, upgraded):
    later = old.create_repo("later")
    upgraded.run("connection", "sync", old.organisation)
    found = {each["name"]: each for each in old.senior.read("repositories/")["results"]}
    assert [found[repo.name]["team"] for repo in (old.shop, later, old.vault)] == ["shop", "shop", "vault"]
    assert [found[repo.name]["gate"] for repo in (old.shop, later, old.ungated)] == ["findings", "findings", "off"]

    def deliver(secret):
        body = json.dumps({"action": "opened", "number": 1, "repository": old.shop.call("GET", "")}).encode()
        signature = hmac.digest(secret.encode(), body, "sha256").hex()
        headers = {"X-Gitea-Event": "pull_request", "X-Gitea-Delivery": secret, "X-Gitea-Signature": signature}
        address = f"{upgraded.url}/webhooks/connections/1/"
        return httpx.post(address, content=body, headers=headers, trust_env=False, timeout=60).is_success

    assert [deliver(secret) for secret in (WEBHOOK_SECRET, "another")] == [True, False]


def test_the_passkey_is_still_required_and_still_signs(old, upgraded):
    signer = upgraded.api(old.signers_token.strip())
    with pytest.raises(AssertionError, match="passkey_required"):
        signer.decide(old.reviews["waits_for_a_passkey"]["approval"])
    old.sign_with_passkey("waits_for_a_passkey")
    pinned = ("--key", old.key, "--passkeys", old.pins)
    exported, live = run_in_turn(upgraded, ("audit", "verify", old.export, *pinned), ("audit", "verify", *pinned))
    assert "1 signed with a passkey" in exported and "2 signed with a passkey" in live


def test_the_old_backup_is_restored_whole_with_the_keys_that_it_holds(old, today, tmp_path):
    stack = today.stack(tmp_path)
    stack.env["COUNTERSIGN_URL"] = old.stack.url
    try:
        assert "not the backup's" not in stack.run("restore", old.backup).stdout
        for key in (old.stack.data_dir / "keys").iterdir():
            assert (stack.data_dir / "keys" / key.name).read_text() == key.read_text()
        stack.popen("serve", "--port", stack.port)  # No worker, which would catch up with the host.
        stack.wait_until_ready()
        assert changes_in(old, old.read_everything(stack.api(old.senior.token))) == []
        stack.run("audit", "verify", "--key", old.key, "--passkeys", old.pins)
    finally:
        stack.close()
