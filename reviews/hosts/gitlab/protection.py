"""Which branches GitLab protects, and whether a merge waits for the pipeline that holds our status."""

import re
from urllib.parse import quote

from reviews.hosts.gitlab.api import GitLabApi
from reviews.hosts.protocol import Branch, Enforcement
from reviews.hosts.remote.failures import Refusal

_MERGE_CHECKS = "Under Settings > Merge requests > Merge checks"


def protected_branches(api: GitLabApi) -> list[Branch]:
    """A rule can name a wildcard or a branch that is gone, so the rules only narrow the list of branches."""
    try:
        names = [re.escape(rule.text("name")).replace(r"\*", ".*") for rule in api.listing("~/protected_branches")]
    except Refusal as refusal:
        if refusal.status not in (403, 404):
            raise
        names = [".*"]
    listed = api.listing("~/repository/branches", {"regex": f"^({'|'.join(names)})$"}) if names else ()
    return [Branch(each.text("name"), each.commit("commit.id")) for each in listed if each.flag("protected")]


def enforcement(api: GitLabApi, branch: str) -> Enforcement:
    """The merge check is the whole project's. It holds nothing back from a branch that any Developer can push to."""
    found = api.get_unless((403, 404), f"~/repository/branches/{quote(branch, safe='')}")
    project = api.repository() if found else None
    if not (found and project and project.has("only_allow_merge_if_pipeline_succeeds")):
        advice = f"GitLab does not show how `{branch}` is protected. If it exists, give our account the role Reporter."
        return Enforcement(None, advice)
    steps = []
    if not found.record().flag("protected"):
        steps.append(f"Under Settings > Repository > Protected branches, protect `{branch}`.")
    if not project.flag("only_allow_merge_if_pipeline_succeeds"):
        steps.append(f'{_MERGE_CHECKS}, select "Pipelines must succeed".')
    is_enforced = not steps
    if project.flag("allow_merge_on_skipped_pipeline"):
        steps.append(f'{_MERGE_CHECKS}, clear "Skipped pipelines are considered successful".')
    return Enforcement(is_enforced, " ".join(steps))
