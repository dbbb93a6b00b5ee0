"""The record on a real Gitea, with whole processes, beside a judge that uses git alone."""

import re
from itertools import combinations_with_replacement

import pytest

from tests.support.forges import WAYS_TO_LAND
from tests.support.gitea import shared_gitea
from tests.support.stack import Stack, wait_for


def judged(git, span, approved):
    """Each first-parent commit's outcome and pull request, newest first. `approved` has each head that was approved."""
    line = git.git("rev-list", "--first-parent", "--reverse", span).split()
    found = dict.fromkeys(line, ("direct_push", None))
    for number, (base, head) in approved.items():
        change = git.git("diff", base, head)
        runs = sorted(combinations_with_replacement(range(len(line)), 2), key=lambda run: run[1] - run[0])
        run = next(((a, b) for a, b in runs if b - a < 3 and git.git("diff", f"{line[a]}^", line[b]) == change), None)
        if run:
            found |= dict.fromkeys(line[run[0] : run[1] + 1], ("signed", number))
        else:
            merges = [sha for sha in line if head in git.git("rev-parse", f"{sha}^@").split()[1:]]
            found |= dict.fromkeys(merges, ("altered", number))
    return [(sha, *found[sha]) for sha in reversed(line)]


@pytest.mark.slow
def test_a_range_agrees_with_git_commit_for_commit(tmp_path):
    repo = shared_gitea().create_repo()
    repo.allow_statuses()
    repo.protect("main")
    repo.tag("v1", repo.whole_clone().tip("main"))
    # Polls are too rare to matter, so it is the webhooks that keep the record.
    with Stack(tmp_path, env={"COUNTERSIGN_POLL_SECONDS": "3600", "COUNTERSIGN_SETTLE_SECONDS": "1"}) as stack:
        lead = stack.add_user("lead", "--team", "shop", "--role", "approver", "--host-login", "lead")
        secrets = {"HOST_TOKEN": repo.token, "WEBHOOK_SECRET": "a secret"}
        said = stack.run("repo", "add", repo.url, "--team", "shop", "--host", "gitea", env=secrets).stdout
        repo.add_webhook(re.search(r"http://\S+/webhooks/\d+/", said)[0], "a secret", ["pull_request", "push"])
        approved = {}

        def approve(review_id):
            approval = lead.read(f"approvals/{lead.wait_for_review(review_id, 'waiting')['approval']}/")
            body = {"digest": approval["digest"], "decisions": [], "verdict": "approve"}
            lead.post(f"approvals/{approval['id']}/decisions/", json=body).raise_for_status()

        def approved_pull(name):
            base, ref = repo.whole_clone().tip("main"), repo.open_pull({f"{name}.txt": "one\n"}, title=name)
            approved[ref.number] = base, repo.push(ref, {f"{name}-2.txt": "two\n"})
            wait_for(lambda: lead.post("reviews/", json={"repository": repo.name, "number": ref.number}).is_success)
            approve(
                wait_for(lambda: stack.sql("SELECT id FROM pulls_review WHERE head_sha = %s", repo.head(ref)))[0][0]
            )
            wait_for(lambda: repo.gate(ref, "countersign/main") == "success", "the gate to open")
            return ref

        def on_record(sha):
            wait_for(
                lambda: stack.sql("SELECT 1 FROM releases_recordedbranch WHERE tip = %s", sha), f"{sha} to be recorded"
            )
            return sha

        refs = {how: approved_pull(how) for how in sorted(WAYS_TO_LAND, key="fast-forward".__ne__)}
        altered = approved_pull("altered")
        for how, ref in refs.items():
            last = repo.land(ref, how)
        on_record(last)
        repo.push_to("main", {"auth/keys.txt": "open\n"})
        kept = repo.push_to("main", {"auth/keys.txt": None}, message='Revert "Change things directly"')
        dropped = on_record(repo.push_to("main", {"dropped.txt": "one\n"}))
        repo.move_branch("rewritten", kept)
        repo.move_branch("main", repo.push_to("rewritten", {"in-its-place.txt": "one\n"}))
        repo.tag("v2", on_record(repo.land_altered(altered, {"auth/door.txt": "open\n"})), annotated=True)

        def release():
            return lead.read("audit/commits/", **{"repository": repo.name, "from": "v1", "to": "v2"})

        expected = judged(repo.whole_clone(), "v1..v2", approved)
        assert [(each["commit"], each["outcome"], each["number"]) for each in release()["results"]] == expected
        assert [outcome for _, outcome, _ in expected] == ["altered", *["direct_push"] * 3, *["signed"] * 7]
        forced = "SELECT line::json -> 'facts' FROM audit_entry WHERE type = 'branch.force_pushed'"
        assert [(facts["before"], facts["pushed_by"]) for [facts] in stack.sql(forced)] == [(dropped, "admin")]
        assert (release()["passed"], stack.run("release", repo.name, "v1..v2", check=False).returncode) == (False, 1)

        for [review_id] in stack.sql("SELECT id FROM pulls_review WHERE is_after_the_fact AND head_sha <> %s", dropped):
            approve(review_id)
        assert wait_for(lambda: (answer := release())["passed"] and answer)["all_approved"] is False
        stack.run("release", repo.name, "v1..v2", "--out", tmp_path / "v2")
        stack.run("audit", "verify", tmp_path / "v2")
        stack.run("audit", "verify")
