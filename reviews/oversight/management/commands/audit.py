import getpass
import json
import os
import sys
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError
from rich.console import Console
from rich.progress import Progress as Bar

from reviews.audit import alarms, catalogue, checkpoints, copies, watcher, witnesses
from reviews.audit.cosignatures import WitnessKey
from reviews.audit.export import export_log
from reviews.audit.formats import Note, Receipt, Unproven, VerifierKey
from reviews.audit.models import ERASED
from reviews.audit.offline import read_text, verify_export
from reviews.audit.release_folder import is_release, verify_release
from reviews.audit.signatures import Pins, check_entry
from reviews.audit.verifier import Progress, Verified
from reviews.durations import format_duration, parse_duration
from reviews.errors import Invalid, NotFound
from reviews.hosts.mirror.cache import MAX_AGE_DAYS
from reviews.oversight import dates, erasing
from reviews.oversight.passkeys import current_pins
from reviews.oversight.reconciling import KINDS, reconcile
from reviews.oversight.secret import Secret
from reviews.oversight.verifying import verify_live, verify_new_entries
from reviews.repositories import mirrors
from reviews.repositories.models import Repository
from reviews.text import counted, reveal

KEY_HELP = "The verifier key that you were given, or a file that holds it."
PINS_HELP = "The passkeys that you pinned, as `audit passkeys` printed them."
REPORT_EVERY = 200_000  # Entries, when progress goes to a file.


def _text_or_file(given: str) -> str:
    with suppress(OSError):  # A key can be too long for a file name.
        if Path(given).is_file():
            return read_text(Path(given))
    return given


def _key(given: str | None) -> VerifierKey | None:
    return None if given is None else VerifierKey.parse(_text_or_file(given))


def _witness_keys(given: Sequence[str]) -> list[WitnessKey]:
    return [WitnessKey.parse(_text_or_file(one)) for one in given]


def _cosigners(note: Note, keys: Sequence[WitnessKey]) -> list[str]:
    """Returns a line to print for each of these witnesses. Raises Unproven unless they all cosigned."""
    return [f"Cosigned by {key.name} at {key.require(note).time:%Y-%m-%d %H:%M:%S} UTC." for key in keys]


def _pins(file: Path | None) -> Pins | None:
    return Pins.parse(read_text(file)) if file else None


def _entry_in(file: Path, key: VerifierKey) -> tuple[Receipt, Any]:
    receipt = Receipt.parse(read_text(file))
    receipt.check(key)
    return receipt, json.loads(receipt.entry)


@contextmanager
def _progress(title: str) -> Iterator[Progress]:
    console, reported = Console(stderr=True), 0
    if console.is_terminal:
        with Bar(console=console, transient=True) as bar:
            task = bar.add_task(title, total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)
        return

    def report(done: int, total: int) -> None:
        nonlocal reported
        if done - reported >= REPORT_EVERY:
            reported = done
            print(f"{title}: {done:,} of {total:,} entries", file=sys.stderr)

    yield report


