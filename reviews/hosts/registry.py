"""Every kind of code host, with all that the portal knows about it. A new host is registered here."""

import sys
from dataclasses import dataclass, field

from agent.contract import Dialect
from reviews.hosts.codeowners import Syntax
from reviews.hosts.protocol import HostKind, HostRefused
from reviews.hosts.remote import deliveries
from reviews.hosts.remote.deliveries import WebhookReader

LOCAL_QUIET_SECONDS = 3


class UnknownHost(HostRefused, ValueError):
    def __init__(self, kind: str) -> None:
        super().__init__(f"{kind!r} is not a known host. Choose one of {', '.join(HOST_TYPES)}.")


@dataclass(frozen=True)
class Capabilities:
    """What a kind of host can do. The portal asks these, and never which kind it is."""

    pull_requests: bool = True  # It numbers and lists them. Otherwise a pair of branches stands for one.
    accounts: bool = True  # We sign in with a token, and post under its account.
    webhooks: bool = True
    checks: bool = True  # It reports CI.
    statuses: bool = True  # It takes our commit status.
    loses_statuses: bool = False  # A status is a job of one pipeline, so a new pipeline on the commit lacks it.
    merge_queues: bool = False  # A queue makes commits of its own, which need our status too.
    verdicts: bool = True  # It has approvals and requests for changes of its own.
    threads: bool = True  # People can reply to our comments, and we to them.
    native_replies: bool = True  # Our reply joins its thread. Otherwise it is a new comment on the current head.
    apps: bool = False  # An App can be made for an organisation, from a manifest.
    commit_notes: bool = False  # A review is a git note on its commit, and all notes share one ref.


@dataclass(frozen=True)
class Limits:
    body_chars: int = sys.maxsize  # In one summary or comment.
    quiet_seconds: float | None = None  # How long a post can outlive its worker, if not COUNTERSIGN_POST_QUIET_SECONDS.


@dataclass(frozen=True)
class AddressRules:
    """How `locate` reads this host's URLs. The patterns are regular expressions."""

    api_path: str
    public_hosts: tuple[str, ...]
    link_pattern: str  # Found only in the paths of this kind of host.
    page_pattern: str = ""  # What may follow a repository's name in the address of one of its pages.
    organisation_page: str = ""  # Matches one of its pages. The groups, joined, are its own path.
    host_aliases: dict[str, str] = field(default_factory=dict)  # Other names of the public hosts.
    tenant_suffixes: tuple[str, ...] = ()  # The vendor's domains for its customers' own servers.
    api_subdomain: bool = False  # The vendor's servers have their API at the root of `api.HOST`.
    nested_groups: bool = False  # A repository's name may have more than two parts.
    sub_paths: bool = False  # Whatever precedes OWNER/NAME is the path that the server is installed under.


@dataclass(frozen=True)
class OwnersFile:
    """Where a host looks for CODEOWNERS, in order, and how it reads the first that it finds."""

    places: tuple[str, ...] = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")
    syntax: Syntax = "github"


@dataclass(frozen=True)
class HostType:
    kind: HostKind
    adapter: str  # Imported on first use, so that web processes load only what they call.
    dialect: Dialect
    addresses: AddressRules | None  # None: a repository's address is a folder.
    webhooks: WebhookReader | None
    organisations: str = ""  # The adapter that lists an organisation's repositories.
    author: str = ""  # The client that plays a pull request's author in a rehearsal.
    aliases: tuple[str, ...] = ()
    limits: Limits = Limits()
    capabilities: Capabilities = Capabilities()
    codeowners: OwnersFile = OwnersFile()


GITHUB = HostType(
    kind="github",
    aliases=("ghes",),
    adapter="reviews.hosts.github.host:GitHub",
    organisations="reviews.hosts.github.organisation:GitHubOrganisation",
    author="reviews.hosts.github.author:GitHubAuthor",
    capabilities=Capabilities(apps=True, merge_queues=True),
    dialect=Dialect(suggestions="github", max_patch_bytes=500_000),
    limits=Limits(body_chars=65_536),
    addresses=AddressRules(
        api_path="/api/v3",
        public_hosts=("github.com",),
        host_aliases={"www.github.com": "github.com", "ssh.github.com": "github.com"},
        tenant_suffixes=(".ghe.com",),
        api_subdomain=True,
        link_pattern=r"^/[^/]+/[^/]+/pull/\d+",
        organisation_page=r"/(?:orgs|organizations)(/[^/]+).*",
    ),
    webhooks=WebhookReader(
        id_headers=("x-github-delivery",),
        event_headers=("x-github-event",),
        is_authentic=deliveries.has_body_signature,
        subject=deliveries.github_subject,
        source=deliveries.repository_source,
    ),
)

