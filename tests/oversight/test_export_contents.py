"""What an export holds besides its entries: the texts, the CSV and the manifest."""

import io
import json
import zipfile

import pytest

from reviews.audit import offline
from reviews.audit.events import Event
from reviews.audit.export import text_lines
from reviews.audit.texts import store_text, unsaved
from reviews.oversight.erasing import erase
from reviews.oversight.secret import Secret
from tests.audit.helpers import audit, download, logged
from tests.support.factories import approval_of, refund
from tests.support.pipeline import sign

MESSAGE = "Not this order."


@pytest.fixture
def decided(team, lead):
    sign(lead, approval_of(team, refund(), refund()), "approve", {"type": "reject", "message": MESSAGE})
    return logged(Event.APPROVAL_DECIDED)[0].seq


@pytest.fixture
def bundle(decided, tmp_path):
    zipfile.ZipFile(io.BytesIO(download("zip"))).extractall(tmp_path)
    return tmp_path


@pytest.mark.parametrize("bytes_per_part", [offline.BYTES_PER_PART, 500])
@pytest.mark.parametrize(
    ("instead", "wording"),
    [
        (lambda text: list(text_lines([unsaved("Fine by me.")])), "cites is missing from texts.jsonl"),
        (lambda text: [], "cites is missing from texts.jsonl"),
        (lambda text: [json.dumps(text | {"body": None}).encode() + b"\n"], "cites was erased, and the log has no"),
    ],
)
def test_a_text_swapped_dropped_or_blanked_is_named(decided, tmp_path, monkeypatch, bytes_per_part, instead, wording):
    monkeypatch.setattr(offline, "BYTES_PER_PART", bytes_per_part)
    audit("export", "--out", tmp_path, "--with-texts")
    assert audit("verify", tmp_path)[0] == 0
    lines = (tmp_path / "texts.jsonl").read_bytes().splitlines(keepends=True)
    [at] = [index for index, line in enumerate(lines) if MESSAGE.encode() in line]
    lines[at : at + 1] = instead(json.loads(lines[at]))
    (tmp_path / "texts.jsonl").write_bytes(b"".join(lines))
    code, said = audit("verify", tmp_path)
    assert code == 1
    assert f"entry {decided} {wording}" in said


def test_erased_and_uncited_texts_pass_and_are_not_counted_as_verified(decided, tmp_path):
    erase(Secret(MESSAGE))
    store_text("Held back, and so in no entry.")
    audit("export", "--out", tmp_path, "--with-texts")
    code, said = audit("verify", tmp_path)
    assert code == 0
    assert "Texts that the entries cite: 2 as recorded, 1 erased on record." in said
    assert "Not verified: texts that no entry cites (1)." in said


def test_an_export_without_texts_says_so(decided, tmp_path):
    audit("export", "--out", tmp_path)
    code, said = audit("verify", tmp_path)
    assert (code, "Not verified: the drafts, edits and reasons" in said) == (0, True)


def test_a_csv_that_differs_from_the_manifest_fails(bundle):
    code, said = audit("verify", bundle)
    assert (code, "matches the manifest, but neither is signed" in said) == (0, True)
    (bundle / "entries.csv").write_bytes((bundle / "entries.csv").read_bytes().replace(b"rejected", b"approved"))
    code, said = audit("verify", bundle)
    assert (code, "entries.csv does not have the SHA-256" in said) == (1, True)
    (bundle / "manifest.json").unlink()
    code, said = audit("verify", bundle)
    assert (code, "Not verified: entries.csv. No manifest" in said) == (0, True)


@pytest.mark.parametrize("name", ["entries.csv", "texts.jsonl"])
def test_a_file_that_the_manifest_lists_must_be_there(bundle, name):
    (bundle / name).unlink()
    code, said = audit("verify", bundle)
    assert (code, f"{name} is missing" in said) == (1, True)


@pytest.mark.parametrize("manifest", ["[]", "{", '{"sha256": 5}', pytest.param("[" * 100_000, id="deep")])
def test_a_broken_manifest_fails(bundle, manifest):
    (bundle / "manifest.json").write_text(manifest)
    assert audit("verify", bundle) == (1, "FAILED. manifest.json is not a manifest.\n")
