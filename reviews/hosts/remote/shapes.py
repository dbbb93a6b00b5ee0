"""The parts of GitHub's API that Gitea copies: pull requests, statuses, files and trees."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Literal
from urllib.parse import quote

from agent.contract import Check, Issue
from reviews.hosts import limits
from reviews.hosts.protocol import (
    STATUS_CONTEXT,
    Branch,
    CommitStatus,
    HeadMoved,
    HostRefused,
    Person,
    Pull,
    PullRef,
    StatusForbidden,
    is_our_context,
)
from reviews.hosts.remote.api import Api
from reviews.hosts.remote.failures import Refusal
from reviews.hosts.remote.replies import Record
from reviews.text import shorten

# Someone else may write any of a host's states under our name. Each is read as what it does to a merge.
_STATES: dict[str, Literal["pending", "success"]] = {
    "success": "success",
    "skipped": "success",
    "pending": "pending",
    "running": "pending",
    "canceled": "pending",
}


def default_branch(api: Api, commit_field: str) -> Branch | None:
    name = api.repository().text("default_branch", "")
    return Branch(name, tip) if name and (tip := branch_tip(api, name, commit_field)) else None


def branch_tip(api: Api, name: str, commit_field: str) -> str:
    reply = api.get_unless((404,), f"~/branches/{quote(name)}")
    # Asked for a branch that was renamed, a host redirects to the new name.
    return reply.record().commit(commit_field) if reply and reply.record().text("name", name) == name else ""


def read_person(record: Record, field: str = "") -> Person:
    """Reads the account in a field, or the record itself. One that is missing or was deleted gives `Person()`."""
    at = f"{field}." if field else ""
    if (account_id := record.number(f"{at}id", 0)) <= 0:
        return Person()
    login = record.text(f"{at}login", "") or record.text(f"{at}username", "")
    email = record.text(f"{at}email", "") or record.text(f"{at}public_email", "")
    return Person(login, str(account_id), email, record.text(f"{at}name", "") or record.text(f"{at}full_name", ""))


def named_person(api: Api, login: str) -> Person | None:
    reply = api.get_unless((404,), f"/users/{quote(login, safe='')}") if limits.is_login(login) else None
    return read_person(reply.record()) if reply and reply.record().text("type", "") != "Organization" else None


def read_pull(pull: Record, *, author_is_bot: bool) -> Pull:
    state: Literal["open", "closed", "merged"] = "open"
    if pull.text("state") != "open":
        state = "merged" if pull.flag("merged") or pull.has("merged_at") else "closed"
    source = pull.number("head.repo.id", 0)  # A deleted fork has none.
    return Pull(
        PullRef(pull.number("number"), pull.text("base.ref", ""), pull.text("head.ref", "")),
        state=state,
        # Once its branches are deleted, a closed pull request may have no commits to name.
        head_sha=pull.commit("head.sha") if state == "open" else pull.text("head.sha", ""),
        base_sha=pull.commit("base.sha") if state == "open" else pull.text("base.sha", ""),
        title=pull.text("title", ""),
        description=pull.text("body", ""),
        author=pull.text("user.login", ""),
        author_is_bot=author_is_bot,
        draft=pull.flag("draft"),
        labels=tuple(label.text("name") for label in pull.records("labels")),
        url=pull.link("html_url"),
        created_at=pull.time("created_at"),
        updated_at=pull.time("updated_at"),
        merged_by=pull.text("merged_by.login", ""),
        merged_at=pull.time("merged_at") if state == "merged" else None,
        merge_sha=pull.text("merge_commit_sha", "") if state == "merged" else "",  # Until then, a trial merge.
        author_id=read_person(pull, "user").id,
        assignees=tuple(map(read_person, pull.records("assignees"))),
        fork="" if source == pull.number("base.repo.id", 0) else str(source),
    )


def read_issue(api: Api, number: int, text_field: str) -> Issue:
    issue = api.get(f"~/issues/{number}").record()
    if issue.has("pull_request"):
        raise HostRefused("It is a pull request.")
    if issue.flag("confidential"):  # Anyone can name it in a description, and a comment might repeat it.
        raise HostRefused("It is confidential.")
    page = issue.text("html_url", "").casefold()
    if page and not page.endswith(f"/{api.recent_name().casefold()}/issues/{number}"):
        raise HostRefused("It has moved to another repository.")  # GitHub redirects to it there.
    return Issue(number, issue.text("title"), issue.text(text_field, ""))


def merged_since(closed: Iterable[Record], since: datetime) -> Iterator[Record]:
    """Picks the merged ones from closed pull requests, last updated first, and reads no further than it must."""
    since = since.replace(microsecond=0)
    for pull in closed:
        if (pull.time("updated_at") or since) < since:
            return
        merged_at = pull.time("merged_at")
        if merged_at and merged_at >= since:
            yield pull


def newest_merge_first(pulls: Iterable[Pull]) -> list[Pull]:
    """Sorts merged pull requests, and drops any that a shifting page listed twice."""
    unique = {pull.ref.number: pull for pull in pulls}
    return sorted(unique.values(), key=lambda pull: pull.merged_at.timestamp() if pull.merged_at else 0, reverse=True)


def unmoved(api: Api, pull: Pull) -> Record:
    """Reads the pull request again, and raises HeadMoved unless it has the same head and base branch."""
    now = api.get_and_keep(f"~/pulls/{pull.ref.number}").record()
    if now.text("head.sha") != pull.head_sha:
        raise HeadMoved(f"Pull request {pull.ref.number} has a newer commit than {pull.head_sha[:12]}.")
    if pull.ref.base_ref not in ("", now.text("base.ref", "")):
        raise HeadMoved(f"Pull request {pull.ref.number} is no longer against {pull.ref.base_ref}.")
    return now


def is_our_status(status: Record, name: str = "context") -> bool:
    return is_our_context(status.text(name, ""))


def own_statuses(shown: Iterable[Record], state_field: str, name: str = "context") -> dict[str, CommitStatus]:
    """Picks ours from a commit's statuses. Of two with one name, the later counts."""
    return {
        status.text(name): CommitStatus(
            _STATES.get(status.text(state_field), "failure"), status.text("description", ""), status.link("target_url")
        )
        for status in shown
        if is_our_status(status, name)
    }


