"""Which branches GitHub protects, and whether a classic rule or a ruleset requires our status."""

from urllib.parse import quote

from reviews.hosts.github.api import GitHubApi
from reviews.hosts.protocol import STATUS_CONTEXT, Branch, Enforcement, status_context
from reviews.hosts.remote.replies import Record


def protected_branches(api: GitHubApi) -> list[Branch]:
    """The filter takes in the branches that only a ruleset protects."""
    listed = api.listing("~/branches", {"protected": "true"})
    return [Branch(each.text("name"), each.commit("commit.sha")) for each in listed]


def enforcement(api: GitHubApi, branch: str) -> Enforcement:
    """Reads the classic rule from the branch itself, since the rule's own route needs the permission Administration."""
    reply = api.get_unless((403, 404), f"~/branches/{quote(branch)}")
    if reply is None or reply.record().text("name") != branch:  # GitHub redirects from a name that was given up.
        return Enforcement(
            None, f"GitHub does not show `{branch}`. If it exists, grant the permission Contents (read)."
        )
    context, found = status_context(branch), reply.record()
    required = _classic_contexts(found)
    rules = [] if context.casefold() in required else api.listing_if_allowed(f"~/rules/branches/{quote(branch)}")
    for rule in rules or ():
        if rule.text("type") == "required_status_checks":
            required |= {
                check.text("context").casefold() for check in rule.records("parameters.required_status_checks")
            }
    if context.casefold() in required:
        return Enforcement(True)
    advice = (
        f"Under Settings > Rules > Rulesets, give `{branch}` an active branch ruleset with "
        f'"Require status checks to pass", and add the check `{context}`.'
    )
    if STATUS_CONTEXT in required:
        return Enforcement(True, f"`{STATUS_CONTEXT}` can still be green from another base branch. {advice}")
    if rules is None and found.flag("protected"):
        return Enforcement(None, "GitHub does not show the branch's rulesets. Grant the permission Metadata (read).")
    return Enforcement(False, advice)


def _classic_contexts(branch: Record) -> set[str]:
    """GitHub ignores the case of a status's name."""
    at = "protection.required_status_checks"
    if not branch.flag("protection.enabled", True) or branch.text(f"{at}.enforcement_level", "") == "off":
        return set()
    return {context.casefold() for context in branch.texts(f"{at}.contexts")}