class Command(BaseCommand):
    help = "Export, verify and look after the audit log."
    requires_system_checks = []

    @staticmethod
    def needs_database(argv: Sequence[str]) -> bool:
        options = Command().create_parser("countersign", "audit")
        options.called_from_command_line = True
        parsed = options.parse_args(argv)
        return not (parsed.action in ("check-receipt", "events", "watch") or getattr(parsed, "folder", None))

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)

        def action(name: str, text: str) -> ArgumentParser:
            return actions.add_parser(name, help=text, description=text)

        export = action("export", "Write entries.jsonl, checkpoint and key.")
        export.add_argument("--out", type=Path, required=True, metavar="DIR")
        export.add_argument(
            "--with-texts", action="store_true", help="Also texts.jsonl: the drafts, edits and reasons."
        )

        verify = action(
            "verify", "Check an export or a release, with no database, or else the live log. Exits 1 unless intact."
        )
        verify.add_argument("folder", nargs="?", type=Path, metavar="DIR")
        verify.add_argument("--key", metavar="VKEY", help=KEY_HELP)
        verify.add_argument("--since", type=Path, metavar="CHECKPOINT_FILE", help="A checkpoint that you kept.")
        verify.add_argument("--passkeys", type=Path, metavar="FILE", help=PINS_HELP)
        verify.add_argument(
            "--incremental", action="store_true", help="As the daily check does: only what is new in the live log."
        )

        action("checkpoint", "Sign a checkpoint, send its copies and print it.")
        action("events", "Print the list of what is logged, in Markdown.")
        action("key", "Print the verifier key.")
        action("passkeys", "Print people's passkeys, and the teams that require them, for an auditor to pin.")
        action("receipt", "Print an entry's receipt.").add_argument("seq", type=int)
        receipt = action("check-receipt", "Check a receipt, with no database.")
        receipt.add_argument("file", type=Path)
        receipt.add_argument("--key", metavar="VKEY", required=True, help=KEY_HELP)
        receipt.add_argument("--passkeys", type=Path, metavar="FILE", help=PINS_HELP)
        receipt.add_argument(
            "--enrolment", type=Path, metavar="RECEIPT", help="Of the entry that enrolled its passkey."
        )

        watch = action(
            "watch", "Check that a portal's log has only grown, with no database. Exits 1 if not, or if quiet."
        )
        watch.add_argument("url", metavar="URL", help="The portal. An auditor's token is read from COUNTERSIGN_TOKEN.")
        watch.add_argument("--key", metavar="VKEY", required=True, help=KEY_HELP)
        watch.add_argument("--state", type=Path, required=True, metavar="FILE", help="Where the checkpoint is kept.")
        watch.add_argument(
            "--quiet-after",
            metavar="TIME",
            default=format_duration(watcher.QUIET_AFTER),
            help="How old the newest entry may be. %(default)s unless given.",
        )
        for checking in (verify, receipt, watch):
            checking.add_argument(
                "--witness",
                action="append",
                default=[],
                metavar="VKEY",
                help="Fail unless this witness cosigned the checkpoint. A key or a file, and may be repeated.",
            )

        answer = action("answer", "Put on record what you found out about an alarm, which takes it off the pages.")
        answer.add_argument("seq", type=int, help="The alarm's entry.")
        answer.add_argument("--reason", required=True, help="For the log.")

        compare = action("reconcile", "Compare our account's posts with what was signed. Exits 1 unless they agree.")
        compare.add_argument("--repository", metavar="NAME")
        compare.add_argument("--since", metavar="DATE", help="Only pull requests seen since then, or open now.")

        erase = action("erase", "Erase a leaked secret wherever we hold it. The secret is read from standard input.")
        erase.add_argument("--reason", default="", help="For the log.")
        erase.add_argument("--dry-run", action="store_true", help="Only say where it is.")

        restart = action("new-origin", "Carry on after a change of signing key, or a database that went back in time.")
        restart.add_argument("--reason", required=True, help="For the log.")

    def handle(self, *, action: str, **options: Any) -> None:
        try:
            getattr(self, f"do_{action.replace('-', '_')}")(**options)
        except Unproven as error:
            self.stdout.write(reveal(f"FAILED. {error}"))
            sys.exit(1)
        except OSError as error:
            raise CommandError(f"{error.filename or 'A file'}: {error.strerror}.") from error

    def do_export(self, *, out: Path, with_texts: bool, **options: Any) -> None:
        with _progress("Exporting") as progress:
            note = export_log(out, with_texts=with_texts, progress=progress)
        self.stdout.write(f"Wrote {note.size:,} entries to {out}. Keep a copy of its checkpoint away from this server.")
        self.warn_of_missing_cosignatures(note)

    def warn_of_missing_cosignatures(self, note: Note) -> None:
        for line in witnesses.missing_from(note):
            self.stderr.write(line)

    def do_verify(self, *, folder: Path | None, key: str | None, since: Path | None, **options: Any) -> None:
        earlier = Note.parse(read_text(since)) if since else None
        if folder and folder.is_file():
            raise Invalid(f"{folder} is a file. Give the export's or release's directory, unzipping it if need be.")
        pins = _pins(options["passkeys"])
        if options["incremental"] and (folder or key or since or options["passkeys"]):
            raise Invalid(
                "--incremental starts from the server's own last result, "
                "so it takes no DIR, --key, --since or --passkeys."
            )
        required, cosigned = _witness_keys(options["witness"]), None
        if folder and is_release(folder):
            if since:
                raise Invalid("--since needs the whole log. A release holds only receipts, so use --witness.")
            self.verify_release(folder, _key(key), pins, required)
            return
        if required and not folder:  # First, since a witness will not go back to the checkpoint of a long run.
            with suppress(checkpoints.Contradiction):  # The verification says more.
                cosigned = witnesses.cosigned(checkpoints.sign(), retry_down=True)
        with _progress("Verifying") as progress:
            if folder:
                result = verify_export(folder, _key(key), earlier, progress, pins=pins)
            elif options["incremental"]:
                result = verify_new_entries(progress)
            else:
                result = verify_live(_key(key), earlier, progress, pins=pins)
        cosigners = _cosigners(cosigned or result.note, required)
        self.report(result, earlier, live=not folder)
        for line in cosigners:
            self.stdout.write(line)
        if not (earlier or cosigners):
            self.stdout.write("To rule out a rewrite by the key's holder, pass --since with a checkpoint kept earlier.")
        for alarm in [] if folder else alarms.unanswered():
            self.stdout.write(f"Unanswered alarm at entry {alarm.entry.seq}: {alarm.headline}.")
        if folder and not key:
            self.stdout.write("The key came with the export. Pass --key with one that you got separately.")

    def verify_release(
        self, folder: Path, key: VerifierKey | None, pins: Pins | None, required: Sequence[WitnessKey]
    ) -> None:
        result = verify_release(folder, key, pins)
        release, cosigners = result.release, _cosigners(result.note, required)
        failing = [row for row in release["results"] if not row["passes"]]
        approved = "Each commit was" if release["all_approved"] else "Not every commit was"
        lines = [
            f"Intact: {counted(release['count'], 'commit')} of {release['repository']}, "
            f"with {counted(result.receipts, 'receipt')} from {result.note.origin}.",
            f"The range is {release['start']}..{release['end']}.",
            f"The release passed. {approved} approved before it landed, by someone who did not contribute."
            if release["passed"]
            else "The release did NOT pass.",
            *(f"Does not pass: {row['commit']} ({row['outcome']})." for row in failing),
            *(f"Obstacle: {each}" for each in release["obstacles"]),
            *(f"Gap in the record: {each}" for each in release["gaps"]),
            *result.passkeys,
            *cosigners,
            *(f"Not verified: {part}" for part in result.unverified),
        ]
        if not key:
            lines.append("The key came with the release. Pass --key with one that you got separately.")
        for line in lines:
            self.stdout.write(reveal(line).replace("\n", " "))

    def report(self, result: Verified, earlier: Note | None, *, live: bool) -> None:
        self.stdout.write(f"Intact: {result.entries:,} entries of {result.note.origin}.")
        if result.start:
            self.stdout.write(
                f"Read from entry {result.start:,} on. Earlier entries and their rows were not read again."
            )
            return
        if live:
            self.stdout.write(f"{result.decisions:,} stored decisions match their entries.")
            self.stdout.write(f"{result.texts:,} stored texts match their hashes, or are erased on record.")
        elif result.texts or result.erased:
            self.stdout.write(
                f"Texts that the entries cite: {result.texts:,} as recorded, {result.erased:,} erased on record."
            )
        for line in result.passkeys:
            self.stdout.write(reveal(line))
        for part in result.unverified:
            self.stdout.write(f"Not verified: {part}")
        for entry in result.restarts:
            self.stdout.write(f"At entry {entry['seq']} the log took a new origin. Entries may have been lost there.")
        if earlier:
            self.stdout.write(f"The first {earlier.size:,} entries are as they were at your earlier checkpoint.")

    def do_watch(self, *, url: str, key: str, state: Path, quiet_after: str, **options: Any) -> None:
        portal = watcher.Portal(url, os.environ.get("COUNTERSIGN_TOKEN", ""))
        verifier, required = VerifierKey.parse(_text_or_file(key)), _witness_keys(options["witness"])
        seen = watcher.watch(portal, verifier, state, parse_duration(quiet_after))
        lines = _cosigners(seen.note, required)
        log = reveal(f"{seen.note.size:,} entries of {seen.note.origin}")
        if not seen.before:
            lines.insert(0, f"Kept a first checkpoint in {state}: {log}. Later runs compare with it.")
        else:
            lines.insert(0, f"Consistent: {log}, of which {seen.note.size - seen.before.size:,} are new.")
            if seen.before.origin != seen.note.origin:
                lines.append("The log took a new origin. It still holds every entry that your checkpoint covered.")
        self.stdout.write("\n".join(lines))

    def do_answer(self, *, seq: int, reason: str, **options: Any) -> None:
        alarms.answer(seq, reason)
        self.stdout.write("Your answer is on record.")

    def do_checkpoint(self, **options: Any) -> None:
        note = witnesses.cosigned(checkpoints.sign(), retry_down=True)
        copies.send(note)
        self.stdout.write(str(note))
        self.warn_of_missing_cosignatures(note)

    def do_events(self, **options: Any) -> None:
        self.stdout.write(catalogue.as_markdown())

    def do_key(self, **options: Any) -> None:
        self.stdout.write(str(checkpoints.key_for(checkpoints.covering(0))))

    def do_passkeys(self, **options: Any) -> None:
        self.stdout.write(str(current_pins()))

    def do_receipt(self, *, seq: int, **options: Any) -> None:
        self.stdout.write(str(witnesses.receipt(seq, retry_down=True)))

    def do_check_receipt(self, *, file: Path, key: str, **options: Any) -> None:
        verifier = _key(key)
        assert verifier
        receipt, entry = _entry_in(file, verifier)
        enrolment = _entry_in(options["enrolment"], verifier)[1] if options["enrolment"] else None
        of_passkey = check_entry(entry, _pins(options["passkeys"]), enrolment)
        cosigners = _cosigners(receipt.note, _witness_keys(options["witness"]))
        self.stdout.write(f"Genuine: this is entry {receipt.index} of {receipt.note.origin}.")
        for line in [*cosigners, *of_passkey]:
            self.stdout.write(reveal(line))
        self.stdout.write(json.dumps(entry, indent=2))

    def do_reconcile(self, *, repository: str | None, since: str | None, **options: Any) -> None:
        chosen = Repository.objects.filter(name__iexact=repository.strip()) if repository else None
        if chosen is not None and not chosen:
            raise NotFound(f"There is no repository named {repository!r}.")
        start = dates.period(since)[0] if since else None
        result = reconcile(chosen, start, lambda name: self.stderr.write(f"Reading {name}", style_func=str))
        for one in result.differences:
            where = f" ({one.where})" if one.where else ""
            self.stdout.write(f"{one.name}: {KINDS[one.kind]}{where}. {one.url}")
        for gap in result.unchecked:
            self.stdout.write(f"{gap['name']}: not checked. {gap['problem']}")
        self.stdout.write(
            f"Pull requests: {result.pulls}. Posts: {result.posts}. Differences: {len(result.differences)}."
        )
        if not result.agrees:
            sys.exit(1)

    def do_erase(self, *, reason: str, dry_run: bool, **options: Any) -> None:
        secret = Secret(getpass.getpass("Secret: ") if sys.stdin.isatty() else sys.stdin.read())
        report = erasing.survey(secret) if dry_run else erasing.erase(secret, reason)
        for place, count in report.places.items():
            self.stdout.write(f"{'Found in' if dry_run else 'Erased from'} {place}: {count}")
        for place, count in report.beyond_reach.items():
            self.stdout.write(f"Still in {place}: {count}")
        for match in report.matches:
            line = "".join(ERASED if is_secret else text for text, is_secret in match.line)
            numbers = f"line {', '.join(map(str, match.lines))} of the secret" if match.lines else "the secret"
            self.stdout.write(reveal(secret.removed_from(f"{match.name} holds {numbers} in {match.where}. {line}")))
        for post in report.posted:
            self.stdout.write(f"Still posted on {post.pull}: {post.url or f'the git note on {post.commit[:12]}'}")
        for url in report.posts:
            self.stdout.write(f"Look on the code host too: {url}")
        if not (report.places or report.beyond_reach):
            self.stdout.write("The database does not hold it." if report.mirrors else "We do not hold it.")
        if not dry_run:
            self.stdout.write("It is kept out from now on.")
        if report.mirrors:
            self.stdout.write(
                f"Not searched: the mirrors of {', '.join(report.mirrors)}. They hold every file of the commits "
                f"reviewed in the last {MAX_AGE_DAYS} days. To remove them now, delete {mirrors.cache().root}."
            )
        if report.beyond_reach:
            sys.exit(1)

    def do_new_origin(self, *, reason: str, **options: Any) -> None:
        note = checkpoints.start_new_origin(reason)
        self.stdout.write(f"The log is now {note.origin}. Give your auditors its key:\n{checkpoints.key_for(note)}")
