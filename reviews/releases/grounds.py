"""Finds the entries of the log on which each row of a release rests."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from django.db.models import QuerySet

from reviews.audit.events import Event
from reviews.audit.models import Entry, Mention
from reviews.audit.release_rows import approves, displaced_after
from reviews.releases.models import Closure, LandedCommit, Landing
from reviews.releases.ranges import Release, Row, commit_row

CHUNK = 2000


class Grounds:
    """It only looks. What it does not find is left out, for the folder's verification to refuse."""

    def __init__(self, release: Release) -> None:
        self._repository = release.repository
        self.displaced = _displaced(release)
        rows = [*release.rows, *self.displaced]
        landings = list({row.landing for row in rows if row.landing})
        self._enrolments: dict[int, int] = {}  # By the entry that the passkey signed.
        self._signatures: dict[int, tuple[str, datetime]] = {}  # Who approved and when, by the entry.
        self._commits = self._commit_entries(rows, landings)
        self._merges = self._merge_entries([each for each in landings if each.merge_id])
        self._closures = self._closure_entries([each for each in landings if each.closed])
        self.seqs = {each.seq for each in release.branch_events}
        for evidence in map(self.evidence_of, rows):
            self.seqs.update(evidence[name] for name in ("recorded", "landed", "merged", "closed") if name in evidence)
            self.seqs.update(evidence.get("approvals", ()), evidence.get("closed_on", ()))
        self.seqs |= {enrolled for seq, enrolled in self._enrolments.items() if seq in self.seqs}

    def evidence_of(self, row: Row) -> dict[str, Any]:
        """The numbers of its entries, and the salts with which its texts give the hashes in them."""
        if (landing := row.landing) is None:
            return {}
        recorded, salt = self._commits.get(row.sha, (None, None))
        merge = self._merges.get(landing.pk, {})
        found = {
            "recorded": recorded,
            "subject_salt": salt,
            "landed": self._commits.get(landing.head_sha, [None])[0] if row.sha != landing.head_sha else None,
            "merged": merge.get("merged"),
            "approvals": merge.get("approvals"),
            **self._closures.get(landing.head_sha, {}),
        }
        if closure := landing.closed:
            found["reason_salt"] = _hex(closure.reason.salt) if closure.reason else None
            if closure.how == Closure.How.OVERRIDDEN:
                found["closed_on"] = merge.get("overrides")
        return {name: value for name, value in found.items() if value not in (None, [])}

    def approved_at(self, row: Row) -> dict[str, datetime]:
        """When each of its approvers signed. After a rebase, that was on an earlier commit."""
        return dict(self._signatures[seq] for seq in self.evidence_of(row).get("approvals", ()))

    def _commit_entries(self, rows: Sequence[Row], landings: Sequence[Landing]) -> dict[str, tuple[int, str | None]]:
        shas = {row.subject_id: row.sha for row in rows if row.landing}
        beyond = {each.head_sha for each in landings} - set(shas.values())
        shas |= dict(self._repository.commits.filter(sha__in=beyond).values_list("subject_id", "sha"))
        # A later entry may cite the same text, but the first is the one that stored it.
        mentions = Mention.objects.filter(text_id__in=shas).order_by("-seq").values_list("text_id", "seq", "text__salt")
        return {shas[text]: (seq, _hex(salt)) for text, seq, salt in mentions}

    def _merge_entries(self, landings: Sequence[Landing]) -> dict[int, dict[str, Any]]:
        """In local git one pull request is merged many times, so each merge takes what was newest before it."""
        wanted: dict[int | None, list[Landing]] = {}
        for landing in landings:
            wanted.setdefault(landing.merge_id, []).append(landing)
        types = [Event.PULL_MERGED, Event.APPROVAL_DECIDED, Event.GATE_OVERRIDDEN]
        approvals: dict[tuple[Any, ...], int] = {}
        overrides, found = {}, {}
        for entry in self._read(Entry.objects.filter(type__in=types, pull__in={each.number for each in landings})):
            seq, pull, facts = entry["seq"], entry.get("pull"), entry["facts"]
            if entry["type"] == Event.GATE_OVERRIDDEN:
                overrides[pull, facts["commit"]] = [seq]
            elif entry["type"] == Event.PULL_MERGED:
                heads = (facts["commit"], facts.get("carried_from"), "any")
                for landing in wanted.get(facts["id"], ()):
                    keys = ([(pull, name, head) for head in heads] for name in landing.approved_by)
                    best = (next((approvals[key] for key in each if key in approvals), None) for each in keys)
                    found[landing.pk] = {
                        "merged": seq,
                        "approvals": [each for each in best if each is not None],
                        "overrides": overrides.get((pull, facts["commit"])),
                    }
            elif approves(entry):
                approvals[pull, entry["actor"], facts["commit"]] = approvals[pull, entry["actor"], "any"] = seq
                self._signatures[seq] = entry["actor"], datetime.fromisoformat(entry["time"])
        return found

    def _closure_entries(self, landings: Sequence[Landing]) -> dict[str, dict[str, Any]]:
        if not landings:
            return {}
        reviews = {str(each.closed.review_id) for each in landings if each.closed and each.closed.review_id}
        decided = self._read(Entry.objects.filter(type=Event.APPROVAL_DECIDED, review__in=reviews))
        seqs = {one["id"]: entry["seq"] for entry in decided for one in entry["facts"]["decisions"]}
        return {
            entry["facts"]["commit"]: {
                "closed": entry["seq"],
                "closed_on": sorted({seqs[each] for each in entry["facts"].get("decisions", ()) if each in seqs}),
            }
            for entry in self._read(Entry.objects.filter(type__in=[Event.EXCEPTION_CLOSED, Event.EXCEPTION_EXPLAINED]))
        }

    def _read(self, entries: QuerySet[Entry]) -> Iterator[dict[str, Any]]:
        """This repository's, oldest first. The query can name many pull requests, so it runs only once."""
        seqs = list(entries.filter(repository_id=self._repository.pk).order_by("seq").values_list("seq", flat=True))
        for at in range(0, len(seqs), CHUNK):
            for entry in Entry.objects.filter(seq__in=seqs[at : at + CHUNK]).only("line").order_by("seq"):
                if passkey := entry.facts.get("passkey"):
                    self._enrolments[entry.seq] = passkey["enrolled"]
                yield entry.data


def _displaced(release: Release) -> list[Row]:
    """The range also holds these, though a fast-forward moved them off its first-parent line."""
    landings = {row.landing for row in release.rows if row.landing}
    shas = {sha for each in landings for sha in displaced_after(release.start, each.displaced)}
    recorded = LandedCommit.objects.filter(repository=release.repository, sha__in=shas).order_by("-pk")
    return [commit_row(release.repository, sha) for sha in recorded.values_list("sha", flat=True)]


def _hex(salt: bytes | memoryview | None) -> str | None:
    return salt.hex() if salt else None
