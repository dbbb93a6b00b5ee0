"""Reads CI from GitHub, which reports it as statuses, check runs and workflow runs, each behind its own permission."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from agent.contract import Check
from reviews.hosts import limits
from reviews.hosts.github.api import GitHubApi
from reviews.hosts.remote import shapes
from reviews.hosts.remote.replies import Record

UNREADABLE = Check("GitHub Actions, which the token may not read", "unknown")
OUR_RUN = "Countersign App"  # Not the status's name, or a ruleset would require both.


def introduce_app(api: GitHubApi, sha: str) -> None:
    """Submits a check run, since a ruleset offers an App as a status's source only after a recent one."""
    summary = "This lets a ruleset name Countersign as the source of the `countersign` status. It is not a review."
    run = {"name": OUR_RUN, "head_sha": sha, "status": "completed", "conclusion": "neutral"}
    api.write("POST", "~/check-runs", {**run, "output": {"title": "Connected", "summary": summary}})


def read_statuses(api: GitHubApi, sha: str) -> list[Record]:
    return list(api.listing(f"~/commits/{limits.commit_id(sha)}/status", key="statuses"))


def read_checks(api: GitHubApi, sha: str) -> list[Check]:
    statuses = [status for status in read_statuses(api, sha) if not shapes.is_our_status(status)]
    checks = [shapes.read_status(status, status.text("state")) for status in statuses]
    runs = api.listing_if_allowed(f"~/commits/{sha}/check-runs", key="check_runs")
    workflows = api.listing_if_allowed("~/actions/runs", {"head_sha": sha}, key="workflow_runs")
    if runs is None and workflows is None:
        return [*checks, UNREADABLE]
    newest_workflows = _newest([(workflow.number("workflow_id"), workflow) for workflow in workflows or ()])
    if runs is None:  # A fine-grained token cannot be given Checks.
        return checks + [_check(workflow) for workflow in newest_workflows]

    runs = [run for run in runs if run.text("name") != OUR_RUN]
    # A job can run again in another suite, and two workflows can each have a job of the same name.
    workflow_of = {each.number("check_suite_id", 0): each.number("workflow_id") for each in workflows or ()}
    jobs = [
        ((run.number("app.id", 0), workflow_of.get(run.number("check_suite.id", 0)), run.text("name")), run)
        for run in runs
    ]
    newest = _newest(jobs)
    checks += [_check(run) for run in newest]
    if workflows is None:  # A later run in another suite may be another workflow's job, and then settles nothing.
        in_suites = _newest([((key, run.number("check_suite.id", 0)), run) for key, run in jobs])
        replaced = [_check(run) for run in in_suites if run not in newest]
        checks += [replace(check, state="unknown") for check in replaced if check.state != "passed"]
    if any(check.state == "pending" for check in checks):
        return checks
    # A job with `needs` has no check run until it starts, so only its workflow shows that more is to come.
    if workflows is not None:
        return checks + [_check(workflow) for workflow in newest_workflows if _is_running(workflow)]
    return checks + _running_suites(api, sha) if runs else checks


def _newest(runs: Sequence[tuple[Hashable, Record]]) -> list[Record]:
    """Keeps the newest run for each key."""
    return list(dict(sorted(runs, key=lambda pair: pair[1].number("id"))).values())


def _is_running(run: Record) -> bool:
    return run.text("status", "") != "completed"


def _running_suites(api: GitHubApi, sha: str) -> list[Check]:
    """Lists unfinished suites. One with no runs is left out: GitHub queues one for every installed App, for ever."""
    suites = api.listing_if_allowed(f"~/commits/{sha}/check-suites", key="check_suites") or ()
    running = [suite for suite in suites if _is_running(suite) and suite.number("latest_check_runs_count", 0)]
    return [Check(suite.text("app.name", "Checks"), "pending") for suite in running]


def _check(run: Record) -> Check:
    """Reads a check run or a workflow run."""
    name, url, conclusion = run.text("name", "Workflow"), run.link("html_url"), run.text("conclusion", "")
    if conclusion in ("success", "neutral", "skipped"):
        return Check(name, "passed", url, has_run=conclusion == "success")
    # A cancelled run, or one that waits for a person, has shown nothing wrong with the code.
    return Check(name, "failed" if conclusion in ("failure", "timed_out", "startup_failure") else "pending", url)
