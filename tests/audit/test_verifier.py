import tracemalloc

import pytest

from reviews.audit import offline
from reviews.audit.formats import Note, Signer, Unproven, VerifierKey
from reviews.audit.offline import verify_export
from tests.support.long_log import write_export

SIZE = 40


@pytest.fixture
def export(tmp_path):
    write_export(tmp_path, SIZE, with_texts=True)
    return tmp_path


def spoil(export, change):
    lines = (export / "entries.jsonl").read_bytes().splitlines(keepends=True)
    change(lines)
    (export / "entries.jsonl").write_bytes(b"".join(lines))
    with pytest.raises(Unproven) as failure:
        verify_export(export)
    return failure.value


def test_a_sound_export_verifies(export):
    assert verify_export(export, VerifierKey.parse((export / "key").read_text())).entries == SIZE


@pytest.mark.parametrize("seq", [0, 32, SIZE - 2, SIZE - 1])
def test_whichever_byte_of_an_entry_changes_that_entry_is_named(export, seq):
    sound = (export / "entries.jsonl").read_bytes()
    line = sound.splitlines(keepends=True)[seq]
    for at in [*range(0, len(line), 11), len(line) - 5, len(line) - 1]:
        (export / "entries.jsonl").write_bytes(sound)
        changed = line[:at] + bytes([line[at] ^ 1]) + line[at + 1 :]
        assert f"Entry {seq} " in str(spoil(export, lambda lines: lines.__setitem__(seq, changed)))  # noqa: B023


def test_of_two_altered_neighbours_the_first_is_named(export):
    def change(lines):
        lines[7:9] = [line.replace(b"acme", b"acne") for line in lines[7:9]]

    assert spoil(export, change).seq == 7


@pytest.mark.parametrize(
    ("change", "seq", "wording"),
    [
        (lambda lines: lines.pop(9), 9, "missing"),
        (lambda lines: lines.insert(9, lines.pop(10)), 9, "out of order"),
        (lambda lines: lines.insert(9, lines[9]), 10, "out of order"),
        (lambda lines: lines.pop(), SIZE - 1, "end of the log is missing"),
        (lambda lines: lines.clear(), 0, "end of the log is missing"),
        (lambda lines: lines.append(lines.pop()[:50]), SIZE - 1, "cut short"),
        (lambda lines: lines.append(b'{"seq":%d}\n' % SIZE), SIZE, "was added"),
        (lambda lines: lines.insert(0, lines.pop(0).replace(b"\n", b"\r\n")), 0, "CRLF"),
        (lambda lines: lines.insert(3, b"[" * 100_000 + b"\n"), 3, "well-formed"),
    ],
)
def test_a_missing_moved_or_added_entry_is_named(export, change, seq, wording):
    failure = spoil(export, change)
    assert failure.seq == seq
    assert wording in str(failure)


def test_a_log_signed_afresh_with_another_key_fails_against_the_key_that_the_auditor_kept(export):
    key, note = VerifierKey.parse((export / "key").read_text()), Note.parse((export / "checkpoint").read_text())
    forger = Signer(bytes(32))
    (export / "checkpoint").write_text(str(forger.sign(note.origin, note.size, note.root)))
    (export / "key").write_text(str(forger.key(note.origin)))
    with pytest.raises(Unproven, match="not signed with the key"):
        verify_export(export, key)
    with pytest.raises(Unproven, match="earlier checkpoint was not signed"):
        verify_export(export, since=note)


def test_a_key_under_another_name_is_refused(export):
    with pytest.raises(Unproven, match=r"not other\.test"):
        verify_export(export, VerifierKey.parse((export / "key").read_text()).named("other.test"))


@pytest.mark.parametrize("with_texts", [False, True])
def test_memory_does_not_grow_with_the_log(tmp_path, monkeypatch, with_texts):
    monkeypatch.setattr(offline, "BYTES_PER_PART", 2**19)
    write_export(tmp_path, 6000, with_texts=with_texts)
    tracemalloc.start()
    verify_export(tmp_path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < (tmp_path / "entries.jsonl").stat().st_size / 20
