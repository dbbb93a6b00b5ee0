"""Gitea makes a pull request's diff from a ref and a stored merge base, and both can lag a push by seconds.

Until they catch up, the diff is that of the old head, or holds whatever the author has merged in from the base branch.
"""

from agent.diff.parse import parse_diff
from reviews.hosts import limits
from reviews.hosts.gitea.api import GiteaApi
from reviews.hosts.gitea.commits import merge_base_of, still_preparing
from reviews.hosts.protocol import Pull
from reviews.hosts.remote import shapes
from reviews.hosts.remote.replies import Reply


def exact_diff(api: GiteaApi, pull: Pull) -> str:
    path = f"~/pulls/{pull.ref.number}"

    def download() -> str:
        return api.get(f"{path}.diff", limit=limits.MAX_DIFF_BYTES, what="The diff").git_diff()

    # The list of files names its commit and finds the merge base afresh, so a diff that agrees with it is right.
    listing = api.get(f"{path}/files", {"limit": 50})
    if _is_of(listing, pull.head_sha) and _agree(listing, text := download()):
        shapes.unmoved(api, pull)  # Neither names the base branch.
        return text
    # They can also differ for good, as over a submodule, so ask outright.
    if not _has_caught_up(api, pull):
        raise still_preparing(api)
    text = download()
    shapes.unmoved(api, pull)
    return text


def _is_of(listing: Reply, head_sha: str) -> bool:
    return any(file.text("contents_url", "").endswith(f"?ref={head_sha}") for file in listing.records())


def _agree(listing: Reply, diff: str) -> bool:
    sizes = {file.path: (file.added, file.removed) for file in parse_diff(diff)}
    return len(sizes) == listing.header_number("x-total-count") and all(
        sizes.get(file.text("filename")) == (file.number("additions", 0), file.number("deletions", 0))
        for file in listing.records()
    )


def _has_caught_up(api: GiteaApi, pull: Pull) -> bool:
    now = shapes.unmoved(api, pull)
    refs = api.get_unless((404,), f"~/git/refs/pull/{pull.ref.number}/head")
    if refs is None or [ref.text("object.sha") for ref in refs.records()] != [pull.head_sha]:
        return False
    # A closed one is never brought up to date.
    return now.text("state") != "open" or now.text("merge_base", "") in ("", merge_base_of(api, now))