def write_status(
    api: Api, sha: str, status: CommitStatus, shown: Iterable[Record], state_field: str, context: str = STATUS_CONTEXT
) -> None:
    """Sets our status unless `shown`, the commit's statuses, has it already. Hosts keep every write, up to a limit."""
    description = shorten(status.description, limits.MAX_STATUS_CHARS)
    if own_statuses(shown, state_field).get(context) == CommitStatus(status.state, description, status.url):
        return
    fields = {"context": context, "state": status.state, "description": description}
    if status.url:
        fields["target_url"] = status.url
    try:
        api.write("POST", f"~/statuses/{limits.commit_id(sha)}", fields)
    except Refusal as refusal:
        if refusal.status not in (403, 404):
            raise
        raise StatusForbidden(
            f"The credential may not write commit statuses, or its account lacks write access. {refusal}"
        ) from refusal


def read_status(status: Record, state: str) -> Check:
    name, url = status.text("context", ""), status.link("target_url")
    if state in ("failure", "error"):
        return Check(name, "failed", url)
    if state in ("success", "warning", "skipped"):
        return Check(name, "passed", url, has_run=state != "skipped")
    return Check(name, "pending", url)


def regular_file(api: Api, sha: str, path: str) -> Record | None:
    if not limits.is_plain_path(path):
        return None
    try:
        reply = api.get_unless((404,), f"~/contents/{quote(path)}", {"ref": limits.commit_id(sha)})
    except limits.TooLarge:
        return None
    if reply is None or reply.content.lstrip().startswith(b"["):  # A list is a folder.
        return None
    file = reply.record()
    # Asked for a symbolic link, GitHub answers with its target.
    if file.text("type") != "file" or file.text("path", path) != path or file.number("size", 0) > limits.MAX_FILE_BYTES:
        return None
    return file


def tree_files(tree: Record) -> list[str]:
    return [entry.text("path") for entry in tree.page("tree") if entry.text("mode", "100").startswith("100")]
