"""What other people wrote and decided on a merge request. GitLab keeps each person's last verdict, without words."""

from dataclasses import replace

from reviews.hosts.gitlab.api import GitLabApi
from reviews.hosts.gitlab.posting import seen_comment
from reviews.hosts.gitlab.threads import has_bot_author, is_bot_name
from reviews.hosts.protocol import Pull, Remark, Remarks, Verdict
from reviews.hosts.remote.account import Account
from reviews.hosts.remote.remarks import Gathering
from reviews.hosts.remote.replies import Record

_ANNOUNCED_AS = {Verdict.APPROVE: "approved this merge request", Verdict.REQUEST_CHANGES: "requested changes"}


def read_remarks(api: GitLabApi, account: Account, pull: Pull) -> Remarks:
    gathering, path = Gathering("GitLab"), f"~/merge_requests/{pull.ref.number}"
    notes = gathering.read("notes", lambda: api.listing(f"{path}/notes", {"sort": "desc"}), end="newest")
    approvals = gathering.read("approvals", lambda: api.get(f"{path}/approvals").record().records("approved_by"))
    reviewers = gathering.read("reviewers", lambda: api.get(f"{path}/reviewers", {"per_page": 100}).records())

    # A note that is added meanwhile shifts the pages, so that another is listed twice.
    notes = list({note.number("id"): note for note in reversed(notes)}.values())
    public = [note for note in notes if not any(map(note.flag, ("system", "internal", "confidential")))]
    said = [(note.number("id"), _remark(pull, note)) for note in public if not account.wrote(note, "author")]

    announced = {(note.number("author.id", 0), note.text("body", "")): note for note in notes if note.flag("system")}
    given = [(each, Verdict.APPROVE) for each in approvals]
    given += [(each, Verdict.REQUEST_CHANGES) for each in reviewers if each.text("state", "") == "requested_changes"]
    for each, verdict in given:
        if not account.wrote(each):
            # A reviewer's own time is that of being asked, so a request for changes is dated by its system note.
            note = announced.get((each.number("user.id", 0), _ANNOUNCED_AS[verdict]))
            at, url = (note.time("created_at"), _url(pull, note)) if note else (each.time("approved_at"), pull.url)
            login = each.text("user.username", "")
            said.append((note.number("id") if note else 0, Remark(login, "", at, url, is_bot_name(login), verdict)))
    said.sort(key=lambda pair: pair[0])
    return gathering.finish(remark for _, remark in said)


def _url(pull: Pull, note: Record) -> str:
    return pull.url and f"{pull.url}#note_{note.number('id')}"


def _remark(pull: Pull, note: Record) -> Remark:
    author, body = note.text("author.username", ""), note.text("body", "")
    remark = Remark(author, body, note.time("created_at"), _url(pull, note), has_bot_author(note))
    if not (note.has("position") and (seen := seen_comment(note))):
        return remark
    # GitLab moves a position's line and head together, for as long as it can follow the code.
    return replace(remark, path=seen.path, side=seen.side, line=seen.line, commit=note.text("position.head_sha", ""))
