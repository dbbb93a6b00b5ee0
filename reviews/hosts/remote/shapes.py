"""The parts of GitHub's API that Gitea copies: pull requests, statuses, files and trees."""

from typing import Literal
from urllib.parse import quote

from agent.contract import Check
from reviews.hosts import limits
from reviews.hosts.protocol import HeadMoved, Pull, PullRef
from reviews.hosts.remote.api import Api
from reviews.hosts.remote.replies import Record


def read_pull(pull: Record, *, author_is_bot: bool) -> Pull:
    state: Literal["open", "closed", "merged"] = "open"
    if pull.text("state") != "open":
        state = "merged" if pull.flag("merged") or pull.has("merged_at") else "closed"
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
    )


def unmoved(api: Api, pull: Pull) -> Record:
    """The pull request as it is now, provided that it still has the same head."""
    now = api.get(f"~/pulls/{pull.ref.number}").record()
    if now.text("head.sha") != pull.head_sha:
        raise HeadMoved(f"Pull request {pull.ref.number} has a newer commit than {pull.head_sha[:12]}.")
    return now


def read_status(status: Record, state: str) -> Check:
    name, url = status.text("context", ""), status.link("target_url")
    if state in ("failure", "error"):
        return Check(name, "failed", url)
    return Check(name, "passed" if state in ("success", "warning", "skipped") else "pending", url)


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
