"""One zip file that holds the database and the audit log's state files. The keys stay out, so it opens no secret."""

import hmac
import json
import os
import shutil
import subprocess
import tempfile
import uuid
import zipfile
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any

import psycopg
from django.conf import settings
from django.db import connection
from django.utils import timezone
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from portal import keys
from portal.database import schema
from portal.embedded import programs
from portal.embedded.daemon import say
from reviews.errors import Conflict, Invalid

FORMAT = 2
READABLE_FORMATS = (1, FORMAT)  # The first holds the keys.
MANIFEST = "manifest.json"
DUMP = "database.dump"
AUDIT = "audit"
# A session's id signs its holder in, with no key.
LEFT_OUT = ("django_session", schema.CACHE_TABLE)


@dataclass(frozen=True)
class Restored:
    made: str
    lost_keys: list[str]


def write(output: IO[bytes]) -> None:
    if schema.is_empty() or schema.table_comment(schema.RESTORE_MARK):
        raise Conflict("There is nothing to back up: the database is not set up. Is COUNTERSIGN_DATA_DIR right?")
    backup_id = str(uuid.uuid4())
    manifest = {
        "format": FORMAT,
        "id": backup_id,
        "made": timezone.now().isoformat(timespec="seconds"),
        "version": version("countersign"),
        "keys": {name: _fingerprint(getattr(settings, name), backup_id) for name in keys.GENERATORS},
    }
    with zipfile.ZipFile(output, "w") as archive:
        # Before the dump: a state file newer than the database would read as a log that has been cut short.
        for path in sorted((settings.DATA_DIR / AUDIT).rglob("*")):
            if path.is_file():
                archive.write(path, path.relative_to(settings.DATA_DIR))
        with archive.open(DUMP, "w", force_zip64=True) as dump:
            without = (f"--exclude-table-data={table}" for table in LEFT_OUT)
            _run("pg_dump", "--format=custom", *without, copy_output_to=dump)
        archive.writestr(MANIFEST, json.dumps(manifest))  # Last, so that a backup that failed is not taken for one.


def restore(source: IO[bytes], key_folder: Path | None = None) -> Restored:
    """Restores a backup. Meanwhile a mark in the database keeps other commands out."""
    from reviews.gate.recovery import after_restore

    with tempfile.TemporaryDirectory(dir=settings.DATA_DIR, prefix="restoring-") as scratch:
        unpacked = Path(scratch)
        manifest = _unpack(source, unpacked)
        brought = keys.read_folder(unpacked / keys.FOLDER) | (_keys_of(manifest, key_folder) if key_folder else {})
        for name in ("ENCRYPTION_KEY", "AUDIT_SIGNING_KEY"):
            if name in brought and keys.given(name) not in ("", brought[name]):
                raise Conflict(f"COUNTERSIGN_{name} is not the backup's key. Unset it, or give it the backup's value.")
        # The load is one transaction, so tables beside this backup's mark are an earlier attempt's, and are whole.
        if not set(connection.introspection.table_names()) - {schema.RESTORE_MARK}:
            _mark(manifest["id"])
            say("Loading the database")
            _run("pg_restore", "--single-transaction", "--no-owner", "--no-acl", "--no-comments", str(unpacked / DUMP))
        elif schema.table_comment(schema.RESTORE_MARK) != manifest["id"]:
            raise Conflict(
                "This database already has tables, and a restore never overwrites. "
                "Point COUNTERSIGN_DATA_DIR at a new directory, or DATABASE_URL at a new database."
            )
        _install_files(unpacked, brought)
    for name, key in brought.items():
        setattr(settings, name, keys.given(name) or key)
    schema.set_up()
    after_restore()
    _mark(None)
    lost = [name for name in keys.GENERATORS if not _was_made_with(manifest, name, getattr(settings, name))]
    return Restored(manifest["made"], lost)


def _fingerprint(key: str, backup_id: str) -> str:
    return hmac.new(key.encode(), backup_id.encode(), "sha256").hexdigest()[:16]


def _was_made_with(manifest: dict[str, Any], name: str, key: str) -> bool:
    return "keys" not in manifest or manifest["keys"][name] == _fingerprint(key, manifest["id"])


