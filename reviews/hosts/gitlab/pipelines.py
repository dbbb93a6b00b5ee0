"""CI and our commit status on GitLab, where every status is a job in a pipeline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import quote

from agent.contract import Check
from reviews.hosts import limits
from reviews.hosts.gitlab.api import GitLabApi
from reviews.hosts.protocol import STATUS_CONTEXT, CommitStatus, HostUnavailable, Pull, StatusForbidden
from reviews.hosts.remote import shapes
from reviews.hosts.remote.failures import Refusal
from reviews.hosts.remote.replies import Record
from reviews.text import shorten

REQUESTS_IN_QUERY = 50
# Unlike REST's `head_pipeline`, `headPipeline` is null unless it was made from the merge request's present head.
_HEAD_PIPELINES = """
query($path: ID!, $iids: [String!], $job: String) {
  project(fullPath: $path) {
    mergeRequests(iids: $iids) { nodes { iid diffHeadSha headPipeline { id job(name: $job) { status } } } }
  }
}
"""


@dataclass(frozen=True)
class Place:
    """Where a status goes. Without a pipeline, GitLab takes the ref's newest on the commit, or makes one."""

    sha: str
    ref: str = ""
    pipeline_id: int = 0
    fork_id: int = 0

    @property
    def project(self) -> str:
        return f"/projects/{self.fork_id}" if self.fork_id else "~"

    def holds(self, status: Record) -> bool:
        if self.pipeline_id:
            return status.number("pipeline_id", 0) == self.pipeline_id
        return self.ref in ("", status.text("ref", ""))


def read_checks(api: GitLabApi, pull: Pull) -> list[Check]:
    statuses = _statuses(api, pull.head_sha)
    place = None
    if pull.ref.number:  # A push has no merge request.
        request = api.get(f"~/merge_requests/{pull.ref.number}").record()
        place = _pipeline_of(api, request, pull.head_sha)
    if place and (place.sha != pull.head_sha or place.fork_id):
        statuses += _statuses(api, place.sha, place.project)
    latest = {status.text("name"): status for status in sorted(statuses, key=lambda status: status.number("id", 0))}
    checks = [
        _check(name, status.text("status"), status.link("target_url"), may_fail=status.flag("allow_failure"))
        for name, status in latest.items()
        if not _is_ours(status)
    ]
    # A pipeline's jobs may be hidden from us. One that holds our status takes its state from ours too.
    if place and not any(_is_ours(status) and place.holds(status) for status in statuses):
        pipeline = _check("pipeline", request.text("head_pipeline.status"), request.link("head_pipeline.web_url"))
        if pipeline.state not in {check.state for check in checks}:
            checks.append(pipeline)
    return checks


def write_status(api: GitLabApi, sha: str, status: CommitStatus, ref: str, context: str) -> None:
    """Puts our status in the pipeline of each open merge request that has this head.

    Anywhere else it would make a new pipeline, which would take the place of the real one and hide its failure.
    """
    forbidden = []
    for place in _places(api, sha, ref):
        try:
            _write(api, status, place, context)
        except Refusal as refusal:
            if refusal.status != 403 and not (place.fork_id and refusal.status == 404):
                raise
            if not (place.fork_id and place.pipeline_id and status.state == "success"):  # That needs nothing of ours.
                forbidden.append(place)
    if forbidden:
        raise StatusForbidden(_missing_right(api, forbidden[0]))


def cancel_status(api: GitLabApi, sha: str, status: CommitStatus, context: str) -> None:
    """Cancels our job where the commit has one. Pending, it would hold its pipeline for ever; failed, it sends mail."""
    jobs = sorted(_statuses(api, sha), key=lambda job: job.number("id"))
    newest = {job.number("pipeline_id", 0): job for job in jobs if job.text("name") == context}
    for pipeline_id, job in newest.items():
        if job.text("status") not in ("failed", "canceled"):
            _send(api, status, Place(sha, job.text("ref", ""), pipeline_id), context, "canceled")


def own_statuses(api: GitLabApi, sha: str, ref: str) -> dict[str, CommitStatus]:
    """Reads our jobs in the pipelines where `write_status` would put them."""
    jobs = [job for place in _places(api, sha, ref) for job in _jobs(api, place)]
    return shapes.own_statuses(sorted(jobs, key=lambda job: job.number("id")), "status", "name")


def _places(api: GitLabApi, sha: str, ref: str) -> list[Place]:
    requests = _open_requests(api, limits.commit_id(sha), ref)
    return [_place(api, request, sha) for request in requests] or [Place(sha, ref)]


def _jobs(api: GitLabApi, place: Place) -> list[Record]:
    return list(filter(place.holds, _statuses(api, place.sha, place.project)))


def _place(api: GitLabApi, request: Record, sha: str) -> Place:
    """A merge request sees the pipelines that it started, and those of its source branch in the source project."""
    fork_id = _fork_id(request, "source_project_id")
    return _pipeline_of(api, request, sha) or Place(sha, request.text("source_branch"), fork_id=fork_id)


def _pipeline_of(api: GitLabApi, request: Record, head_sha: str) -> Place | None:
    if not _has_pipeline_of(api, request, head_sha):
        return None
    sha, ref = request.commit("head_pipeline.sha"), request.text("head_pipeline.ref")
    return Place(sha, ref, request.number("head_pipeline.id"), _fork_id(request, "head_pipeline.project_id"))


