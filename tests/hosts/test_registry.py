from pkgutil import resolve_name
from typing import get_args

import pytest

from reviews.hosts.connect import connect, dialect
from reviews.hosts.locate import locate
from reviews.hosts.protocol import Credential, HostKind, HostRefused, Location
from reviews.hosts.registry import HOST_TYPES, kinds_with
from reviews.hosts.webhooks import read_delivery
from reviews.repositories.models import Repository


@pytest.mark.parametrize(
    "use",
    [
        lambda: connect(Location("svn", "acme/app", "http://127.0.0.1/acme/app"), Credential("token")),
        lambda: dialect("svn"),
        lambda: locate("http://127.0.0.1/acme/app", "svn"),
        lambda: read_delivery("svn", {}, b"{}", "secret"),
    ],
)
def test_an_unknown_kind_is_named_with_the_known_ones(use):
    with pytest.raises(HostRefused, match=r"'svn' is not a known host\. Choose one of github, gitlab, gitea, git"):
        use()


def test_the_stored_kinds_are_the_registered_ones():
    assert list(HOST_TYPES) == Repository.Host.values == list(get_args(HostKind))
    assert kinds_with("webhooks") == [kind for kind, host in HOST_TYPES.items() if host.webhooks]
    assert all(callable(resolve_name(host.adapter)) for host in HOST_TYPES.values())
