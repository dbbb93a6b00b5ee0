"""The folder for an outside auditor proves what it says, and nothing else gets a statement."""

import json
import shutil
import subprocess
from base64 import b64decode
from hashlib import sha256
from zipfile import ZipFile

import pytest

from portal.embedded.programs import install
from reviews.audit import checkpoints, statements
from reviews.audit.cosignatures import parse_witnesses
from reviews.audit.formats import Signer
from reviews.audit.release_folder import STATEMENT, names_in, receipt_name
from reviews.errors import Invalid
from reviews.gate.overrides import override_gate
from reviews.releases.attesting import zipped_release
from reviews.releases.ranges import release_of
from tests.audit.helpers import as_superuser, audit, logged, write
from tests.support.passkey import Person, form_of, require_passkeys
from tests.support.pipeline import drafted, work_later
from tests.support.record import approve, approved, catch_up, review_of
from tests.support.releases import release
from tests.support.witness import FakeWitness

pytestmark = pytest.mark.slow

NOT_ITS_SUBJECT = (1, True)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def statement_in(folder):
    return json.loads(b64decode(json.loads((folder / STATEMENT).read_text())["dsseEnvelope"]["payload"]))


def rows_in(folder):
    return json.loads((folder / "release.json").read_text())


def edit_rows(folder, change):
    rows = rows_in(folder)
    change(rows)
    (folder / "release.json").write_text(json.dumps(rows))


def sign_again(folder, **claims):
    """As the holder of the log's key could."""
    names = [line.split()[1] for line in (folder / "SHA256SUMS").read_text().splitlines()]
    sums = "".join(f"{sha256((folder / name).read_bytes()).hexdigest()}  {name}\n" for name in names)
    (folder / "SHA256SUMS").write_text(sums)
    statement = statement_in(folder) | claims
    statement["predicate"]["countersign"]["sha256sums"] = sha256(sums.encode()).hexdigest()
    (folder / STATEMENT).write_bytes(statements.sealed(statement, checkpoints.signer()))


def test_the_statement_claims_only_what_the_range_earned(app, shas, out, django_assert_num_queries):
    expected = {
        "v1": (0, statements.SUMMARY, "PASSED", [statements.GATE_MET, "SLSA_SOURCE_TWO_PARTY_REVIEWED"]),
        "main": (1, statements.FAILED_SUMMARY, "FAILED", []),
        "v2": (0, statements.SUMMARY, "PASSED", [statements.GATE_MET]),
    }
    key = audit("key")[1]
    for end, claims in expected.items():
        code, statement = release("app", f"v0..{end}", "--out", out)[0], statement_in(out)
        predicate = statement["predicate"]
        assert (
            code,
            statement["predicateType"],
            predicate["verificationResult"],
            predicate["verifiedLevels"],
        ) == claims
        with django_assert_num_queries(0):
            verified, said = audit("verify", out, "--key", key)
        assert (verified, "did NOT pass" in said, "Not verified" in said) == (0, bool(code), False), said
        assert "<script" not in (out / "report.html").read_text()
    assert logged("release.attested")[-1].facts == {
        "commit": shas.explained,
        "start": shas.start,
        "commits": 2,
        "passed": True,
    }
    assert "hotfix" not in json.dumps(statement)
    with zipped_release(release_of(app, "v0", "v2")) as file:
        assert set(ZipFile(file).namelist()) == names_in(out)


