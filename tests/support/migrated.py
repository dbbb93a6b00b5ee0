"""A PostgreSQL cluster that `countersign setup` made. It is kept, since migrating takes longer than most tests."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from portal.embedded.layout import IMPORT_ROOT

# Checkouts that share an environment may differ in their migrations.
KEPT_IN = Path(sys.prefix) / f"migrated-cluster-{hashlib.sha256(bytes(IMPORT_ROOT)).hexdigest()[:8]}"
RESTS_ON = ("reviews/**/migrations/*.py", "reviews/audit/protection.py", "portal/*/s*.py", "requirements*.txt")


def copy_cluster(destination):
    files = sorted(path for pattern in RESTS_ON for path in IMPORT_ROOT.glob(pattern))
    kept = KEPT_IN / hashlib.sha256(b"\0".join(path.read_bytes() for path in files)).hexdigest()[:16]
    with Path(__file__).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not kept.exists():
            shutil.rmtree(KEPT_IN, ignore_errors=True)
            KEPT_IN.mkdir()
            _set_up(kept)
        destination.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        shutil.copytree(kept, destination)


def _set_up(kept):
    with tempfile.TemporaryDirectory(dir=KEPT_IN) as data:
        env = {name: value for name, value in os.environ.items() if not name.startswith(("DATABASE_", "REDIS_"))}
        command = [sys.executable, IMPORT_ROOT / "manage.py", "setup"]
        subprocess.run(command, env=env | {"COUNTERSIGN_DATA_DIR": data}, check=True, stdout=subprocess.DEVNULL)
        Path(data, "postgres").rename(kept)