GITLAB = HostType(
    kind="gitlab",
    adapter="reviews.hosts.gitlab.host:GitLab",
    organisations="reviews.hosts.gitlab.group:GitLabGroup",
    author="reviews.hosts.gitlab.author:GitLabAuthor",
    dialect=Dialect(suggestions="gitlab", quick_actions=True, max_patch_bytes=200_000),
    limits=Limits(body_chars=1_000_000),
    capabilities=Capabilities(loses_statuses=True),
    codeowners=OwnersFile(("CODEOWNERS", "docs/CODEOWNERS", ".gitlab/CODEOWNERS"), "gitlab"),
    addresses=AddressRules(
        api_path="/api/v4",
        public_hosts=("gitlab.com",),
        host_aliases={"www.gitlab.com": "gitlab.com", "altssh.gitlab.com": "gitlab.com"},
        nested_groups=True,
        organisation_page=r"(?:(.*?)/groups)?(/.+?)(?:/-(?:/.*)?)?",
        link_pattern=r"/(-|merge_requests/\d+)(/|$)",
        page_pattern=r"-|merge_requests/\d+|(blob|tree|commits?)/[^/]+",
    ),
    webhooks=WebhookReader(
        id_headers=("idempotency-key", "webhook-id"),  # Not X-Gitlab-Event-UUID: different events can share one.
        event_headers=("x-gitlab-event",),
        is_authentic=deliveries.has_gitlab_token_or_signature,
        subject=deliveries.gitlab_subject,
        source=deliveries.project_source,
    ),
)

GITEA = HostType(
    kind="gitea",
    aliases=("forgejo", "codeberg"),
    adapter="reviews.hosts.gitea.host:Gitea",
    organisations="reviews.hosts.gitea.organisation:GiteaOrganisation",
    author="reviews.hosts.gitea.author:GiteaAuthor",
    dialect=Dialect(ranges=False),
    capabilities=Capabilities(native_replies=False),
    codeowners=OwnersFile(("CODEOWNERS", "docs/CODEOWNERS", ".gitea/CODEOWNERS", ".forgejo/CODEOWNERS"), "gitea"),
    addresses=AddressRules(
        api_path="/api/v1",
        public_hosts=("gitea.com", "codeberg.org"),
        sub_paths=True,
        organisation_page=r"(.*?)/org(/[^/]+)/(?:dashboard|members|teams|settings|issues|pulls).*",
        link_pattern=r"/[^/]+/[^/]+/(pulls/\d+|src/(branch|commit|tag)/)",
        page_pattern=r"(pulls|issues)/\d+|(src|raw|blame|commits)/(branch|commit|tag)|(commit|compare)/[^/]+"
        r"|actions/runs|releases/tag|settings/hooks"
        r"|(pulls|issues|actions|releases|branches|tags|wiki|activity|settings)$",
    ),
    webhooks=WebhookReader(
        id_headers=("x-forgejo-delivery", "x-gitea-delivery"),
        event_headers=("x-forgejo-event", "x-gitea-event"),
        is_authentic=deliveries.has_body_signature,
        subject=deliveries.gitea_subject,
        source=deliveries.repository_source,
    ),
)

LOCAL_GIT = HostType(
    kind="git",
    aliases=("local",),
    adapter="reviews.hosts.git.host:LocalGit",
    dialect=Dialect(),
    limits=Limits(quiet_seconds=LOCAL_QUIET_SECONDS),
    addresses=None,
    webhooks=None,
    capabilities=Capabilities(
        pull_requests=False,
        accounts=False,
        webhooks=False,
        checks=False,
        statuses=False,
        verdicts=False,
        threads=False,
        commit_notes=True,
    ),
)

HOST_TYPES: dict[str, HostType] = {host.kind: host for host in (GITHUB, GITLAB, GITEA, LOCAL_GIT)}


def host_type(kind: str) -> HostType:
    if kind not in HOST_TYPES:
        raise UnknownHost(kind)
    return HOST_TYPES[kind]


def kinds_with(capability: str) -> list[str]:
    """The kinds of host that have this capability, for use in a query."""
    return [kind for kind, host in HOST_TYPES.items() if getattr(host.capabilities, capability)]