def test_each_change_to_the_folder_is_named(shas, out, tmp_path):
    release("app", "v0..main", "--out", out)
    evidence = rows_in(out)["results"][2]["evidence"]
    approval, merged = receipt_name(evidence["approvals"][0]), receipt_name(evidence["merged"])

    def rows(change):
        return lambda folder: edit_rows(folder, change)

    def row(place, **fields):
        return rows(lambda all_rows: all_rows["results"][place].update(fields))

    def written(name, content):
        return lambda folder: (folder / name).write_bytes(content)

    changes = [
        (rows(lambda each: each["results"].pop(0)), f"{shas.open[:12]} is missing"),
        (rows(lambda each: each["results"].pop(1)), f"{shas.explained[:12]} is missing"),
        (rows(lambda each: each["results"].pop(2)), f"{shas.signed[:12]} is missing"),
        (row(0, outcome="signed"), f"{shas.open[:12]} does not say what the log does: its `outcome`"),
        (row(0, subject="Tidy"), "`subject`"),
        (row(0, closure=rows_in(out)["results"][1]["closure"], is_resolved=True, passes=True), "no entry for the clos"),
        (row(2, approved_by=["senior"]), "`approved_by`"),
        (row(2, evidence=evidence | {"approvals": []}), "No decision shows that lead approved"),
        (rows(lambda each: each["results"][1]["closure"].update(reason="Fine.")), "`reason`"),
        (rows(lambda each: each.update(passed=True)), "`passed` does not follow"),
        (rows(lambda each: each.update(gaps=["None."])), "release.json was changed"),
        (lambda folder: (folder / approval).unlink(), f"{approval} is missing. It is the receipt for an approval"),
        (written(approval, (out / merged).read_bytes()), f"{approval} does not hold entry"),
        (written(receipt_name(0), b""), "receipts/0.tlog-proof was added"),
        (written("report.html", b"All is well."), "report.html was changed"),
        (written("key.pem", statements.pem_of(Signer(bytes(32)).key(""))), "key.pem is not the key"),
        (written(STATEMENT, statements.sealed(statement_in(out), Signer(bytes(32)))), "not signed with the key"),
        (lambda folder: sign_again(folder, predicateType=statements.SUMMARY), "verdict does not follow"),
        (lambda folder: sign_again(folder, subject=[{"digest": {"gitCommit": shas.open}}]), "subject does not follow"),
        (lambda folder: (row(0, is_exception=False, passes=True)(folder), sign_again(folder)), "`is_exception`"),
    ]
    for name in {name for name in names_in(out) if "/" not in name} | {merged}:
        changes += [(lambda folder, name=name: (folder / name).unlink(), f"{name} is missing")]
        changes += [(written(name, content), "FAILED. ") for content in (b"", b"\xff", b"[]", b"{}")]
    for number, (change, words) in enumerate(changes):
        change(copy := shutil.copytree(out, tmp_path / str(number)))
        code, said = audit("verify", copy)
        assert (code, words in said) == (1, True), (words, said)
    assert audit("verify", out, "--key", Signer(bytes(32)).key("other"))[0] == 1


def test_no_statement_outlives_a_run_that_fails_and_no_other_file_is_touched(shas, out, tmp_path):
    for arguments in (["app", "v0..v9"], ["app", "v0...v1"]):
        release("app", "v2", "--out", out)
        with pytest.raises(Invalid):
            release(*arguments, "--out", out)
        assert not names_in(out)

    release("app", "v2", "--out", out)
    (out / "notes.txt").touch()
    (own := tmp_path / "own").mkdir()
    (own / "key.pem").touch()
    for folder in (out, own):
        before = names_in(folder)
        with pytest.raises(Invalid, match="not part of a release"):
            release("app", "v1", "--out", folder)
        assert names_in(folder) == before
    assert "Not verified: notes.txt" in audit("verify", out)[1]

    (out / "notes.txt").unlink()
    release("app", "main")
    as_superuser("UPDATE releases_landing SET is_exception = false WHERE head_sha = %s", shas.open)
    with pytest.raises(checkpoints.Contradiction, match=shas.open[:12]):
        release("app", "main", "--out", out)
    assert (names_in(out), len(logged("release.attested"))) == (set(), 3)