def _fork_id(request: Record, field: str) -> int:
    return 0 if request.number(field) == request.number("project_id") else request.number(field)


def _missing_right(api: GitLabApi, place: Place) -> str:
    if place.fork_id:
        return (
            f"GitLab shows no gate on the merge request from a fork's {place.ref}. Run its pipeline in the parent "
            "project, or give our account the Developer role in the fork (Maintainer, if that branch is protected)."
        )
    branch = api.get_unless((403, 404), f"~/repository/branches/{quote(place.ref, safe='')}") if place.ref else None
    if branch and branch.record().flag("protected"):
        return (
            f"GitLab refuses the status on the protected branch {place.ref}, so merge requests from it are not gated. "
            'Put our account under that branch\'s "Allowed to merge", which by default takes the Maintainer role.'
        )
    return "GitLab refuses the status, so merge requests are not gated. Our account needs the Developer role."


def unheld_pipelines(api: GitLabApi, numbers: Sequence[int]) -> dict[int, str]:
    return {
        int(request.text("iid")): request.text("headPipeline.id")
        for request in _head_pipelines(api, numbers)
        if request.has("headPipeline")
        and request.text("headPipeline.job.status", "") not in ("PENDING", "RUNNING", "FAILED")
    }


def _head_pipelines(api: GitLabApi, numbers: Sequence[int]) -> Iterator[Record]:
    variables = {"path": api.present_name(), "job": STATUS_CONTEXT}
    for start in range(0, len(numbers), REQUESTS_IN_QUERY):
        iids = [str(number) for number in numbers[start : start + REQUESTS_IN_QUERY]]
        yield from api.query(_HEAD_PIPELINES, {**variables, "iids": iids}).records("data.project.mergeRequests.nodes")


def _open_requests(api: GitLabApi, sha: str, ref: str) -> Iterator[Record]:
    for request in api.listing("~/merge_requests", {"state": "opened", **({"source_branch": ref} if ref else {})}):
        if request.text("sha", "") == sha:  # The listing leaves out the pipeline.
            yield api.get(f"~/merge_requests/{request.number('iid')}").record()


def _write(api: GitLabApi, status: CommitStatus, place: Place, context: str) -> None:
    state: str = "failed" if status.state == "failure" else status.state
    description = shorten(status.description, limits.MAX_STATUS_CHARS)
    ours = [job for job in _jobs(api, place) if job.text("name") == context]
    if ours:
        shown = max(ours, key=lambda each: each.number("id"))
        same_words = (shown.text("description", ""), shown.text("target_url", "")) == (description, status.url)
        if shown.text("status") == state and same_words:
            return
        # GitLab rewords a job only when its state moves on, and "running" is the last state that still waits.
        if state == "pending" and shown.text("status") == "running":
            return
        if state == "pending" and shown.text("status") == "pending":
            state = "running"
    _send(api, status, place, context, state)


def _send(api: GitLabApi, status: CommitStatus, place: Place, context: str, state: str) -> None:
    optional = {"ref": place.ref, "pipeline_id": place.pipeline_id, "target_url": status.url}
    fields = {"name": context, "state": state, "description": shorten(status.description, limits.MAX_STATUS_CHARS)}
    try:
        given = {name: value for name, value in optional.items() if value}
        api.write("POST", f"{place.project}/statuses/{place.sha}", {**fields, **given})
    except Refusal as refusal:
        if refusal.status == 409:
            raise HostUnavailable(
                f"{api.source} is busy with another status for the commit.", retry_after=2
            ) from refusal
        if "Cannot transition status" not in str(refusal) or status.state != "pending":  # Then it is waiting already.
            raise


def _is_ours(status: Record) -> bool:
    return shapes.is_our_status(status, "name")


def _statuses(api: GitLabApi, sha: str, project: str = "~") -> list[Record]:
    try:
        return list(api.listing(f"{project}/repository/commits/{limits.commit_id(sha)}/statuses"))
    except Refusal as refusal:
        if refusal.status not in (403, 404):  # CI is switched off, or the commit is only in a fork.
            raise
        return []


def _has_pipeline_of(api: GitLabApi, request: Record, head_sha: str) -> bool:
    """Tells whether `head_pipeline` tests this head, or its merge. Just after a push, it tests the previous one."""
    if request.text("head_pipeline.sha", "") == head_sha:
        return True
    if not request.text("head_pipeline.ref", "").endswith(("/merge", "/train")):
        return False
    # A train that squashes or rebases leaves no trace of the head among its commit's parents.
    wanted = head_sha, str(request.number("head_pipeline.id"))
    return any(
        (each.text("diffHeadSha", ""), each.text("headPipeline.id", "").rpartition("/")[2]) == wanted
        for each in _head_pipelines(api, [request.number("iid")])
    )


def _check(name: str, status: str, url: str, *, may_fail: bool = False) -> Check:
    if status in ("success", "skipped") or (may_fail and status in ("failed", "manual")):
        return Check(name, "passed", url, has_run=status == "success")
    return Check(name, "failed" if status == "failed" else "pending", url)
