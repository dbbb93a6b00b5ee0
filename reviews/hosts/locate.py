"""Turns what a person pasted into a repository's location. Nothing here touches the network."""

import re
from pathlib import Path
from urllib.parse import SplitResult, unquote, urlsplit

from reviews.hosts.protocol import HostKind, Location
from reviews.hosts.registry import HOST_TYPES, AddressRules, host_type

KINDS: tuple[HostKind, ...] = tuple(host.kind for host in HOST_TYPES.values())
MAX_CHARS = 2000

_RULES = {host.kind: host.addresses for host in HOST_TYPES.values() if host.addresses}
_ALIASES = {alias: host.kind for host in HOST_TYPES.values() for alias in host.aliases}
_PUBLIC = {name: kind for kind, rules in _RULES.items() for name in rules.public_hosts}
_OTHER_NAMES = {alias: name for rules in _RULES.values() for alias, name in rules.host_aliases.items()}
_ANY_NAME = "~any~"  # An organisation is located through a repository that could be in it.
_SCP_FORM = re.compile(r"(?:[^@/\s]+@)?(?P<host>[^@/:\s]+):(?P<path>[^@]*)")
_HOST_FIRST = re.compile(r"([^/]*@)?(localhost|[\w-]+(\.[\w-]+)+|[\w-]+(?=:\d)|\[[\da-f:]+\])(:\d+)?(/|$)", re.I)


def locate(text: str, kind: str | None = None, api_url: str = "") -> Location:
    """Reads a URL or a path, or raises ValueError. No message repeats a URL, which may hold a password."""
    text = text.strip().strip("<>\"'").strip()
    if not text:
        raise ValueError("Give the repository's URL, or the path of a local repository.")
    if len(text) > MAX_CHARS or re.search(r"[\x00-\x1f\ud800-\udfff]", text):
        raise ValueError(f"A repository's address is one line of at most {MAX_CHARS} characters.")
    known = _kind_named(kind)
    text = re.sub(r"(?i)^git\+(?=\w+://)", "", text)
    text = re.sub(r"(?i)^(https://)?api\.github\.com/repos/", "https://github.com/", text)
    if text.lower().startswith("file://"):
        text = unquote(urlsplit(text).path)
    wants_folder = known is not None and known not in _RULES
    if wants_folder and "://" in text:
        raise ValueError(f"--host {known} is for a repository on this machine: give its path, not a URL.")
    if wants_folder or (known is None and _is_path(text)):
        return _local(text)
    if _is_path(text) and not _HOST_FIRST.match(text):
        raise ValueError(f"A repository on {known} needs its full URL, such as https://HOST/acme/app.")
    return _remote(text, known, api_url.strip())


def locate_organisation(text: str, kind: str | None = None, api_url: str = "") -> Location:
    """Reads the URL of an organisation or a group, or of one of its pages, or raises ValueError."""
    text = text.strip().strip("\ufeff<>\"'").strip()
    known = _kind_named(kind)
    if len(text) > MAX_CHARS or re.search(r"[\x00-\x20\ud800-\udfff]", text):
        raise ValueError(f"An organisation's address has no spaces, and at most {MAX_CHARS} characters.")
    if not ("://" in text or _HOST_FIRST.match(text)) or (known and known not in _RULES):
        raise ValueError("Give the URL of an organisation or a group, such as https://HOST/acme.")
    parts, origin = _split(text, "The organisation's URL")
    path = "".join(f"/{part}" for part in parts.path.split("/") if part)
    known = known or _infer_kind(urlsplit(origin).hostname or "", path, api_url.strip().rstrip("/"))
    if page := re.fullmatch(_RULES[known].organisation_page, path):
        path = "".join(page.groups(""))
    if not path:
        raise ValueError("The URL must name an organisation or a group, such as https://HOST/acme.")
    inside = _remote(f"{origin}{path}/{_ANY_NAME}", known, api_url.strip())
    if not inside.name.endswith(f"/{_ANY_NAME}"):
        raise ValueError("That is the address of a repository. Give its organisation's, such as https://HOST/acme.")
    name, url = (each.removesuffix(f"/{_ANY_NAME}") for each in (inside.name, inside.url))
    return Location(known, name, url, inside.api_url)


def _kind_named(kind: str | None) -> HostKind | None:
    name = (kind or "").strip().lower()
    return host_type(_ALIASES.get(name, name)).kind if name else None


def _is_path(text: str) -> bool:
    if "://" in text:
        return False
    if text.startswith(("/", ".", "~")) or not (_HOST_FIRST.match(text) or _SCP_FORM.fullmatch(text)):
        return True
    return len(text) < 255 and Path(text).is_dir()


def _is_repository(folder: Path) -> bool:
    return (folder / ".git").exists() or ((folder / "HEAD").is_file() and (folder / "objects").is_dir())


def _local(text: str) -> Location:
    try:
        folder = Path(text).expanduser().resolve()
        if folder.name == ".git":
            folder = folder.parent
        if not folder.is_dir():
            raise ValueError(f"There is no folder {folder}. For a repository on a code host, give its full URL.")
        if _is_repository(folder):
            return Location("git", folder.name, str(folder))
        top = next(filter(_is_repository, folder.parents), None)
    except (OSError, RuntimeError) as error:
        raise ValueError(f"That folder cannot be read: {error}") from error
    raise ValueError(f"{folder} is not a git repository." + (f" It is inside one: give {top}." if top else ""))


