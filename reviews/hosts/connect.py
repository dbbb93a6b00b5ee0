"""The way in to every adapter. Adapters are imported on first use, so web processes pay only for what they call."""

import os
from functools import lru_cache

from agent.contract import Dialect
from reviews.hosts.protocol import CodeHost, Credential, HostKind, Location

_DIALECTS: dict[str, Dialect] = {
    "github": Dialect(suggestions="github"),
    "gitlab": Dialect(suggestions="gitlab", quick_actions=True),
    "gitea": Dialect(ranges=False),
    "git": Dialect(),
}


def dialect(kind: HostKind | str) -> Dialect:
    return _DIALECTS[kind]


@lru_cache(maxsize=1024)
def connect(location: Location, credential: Credential, account: str = "") -> CodeHost:
    """An adapter that threads may share. `account` is what `check_access` returned for this credential, if known."""
    if location.kind == "git":
        from reviews.hosts.git.host import LocalGit

        return LocalGit(location)
    if location.kind == "github":
        from reviews.hosts.github.host import GitHub

        return GitHub(location, credential, account)
    if location.kind == "gitlab":
        from reviews.hosts.gitlab.host import GitLab

        return GitLab(location, credential, account)
    from reviews.hosts.gitea.host import Gitea

    return Gitea(location, credential, account)


# A forked worker must not share its parent's sockets.
os.register_at_fork(after_in_child=connect.cache_clear)
