import subprocess
import zipfile

import pytest

from portal.embedded import programs
from tests.support.stack import Stack, wait_for
from tests.upgrade.answers import Session

pytestmark = pytest.mark.slow


def test_a_restore_goes_back_in_time_and_posts_nothing_twice(tmp_path, repository):
    backup = tmp_path / "backup.zip"
    with Stack(tmp_path / "old") as old:
        lead = repository.register(old)
        requested = [lead.request_review("app", base="main", head=branch) for branch in ("one", "two")]
        one, two = (lead.wait_for_review(review, "waiting") for review in requested)
        old.run("backup", backup)
        lead.decide(one["approval"])
        lead.wait_for_review(one["id"], "posted")
        assert "never overwrites" in old.run("restore", backup, check=False).stderr
    posted_after_the_backup = repository.note("one")
    assert "one.py" in posted_after_the_backup
    assert backup.stat().st_mode & 0o777 == 0o600

    new = Stack(tmp_path / "new")
    try:
        cut_short = tmp_path / "cut short.zip"
        cut_short.write_bytes(backup.read_bytes()[:-100])
        assert "not a whole Countersign backup" in new.run("restore", cut_short, check=False).stderr
        assert "holds no key" in new.run("restore", backup, "--keys", old.data_dir, check=False).stderr
        assert "are not those" in new.run("restore", backup, "--keys", new.data_dir / "keys", check=False).stderr
        printed = new.run("restore", backup, "--keys", old.data_dir / "keys").stdout
        assert "Posting is paused" in printed and "not the backup's" not in printed
        for key in (old.data_dir / "keys").iterdir():
            assert (new.data_dir / "keys" / key.name).read_text() == key.read_text()

        new.start()
        lead = new.api(lead.token)
        lead.decide(two["approval"])
        wait_for(lambda: new.sql("SELECT 1 FROM pulls_review WHERE id = %s AND note ILIKE '%%paused%%'", two["id"]))
        assert repository.note("two") == ""
        new.run("posting", "resume")
        lead.wait_for_review(two["id"], "posted")
        assert "two.py" in repository.note("two")

        lead.decide(one["approval"])
        lead.wait_for_review(one["id"], "posted")
        assert repository.note("one") == posted_after_the_backup
        logged = new.sql("SELECT type FROM audit_entry WHERE type IN ('log.restored', 'log.new_origin') ORDER BY seq")
        assert logged == [("log.restored",), ("log.new_origin",)]
        new.run("audit", "verify")
    finally:
        new.close()


def test_an_interrupted_restore_keeps_other_commands_out_until_it_is_run_again(tmp_path, postgres_url):
    """Also goes from the embedded database to an external one, and through standard input."""
    old, new = Stack(tmp_path / "old"), Stack(tmp_path / "new", env={"DATABASE_URL": postgres_url})
    new.database_url = postgres_url
    try:
        assert "nothing to back up" in old.run("backup", check=False).stderr
        old.run("user", "add", "admin", "--admin")
        backup = old.run("backup").stdout.strip()
        with_keys = ("--keys", old.data_dir / "keys")

        new.data_dir.mkdir()
        (new.data_dir / "replaced").touch()  # Fails the restore between loading the database and installing the keys.
        assert new.run("restore", old.directory / backup, *with_keys, check=False).returncode == 1
        assert "was interrupted" in new.run("token", "add", "admin", check=False).stderr

        (new.data_dir / "replaced").unlink()
        with (old.directory / backup).open("rb") as file:
            assert new.popen("restore", "-", *with_keys, stdin=file).wait() == 0
        assert new.run("token", "add", "admin").stdout.strip()
    finally:
        old.close()
        new.close()


def test_a_backup_opens_no_secret_and_a_restore_without_its_keys_loses_no_record(tmp_path, repository):
    backup, given = tmp_path / "backup.zip", "a key that is given in the environment"
    with Stack(tmp_path / "old", env={"COUNTERSIGN_SECRET_KEY": given}) as old:
        lead = repository.register(old)
        old.run("model", "add", "large", "--model", "openai:large", env={"REVIEW_MODEL_KEY": "sk-of-the-model"})
        review = lead.wait_for_review(lead.request_review("app", base="main", head="one"), "waiting")
        session = Session(old.url, "lead")
        session.close()
        old.run("audit", "verify")
        entries = old.sql("SELECT line FROM audit_entry ORDER BY seq")
        told = old.run("backup", backup).stderr
    assert f"the value of COUNTERSIGN_SECRET_KEY, the folder {old.data_dir / 'keys'}" in told

    with zipfile.ZipFile(backup) as archive:
        to_text = [programs.server_program("pg_restore"), "--file=-"]
        dump = subprocess.run(to_text, input=archive.read("database.dump"), capture_output=True, check=True).stdout
    contents = (dump + backup.read_bytes()).decode("latin-1")
    assert review["id"] in contents
    keys = [file.read_text().strip() for file in (old.data_dir / "keys").iterdir()]
    secrets = [given, *keys, "sk-of-the-model", lead.token, session.cookies["sessionid"]]
    assert len(keys) == 2 and [each for each in secrets if each in contents] == []

    new = Stack(tmp_path / "new")
    try:
        printed = new.run("restore", backup).stdout
        assert "not the backup's: SECRET_KEY, ENCRYPTION_KEY, AUDIT_SIGNING_KEY" in printed
        assert "The key of the model large, at http://" in printed
        assert (key := new.run("audit", "key").stdout.strip()) in printed
        new.start()
        assert new.sql("SELECT line FROM audit_entry ORDER BY seq")[: len(entries)] == entries
        assert "Intact" in new.run("audit", "verify", "--key", key).stdout
        new.run("posting", "resume")
        lead = new.api(lead.token)
        lead.decide(review["approval"])
        lead.wait_for_review(review["id"], "posted")
    finally:
        new.close()
