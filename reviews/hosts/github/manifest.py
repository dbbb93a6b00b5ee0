"""Making a GitHub App from a manifest: what the App asks for, and trading GitHub's code for its secrets."""

import re
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from reviews.hosts.protocol import Credential, HostRefused, Location
from reviews.hosts.remote.api import Api
from reviews.hosts.remote.failures import Refusal

MAX_NAME_CHARS = 34
PERMISSIONS = {
    **dict.fromkeys(("pull_requests", "statuses", "checks"), "write"),
    # GitHub announces plain comments only with `issues`, and a merge queue's commits only with `merge_queues`.
    **dict.fromkeys(("metadata", "actions", "issues", "merge_queues"), "read"),
}
EVENTS = (
    *("pull_request", "pull_request_review_comment", "pull_request_review_thread"),
    *("issue_comment", "merge_group", "repository", "status", "push"),
)
_PRIVATE_SUFFIXES = (".local", ".localdomain", ".internal", ".lan", ".home.arpa")


@dataclass(frozen=True)
class NewApp:
    credential: Credential
    webhook_secret: str = field(repr=False)
    install_url: str


def site_of(organisation: Location) -> str:
    return organisation.url.removesuffix(f"/{organisation.name}")


def registration_url(organisation: Location) -> str:
    """Gives the page that a browser posts the manifest to."""
    return f"{site_of(organisation)}/organizations/{organisation.name}/settings/apps/new"


def can_reach(organisation: Location, url: str) -> bool:
    """Tells whether GitHub could deliver to the address. An Enterprise Server may share a private network with it."""
    is_hosted = not organisation.api_url.endswith("/api/v3")
    name = (urlsplit(url).hostname or "").rstrip(".")
    try:
        address = ip_address(name)
    except ValueError:
        is_private = "." not in name or name.endswith(_PRIVATE_SUFFIXES)
        return name.rpartition(".")[2] != "localhost" and not (is_hosted and is_private)
    return address.is_global if is_hosted else not (address.is_loopback or address.is_unspecified)


def manifest(
    organisation: Location, contents: str, *, home: str, webhook: str, made: str, installed: str
) -> dict[str, Any]:
    """GitHub sends the browser to `made` with a code, and to `installed` after each change of the installation."""
    # GitHub refuses a hook that it cannot reach, and events without a hook.
    hook = {"hook_attributes": {"url": webhook}, "default_events": EVENTS} if can_reach(organisation, webhook) else {}
    return {
        "name": f"Countersign {organisation.name}"[:MAX_NAME_CHARS],
        "url": home,
        "public": False,
        "redirect_url": made,
        "setup_url": installed,
        "setup_on_update": True,
        "default_permissions": {**PERMISSIONS, "contents": contents},
        **hook,
    }


def convert(organisation: Location, code: str) -> NewApp:
    """Trades the code, which works once and for an hour, for the App's id, key and webhook secret."""
    if not re.fullmatch(r"[\w-]{1,200}", code, re.A):
        raise HostRefused("GitHub sent no code for the App. Make the App again.")
    api = Api("GitHub", organisation.api_url, f"/app-manifests/{code}", lambda: "")
    try:
        app = api.write("POST", "~/conversions").record()
    except Refusal as refusal:
        raise HostRefused("GitHub refused the App's code, which works once and for an hour.") from refusal
    page = app.link("html_url")
    if not page.startswith(f"{site_of(organisation)}/"):
        page = f"{site_of(organisation)}/apps/{app.text('slug')}"
    credential = Credential(app.text("pem"), str(app.number("id")))
    return NewApp(credential, app.text("webhook_secret", ""), f"{page}/installations/new")
