"""The three secrets of an installation: from the environment, or generated once into the data directory."""

import base64
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured

from portal import environment

FOLDER = "keys"
GENERATORS = {
    "SECRET_KEY": lambda: secrets.token_urlsafe(48),
    "ENCRYPTION_KEY": lambda: base64.urlsafe_b64encode(secrets.token_bytes(32)).decode(),
    "AUDIT_SIGNING_KEY": lambda: base64.b64encode(secrets.token_bytes(32)).decode(),
}


def given(name: str) -> str:
    return environment.text(f"COUNTERSIGN_{name}")


def path(data_dir: Path, name: str) -> Path:
    return data_dir / FOLDER / name.lower()


def read_folder(folder: Path) -> dict[str, str]:
    files = {name: folder / name.lower() for name in GENERATORS}
    return {name: file.read_text().strip() for name, file in files.items() if file.is_file()}


def whereabouts(data_dir: Path) -> list[str]:
    """The places that the keys in use come from."""
    places = (
        f"the value of COUNTERSIGN_{name}" if given(name) else f"the folder {data_dir / FOLDER}" for name in GENERATORS
    )
    return list(dict.fromkeys(places))


def load(data_dir: Path, name: str) -> str:
    """Returns a checked key, or "" if the data directory is unusable, which a command with no database survives."""
    try:
        key = given(name) or stored(data_dir, name)
    except OSError:
        return ""
    if name != "SECRET_KEY" and not _holds_32_bytes(key):
        source = f"COUNTERSIGN_{name}" if given(name) else path(data_dir, name)
        raise ImproperlyConfigured(f"{source} must be 32 bytes in base64, as `openssl rand -base64 32` prints.")
    return key


def require(data_dir: Path) -> None:
    """Raises unless every key is given or can be stored."""
    try:
        for name in GENERATORS:
            given(name) or stored(data_dir, name)
    except OSError as error:
        raise ImproperlyConfigured(
            f"The data directory {data_dir} cannot be used ({error.strerror}). Set COUNTERSIGN_DATA_DIR to another."
        ) from None


def stored(data_dir: Path, name: str) -> str:
    """Reads a key from the data directory, and generates it first if it is missing."""
    file = path(data_dir, name)
    if not file.exists():
        store(data_dir, name, GENERATORS[name]())
    return file.read_text().strip()


def store(data_dir: Path, name: str, key: str) -> None:
    """Writes the key, unless there is one."""
    file = path(data_dir, name)
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    file.parent.mkdir(mode=0o700, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=file.parent) as draft, suppress(FileExistsError):
        print(key, file=draft, flush=True)
        os.fsync(draft.fileno())
        os.link(draft.name, file)  # Appears whole, and fails if another process got there first.


def _holds_32_bytes(key: str) -> bool:
    try:
        return len(base64.urlsafe_b64decode(key)) == 32
    except ValueError:
        return False
