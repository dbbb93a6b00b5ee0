"""Turns what a person pasted into a repository's location. Nothing here touches the network."""

import re
from pathlib import Path
from typing import get_args
from urllib.parse import SplitResult, unquote, urlsplit

from reviews.hosts.protocol import HostKind, Location

KINDS: tuple[HostKind, ...] = get_args(HostKind)
MAX_CHARS = 2000

_ALIASES = {"forgejo": "gitea", "codeberg": "gitea", "ghes": "github", "local": "git"}
_PUBLIC: dict[str, HostKind] = {
    "github.com": "github",
    "gitlab.com": "gitlab",
    "gitea.com": "gitea",
    "codeberg.org": "gitea",
}
_OTHER_NAMES = {
    "www.github.com": "github.com",
    "ssh.github.com": "github.com",
    "www.gitlab.com": "gitlab.com",
    "altssh.gitlab.com": "gitlab.com",
}
_API_PATHS = {"github": "/api/v3", "gitlab": "/api/v4", "gitea": "/api/v1"}
# What may follow a repository's name in the address of one of its pages.
_PAGES = {
    "gitlab": r"-|merge_requests/\d+|(blob|tree|commits?)/[^/]+",
    "gitea": r"(pulls|issues)/\d+|(src|raw|blame|commits)/(branch|commit|tag)|(commit|compare)/[^/]+|actions/runs"
    r"|releases/tag|settings/hooks|(pulls|issues|actions|releases|branches|tags|wiki|activity|settings)$",
}
_LINK_SHAPES: dict[HostKind, str] = {
    "gitlab": r"/(-|merge_requests/\d+)(/|$)",
    "github": r"^/[^/]+/[^/]+/pull/\d+",
    "gitea": r"/[^/]+/[^/]+/(pulls/\d+|src/(branch|commit|tag)/)",
}
_SCP_FORM = re.compile(r"(?:[^@/\s]+@)?(?P<host>[^@/:\s]+):(?P<path>[^@]*)")
_HOST_FIRST = re.compile(r"([^/]*@)?(localhost|[\w-]+(\.[\w-]+)+|[\w-]+(?=:\d)|\[[\da-f:]+\])(:\d+)?(/|$)", re.I)


def locate(text: str, kind: str | None = None, api_url: str = "") -> Location:
    """Raises ValueError with the cause. No message repeats a URL, which may hold a password."""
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
    if known == "git" and "://" in text:
        raise ValueError("--host git is for a repository on this machine: give its path, not a URL.")
    if known == "git" or (known is None and _is_path(text)):
        return _local(text)
    if _is_path(text) and not _HOST_FIRST.match(text):
        raise ValueError(f"A repository on {known} needs its full URL, such as https://HOST/acme/app.")
    return _remote(text, known, api_url.strip())


def _kind_named(kind: str | None) -> HostKind | None:
    name = (kind or "").strip().lower()
    if not name:
        return None
    for known in KINDS:
        if known == _ALIASES.get(name, name):
            return known
    raise ValueError(f"{name!r} is not a known host. Choose one of {', '.join(KINDS)}.")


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
    """The URL's parts, and its origin with no credentials."""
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

    prefix = api_path.removesuffix(_API_PATHS[kind])
    if not path.startswith(f"{prefix}/"):
        prefix = ""
    prefix, name = _find_name(kind, prefix, path.removeprefix(prefix), at_root=host in _PUBLIC)
    if not api_url:
        api_url = _default_api(kind, host, origin + prefix)
    elif kind == "github":  # Its API may be at a host's root, as api.github.com is.
        api_url = _default_api(kind, host, origin) if api_origin == "https://github.com" else api_origin + api_path
    else:
        api_url = api_origin + api_path.removesuffix(_API_PATHS[kind]) + _API_PATHS[kind]
    if api_origin and parts.scheme not in ("http", "https") and urlsplit(api_origin).hostname == host:
        origin = api_origin
    return Location(kind, name, f"{origin}{prefix}/{name}", api_url)


def _infer_kind(host: str, path: str, api_path: str) -> HostKind:
    if host in _PUBLIC:
        return _PUBLIC[host]
    words = {_ALIASES.get(word, word) for word in re.split(r"[.-]", host)}
    for kind in _LINK_SHAPES:
        if api_path.endswith(_API_PATHS[kind]):
            return kind
    for kind in _LINK_SHAPES:
        if kind in words or (kind == "github" and host.endswith(".ghe.com")):
            return kind
    for kind, shape in _LINK_SHAPES.items():
        if re.search(shape, path):
            return kind
    raise ValueError(f"Cannot tell what {host} runs. Add --host github, --host gitlab or --host gitea.")


def _find_name(kind: HostKind, prefix: str, path: str, *, at_root: bool) -> tuple[str, str]:
    """The sub-path that the host is served under, and the repository's name."""
    segments = path.split("/")[1:]
    if kind == "github" or (kind == "gitea" and (at_root or prefix)):
        segments = segments[:2]
    for end in range(2, len(segments)):
        if re.match(f"({_PAGES[kind]})(/|$)", "/".join(segments[end:])):
            segments = segments[:end]
            break
    if segments:
        segments[-1] = re.sub(r"(?i)\.git$", "", segments[-1])
    if len(segments) < 2 or "-" in segments:
        raise ValueError("The URL must name an owner and a repository, such as https://HOST/acme/app.")
    if not all(re.fullmatch(r"[\w.+~-]+", part, re.A) and part.strip(".") for part in segments):
        raise ValueError("A repository's name holds only letters, digits, dots, hyphens and underscores.")
    if kind == "gitea":
        prefix += "".join(f"/{part}" for part in segments[:-2])
        segments = segments[-2:]
    return prefix, "/".join(segments)


def _default_api(kind: HostKind, host: str, root: str) -> str:
    if kind == "github" and (host == "github.com" or host.endswith(".ghe.com")):
        return f"https://api.{host}"
    return root + _API_PATHS[kind]
