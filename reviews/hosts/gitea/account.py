"""Which account a token belongs to. Forgejo's tokens for specific repositories may not ask that outright."""

from urllib.parse import quote

from reviews.hosts.gitea.api import GiteaApi
from reviews.hosts.protocol import HostRefused
from reviews.hosts.remote.replies import Record

MAX_PEOPLE = 500


def our_user(api: GiteaApi) -> Record:
    reply = api.get_unless((403,), "/user")
    return reply.record() if reply else _by_own_permission(api)


def _by_own_permission(api: GiteaApi) -> Record:
    """An account that is no admin may read its own permission and nobody else's. Only an admin may read the owner's."""
    listed = [*api.listing("~/collaborators", {}), *api.get("~/reviewers").records()]
    people = {each.text("login"): each for each in listed}

    def may_ask_about(login: str) -> bool:
        return api.get_unless((403,), f"~/collaborators/{quote(login, safe='')}/permission") is not None

    if not may_ask_about(api.get("~").record().text("owner.login")):
        for login in filter(may_ask_about, list(people)[:MAX_PEOPLE]):
            return people[login]
    raise HostRefused(
        "The token lacks the scope `read:user`. Without it, its account must be a collaborator of the repository, "
        "or in one of its teams, and not an admin."
    )
