"""Programs from conda-forge, installed once for each machine and user."""

import asyncio
import hashlib
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import platformdirs
from filelock import FileLock

from portal.embedded import layout
from portal.embedded.daemon import StartupError, say


def cache_dir() -> Path:
    if given := os.environ.get("COUNTERSIGN_CACHE_DIR"):
        return Path(given).expanduser().resolve()
    # PostgreSQL refuses root, and the user that it runs as instead cannot see into root's home.
    return Path("/var/cache/countersign") if os.geteuid() == 0 else platformdirs.user_cache_path("countersign")


def install(name: str, specs: Sequence[str]) -> Path:
    """The prefix that holds the packages named by `specs`, with their programs in its bin/."""
    prefix = cache_dir() / f"{name}-{hashlib.sha256(' '.join(specs).encode()).hexdigest()[:8]}"
    complete = prefix / ".complete"
    if complete.exists():
        return prefix
    if not prefix.parent.exists():
        prefix.parent.mkdir(parents=True, exist_ok=True)
        prefix.parent.chmod(0o755)
    with FileLock(prefix.parent / "install.lock"):
        if not complete.exists():
            say(f"Downloading {' and '.join(specs)} from conda-forge into {prefix.parent} (first run only)")
            # In a process of its own, for the umask, and because rattler's threads would not survive a later fork.
            command = [sys.executable, "-m", __name__, str(prefix), *specs]
            fetch = subprocess.run(command, cwd=layout.IMPORT_ROOT, umask=0o022, capture_output=True, text=True)
            if not complete.exists():
                reason = fetch.stderr.strip().rpartition("\n")[2]
                raise StartupError(f"Could not install {name} from conda-forge: {reason}")
    return prefix


def server_program(name: str) -> Path:
    # A cluster opens only with the major version of PostgreSQL that made it.
    return install("servers", ["postgresql=18", "redis-server=8"]) / "bin" / name


async def _fetch(prefix: Path, specs: Sequence[str]) -> None:
    import rattler

    downloads = prefix.parent / "downloads"
    records = await rattler.solve(
        [os.environ.get("COUNTERSIGN_CONDA_CHANNEL") or "conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, target_prefix=prefix, cache_dir=downloads / "packages", show_progress=False)
    (prefix / ".complete").touch()


if __name__ == "__main__":
    asyncio.run(_fetch(Path(sys.argv[1]), sys.argv[2:]))
