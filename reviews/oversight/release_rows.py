"""A release's commits as a page or a spreadsheet shows them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from reviews.oversight.merges import MergeRow, rows_for
from reviews.pulls.models import Merge
from reviews.releases.ranges import Row
from reviews.repositories.models import Repository

_OWN_ISSUE = re.compile(r"#([0-9]+)")


@dataclass(frozen=True)
class CommitRow:
    commit: Row
    merged: MergeRow | None
    issues: list[tuple[str, str]]  # Each name, with its address or nothing.


def commit_rows(repository: Repository, rows: Sequence[Row]) -> list[CommitRow]:
    """Adds each commit's merge, in a fixed number of queries."""
    wanted = Merge.objects.filter(pk__in={row.landing.merge_id for row in rows if row.landing and row.landing.merge_id})
    merges = {each.merge.pk: each for each in rows_for(list(wanted.select_related("pull").defer("pull__description")))}
    return [
        CommitRow(
            row,
            merges.get(row.landing.merge_id or 0) if row.landing else None,
            [(name, issue_url(repository, name)) for name in (row.landing.issues if row.landing else ())],
        )
        for row in rows
    ]


def issue_url(repository: Repository, name: str) -> str:
    """Only of the repository's own issues. Whoever writes a commit could aim any other link."""
    number, page = _OWN_ISSUE.fullmatch(name), urlsplit(repository.url)
    if not number or repository.is_local or page.scheme not in ("http", "https"):
        return ""
    if page.query or page.fragment or page.username:
        return ""
    issues = "-/issues" if repository.kind == Repository.Host.GITLAB else "issues"
    return f"{repository.url.rstrip('/')}/{issues}/{number[1]}"