def _split(url: str, what: str) -> tuple[SplitResult, str]:
    """Returns the URL's parts, and its origin with no credentials."""
    if "://" not in url:
        url = f"http://{url}" if re.match(r"(?i)(localhost|127\.0\.0\.1|\[::1\])(:|/|$)", url) else f"https://{url}"
    try:
        parts = urlsplit(url)
        host, port = (parts.hostname or "").rstrip("."), parts.port
        host.encode("idna")
    except ValueError:
        raise ValueError(f"{what} has an invalid host name or port.") from None
    if not re.fullmatch(r"[\w.:-]+", host):
        raise ValueError(f"{what} has no valid host name.")
    scheme = parts.scheme
    if scheme in ("ssh", "git"):
        scheme, port = "https", None  # The SSH port says nothing about the web one.
    if scheme not in ("http", "https"):
        raise ValueError(f"{what} must begin with https://, http:// or ssh://.")
    host = _OTHER_NAMES.get(host, host)
    if host in _PUBLIC:
        return parts, f"https://{host}"
    shown_port = "" if port in (None, {"http": 80, "https": 443}[scheme]) else f":{port}"
    return parts, f"{scheme}://{f'[{host}]' if ':' in host else host}{shown_port}"


def _remote(text: str, kind: HostKind | None, api_url: str) -> Location:
    scp = _SCP_FORM.fullmatch(text) if "://" not in text else None
    if scp and not text.startswith("[") and ("@" in text or not re.match(r"\d+(/|$)", scp["path"])):
        text = f"ssh://{scp['host']}/{scp['path']}"
    parts, origin = _split(text, "The repository's URL")
    host = urlsplit(origin).hostname or ""
    path = "".join(f"/{part}" for part in parts.path.split("/") if part)
    api_origin, api_path = "", ""
    if api_url:
        api_parts, api_origin = _split(api_url, "The API's URL")
        api_path = api_parts.path.rstrip("/")
        if not re.fullmatch(r"[\w/.+~%-]*", api_path):
            raise ValueError("The API's URL holds a space or another character that does not belong in one.")
    kind = kind or _infer_kind(host, path, api_path)
    if _PUBLIC.get(host, kind) != kind:
        raise ValueError(f"{host} is a {_PUBLIC[host]} host, not {kind}.")

    rules = _RULES[kind]
    prefix = api_path.removesuffix(rules.api_path)
    if not path.startswith(f"{prefix}/"):
        prefix = ""
    prefix, name = _find_name(rules, prefix, path.removeprefix(prefix), at_root=host in _PUBLIC)
    if not api_url:
        api_url = _default_api(rules, host, origin + prefix)
    elif rules.api_subdomain:  # Such an API may be at a host's root, so no path is added.
        names_the_site = api_origin.removeprefix("https://") in rules.public_hosts
        api_url = _default_api(rules, host, origin) if names_the_site else api_origin + api_path
    else:
        api_url = api_origin + api_path.removesuffix(rules.api_path) + rules.api_path
    if api_origin and parts.scheme not in ("http", "https") and urlsplit(api_origin).hostname == host:
        origin = api_origin
    return Location(kind, name, f"{origin}{prefix}/{name}", api_url)


def _infer_kind(host: str, path: str, api_path: str) -> HostKind:
    if host in _PUBLIC:
        return _PUBLIC[host]
    words = {_ALIASES.get(word, word) for word in re.split(r"[.-]", host)}
    for kind, rules in _RULES.items():
        if api_path.endswith(rules.api_path):
            return kind
    for kind, rules in _RULES.items():
        if kind in words or host.endswith(rules.tenant_suffixes):
            return kind
    for kind, rules in _RULES.items():
        if re.search(rules.link_pattern, path):
            return kind
    *others, last = _RULES
    raise ValueError(
        f"The address does not tell what {host} runs. Choose it under “Host”, "
        f"or give a command --host {', '.join(others)} or {last}."
    )


def _find_name(rules: AddressRules, prefix: str, path: str, *, at_root: bool) -> tuple[str, str]:
    """Returns the sub-path that the host is served under, and the repository's name."""
    segments = path.split("/")[1:]
    may_have_sub_path = rules.sub_paths and not at_root and not prefix
    if not rules.nested_groups and not may_have_sub_path:
        segments = segments[:2]
    for end in range(2, len(segments)):
        if re.match(f"({rules.page_pattern})(/|$)", "/".join(segments[end:])):
            segments = segments[:end]
            break
    if segments:
        segments[-1] = re.sub(r"(?i)\.git$", "", segments[-1])
    if len(segments) < 2 or "-" in segments:
        raise ValueError("The URL must name an owner and a repository, such as https://HOST/acme/app.")
    if not all(re.fullmatch(r"[\w.+~-]+", part, re.A) and part.strip(".") for part in segments):
        raise ValueError("A repository's name holds only letters, digits, dots, hyphens and underscores.")
    if rules.sub_paths:
        prefix += "".join(f"/{part}" for part in segments[:-2])
        segments = segments[-2:]
    return prefix, "/".join(segments)


def _default_api(rules: AddressRules, host: str, root: str) -> str:
    if rules.api_subdomain and (host in rules.public_hosts or host.endswith(rules.tenant_suffixes)):
        return f"https://api.{host}"
    return root + rules.api_path
