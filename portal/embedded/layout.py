"""Where the embedded servers of a data directory are found. Nothing here touches the disk."""

import hashlib
import os
from pathlib import Path
from urllib.parse import quote

# Our own Python processes start here, so that a folder named `agent` in the user's directory is never imported.
IMPORT_ROOT = Path(__file__).resolve().parents[2]

DATABASE = "countersign"
SUPERUSER = "postgres"
OWNER_ROLE = "countersign_owner"
APP_ROLE = "countersign_app"


def socket_dir(data_dir: Path) -> Path:
    # A socket's path holds about 100 bytes, so it cannot be in the data directory. TMPDIR is not used because it may be
    # as long, and may differ between two terminals.
    return Path("/tmp") / f"countersign-{os.geteuid()}-{hashlib.sha256(bytes(data_dir)).hexdigest()[:16]}"


def postgres_socket_dir(data_dir: Path) -> Path:
    return socket_dir(data_dir) / "postgres"


def redis_socket(data_dir: Path) -> Path:
    return socket_dir(data_dir) / "redis"


def database_url(data_dir: Path, role: str = SUPERUSER, database: str = DATABASE) -> str:
    return f"postgresql://{role}@{quote(str(postgres_socket_dir(data_dir)), safe='')}:5432/{database}"


def redis_url(data_dir: Path) -> str:
    return f"unix://{redis_socket(data_dir)}"


def url_file(data_dir: Path) -> Path:
    """Holds the address of the running or last `up`."""
    return data_dir / "url"


def run_file(data_dir: Path, name: str) -> Path:
    return data_dir / "run" / name