def test_every_way_of_landing_and_closing_has_its_receipts(app, git_repo, lead, senior, out):
    def written(span):
        code = release("app", span, "--out", out)[0]
        verified, said = audit("verify", out)
        assert verified == 0, said
        return code, said, rows_in(out)

    aside = git_repo.push_to("aside", {"aside.txt": "one\n"})
    git_repo.land(approved(app, git_repo, lead, {"a.txt": "one\n"}, {"b.txt": "one\n"}), "fast-forward")
    code, _, rows = written("main~1")
    assert (code, "part-way" in rows["obstacles"][0], "landed" in rows["results"][0]["evidence"]) == (1, True, True)

    ref = git_repo.open_pull({"c.txt": "one\n"})
    override_gate(actor=senior, review_id=drafted(app, ref).pk, reason="Urgent.")
    git_repo.land(ref, "merge")
    ref = git_repo.open_pull({"d.txt": "one\n"})
    pushed = git_repo.push_to("main", {"e.txt": "one\n"})
    catch_up(app)
    git_repo.update_branch(ref)
    approve(lead, drafted(app, ref))
    git_repo.land(ref, "fast-forward")
    code, _, rows = written("main")
    assert (code, [row["commit"] for row in rows["displaced"]]) == (1, [pushed])
    edit_rows(out, lambda each: each.update(obstacles=[]))
    assert "an open exception" in audit("verify", out)[1]

    approve(senior, review_of(pushed))
    code, said, rows = written(f"{aside}..main")
    closed = {row["closure"]["how"]: row["evidence"] for row in rows["results"] + rows["displaced"] if row["closure"]}
    assert (code, f"Not verified: that the range's start, {aside}" in said) == (0, True)
    assert closed["overridden"]["closed_on"] == [logged("pull.overridden")[0].seq]
    assert closed["reviewed"]["closed_on"] == [logged("approval.decided")[-1].seq]
    assert "(unknown)" in written("aside")[1]


def test_passkeys_and_witnesses_are_checked(app, git_repo, team, lead, settings, out, tmp_path):
    require_passkeys(team)
    person, ref = Person(lead), git_repo.open_pull({"a.txt": "one\n"})
    approval = drafted(app, ref).approval
    person.sign(approval.get_absolute_url(), form_of(approval, verdict="approve"))
    work_later()
    git_repo.land(ref, "merge")
    (pins := tmp_path / "pins").write_text(audit("passkeys")[1])
    with FakeWitness() as witness, FakeWitness("witness.test/two") as unasked:
        witness.trust(audit("key")[1])
        settings.AUDIT_WITNESSES = parse_witnesses(witness.setting)
        assert release("app", "main", "--out", out)[0] == 0
    code, said = audit("verify", out, "--passkeys", pins, "--witness", witness.vkey)
    assert (code, "1 signed with a passkey, 0 not" in said, "Cosigned by" in said) == (0, True, True), said
    assert "no valid cosignature" in audit("verify", out, "--witness", unasked.vkey)[1]
    pins.write_text(pins.read_text().replace(person.passkey.fingerprint, "0" * 32))
    assert "not pinned" in audit("verify", out, "--passkeys", pins)[1]


def test_receipts_in_bulk_are_those_made_one_by_one(db, django_assert_num_queries):
    write(150)
    note = checkpoints.sign()
    with django_assert_num_queries(3):
        made = list(checkpoints.receipts(range(0, 150, 7), note))
    assert made == [checkpoints.receipt(seq, note) for seq in range(0, 150, 7)]


def test_cosign_accepts_only_a_range_that_passed_and_only_for_its_commit(shas, out, tmp_path):
    program = install("cosign", ["cosign=3.0.4"]) / "bin" / "cosign"

    def cosign(commit):
        command = [program, "verify-blob-attestation", "--key", "key.pem", "--bundle", STATEMENT]
        command += ["--trusted-root", "trusted-root.json", "--insecure-ignore-tlog"]
        command += ["--type", statements.SUMMARY, "--digest", commit, "--digestAlg", "gitCommit"]
        done = subprocess.run(command, cwd=out, env={"HOME": str(tmp_path)}, capture_output=True, text=True, timeout=60)
        return done.returncode, "provided artifact digest" in done.stderr

    release("app", "v0..v2", "--out", out)
    assert (cosign(shas.explained), cosign(shas.signed)) == ((0, False), NOT_ITS_SUBJECT)
    release("app", "v0..main", "--out", out)
    assert cosign(shas.open) == NOT_ITS_SUBJECT