def _keys_of(manifest: dict[str, Any], folder: Path) -> dict[str, str]:
    if "keys" not in manifest:
        return {}
    found = keys.read_folder(folder)
    if not found:
        raise Invalid(f"{folder} holds no key. Give --keys the copy of a data directory's {keys.FOLDER} folder.")
    # A file may be left over from before its key was given in the environment.
    fitting = {name: key for name, key in found.items() if _was_made_with(manifest, name, key)}
    if not fitting:
        raise Invalid(f"The keys in {folder} are not those of the installation that this backup was made from.")
    return fitting


def _unpack(source: IO[bytes], directory: Path) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(source) as archive:
            manifest = json.loads(archive.read(MANIFEST))
            if manifest["format"] not in READABLE_FORMATS:
                raise Invalid(f"This backup was made by Countersign {manifest['version']}. Restore it with that.")
            archive.extractall(directory)
    except (zipfile.BadZipFile, KeyError, ValueError) as error:
        raise Invalid(f"This is not a whole Countersign backup: {error}") from None
    for path in directory.rglob("*"):
        path.chmod(0o700 if path.is_dir() else 0o600)
    return manifest


def _install_files(unpacked: Path, brought: dict[str, str]) -> None:
    """Installs keys and the audit state. Files already there are moved aside, since they may be the only copies."""
    replaced = settings.DATA_DIR / "replaced" / timezone.now().strftime("%Y%m%dT%H%M%S.%fZ")

    def move_aside(path: Path) -> None:
        if path.exists():
            aside = replaced / path.relative_to(settings.DATA_DIR)
            aside.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.rename(aside)

    for name, key in brought.items():
        move_aside(keys.path(settings.DATA_DIR, name))
        keys.store(settings.DATA_DIR, name, key)
    move_aside(settings.DATA_DIR / AUDIT)
    if (unpacked / AUDIT).exists():
        (unpacked / AUDIT).rename(settings.DATA_DIR / AUDIT)
    # The new log origin cites the last checkpoint signed here, as the record of what the restore has abandoned.
    if (last_signed := replaced / AUDIT / "checkpoint").exists():
        (settings.DATA_DIR / AUDIT).mkdir(exist_ok=True)
        shutil.copy(last_signed, settings.DATA_DIR / AUDIT)


def _mark(backup_id: str | None) -> None:
    table = sql.Identifier(schema.RESTORE_MARK)
    with psycopg.connect(settings.DATABASE_OWNER_CONNINFO) as owner:
        owner.execute(sql.SQL("DROP TABLE IF EXISTS {}").format(table))
        if backup_id:
            owner.execute(sql.SQL("CREATE TABLE {0} (); COMMENT ON TABLE {0} IS {1}").format(table, backup_id))


def _run(program: str, *arguments: str, copy_output_to: Any = None) -> None:
    parts: dict[str, Any] = conninfo_to_dict(settings.DATABASE_OWNER_CONNINFO)
    password = {"PGPASSWORD": parts.pop("password")} if "password" in parts else {}  # Kept out of `ps`.
    command = [str(_client(program)), "--no-password", "--dbname", make_conninfo(**parts), *arguments]
    with tempfile.TemporaryFile("w+") as errors:
        output = subprocess.PIPE if copy_output_to else subprocess.DEVNULL
        with subprocess.Popen(command, env=os.environ | password, stdout=output, stderr=errors) as process:
            if process.stdout:
                shutil.copyfileobj(process.stdout, copy_output_to)
        if process.returncode:
            errors.seek(0)
            raise Conflict(f"{program} failed: {errors.read().strip()}")


def _client(program: str) -> Path:
    """Finds a client of the server's major version. An older one refuses, and a newer one writes SQL that it lacks."""
    if settings.EMBEDDED_DATABASE:
        return programs.server_program(program)
    connection.ensure_connection()
    major = connection.connection.info.server_version // 10_000
    if found := shutil.which(program):
        found_version = subprocess.run([found, "--version"], capture_output=True, text=True).stdout
        if f"(PostgreSQL) {major}." in found_version:
            return Path(found)
    return programs.install("postgresql", [f"postgresql={major}"]) / "bin" / program
