"""Which branches Gitea protects, and whether they require our status. Only an admin may read the rules themselves."""

import re
from fnmatch import fnmatchcase
from urllib.parse import quote

from reviews.hosts.gitea.api import GiteaApi
from reviews.hosts.protocol import STATUS_CONTEXT, Branch, Enforcement, status_context


def protected_branches(api: GiteaApi) -> list[Branch]:
    if api.repository().flag("empty"):  # Its list of branches is then null.
        return []
    listed = api.listing("~/branches", {})  # It has no filter.
    return [Branch(each.text("name"), each.commit("commit.id")) for each in listed if each.flag("protected")]


def enforcement(api: GiteaApi, branch: str) -> Enforcement:
    reply = api.get_unless((403, 404), f"~/branches/{quote(branch)}")
    if reply is None or reply.record().text("name") != branch:  # Gitea redirects from a name that was given up.
        advice = f"Gitea does not show `{branch}`. If it exists, give our account read access to the repository's code."
        return Enforcement(None, advice)
    context, found = status_context(branch), reply.record()
    patterns = found.texts("status_check_contexts") if found.flag("enable_status_check") else []
    if context in patterns:
        return Enforcement(True)
    advice = (
        f"Under Settings > Branches, {'edit the' if found.flag('protected') else 'add a'} rule for `{branch}`, "
        f'select "Enable Status Check", and enter the pattern `{context}`.'
    )
    if any(_needs_ours(pattern, context) for pattern in patterns):
        return Enforcement(True, f"The required status can still be green from another base branch. {advice}")
    return Enforcement(False, advice)


def _needs_ours(pattern: str, context: str) -> bool:
    """Until ours is set, any other status that passes satisfies a pattern such as `*`, or an empty list of them."""
    if choice := re.fullmatch(r"([^{}]*)\{([^{}]*)\}([^{}]*)", pattern):
        globs = [choice[1] + each + choice[3] for each in choice[2].split(",")]
    else:
        globs = [pattern]
    return all(glob.startswith(STATUS_CONTEXT) for glob in globs) and any(
        fnmatchcase(name, glob) for glob in globs for name in (context, STATUS_CONTEXT)
    )
