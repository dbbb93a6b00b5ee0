import zipfile

import pytest

from tests.support.stack import Stack, wait_for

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
        assert "Posting is paused" in new.run("restore", backup).stdout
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
        assert "keys/encryption_key" in zipfile.ZipFile(old.directory / backup).namelist()

        new.data_dir.mkdir()
        (new.data_dir / "replaced").touch()  # Fails the restore between loading the database and installing the keys.
        assert new.run("restore", old.directory / backup, check=False).returncode == 1
        assert "was interrupted" in new.run("token", "add", "admin", check=False).stderr

        (new.data_dir / "replaced").unlink()
        with (old.directory / backup).open("rb") as file:
            assert new.popen("restore", "-", stdin=file).wait() == 0
        assert new.run("token", "add", "admin").stdout.strip()
    finally:
        old.close()
        new.close()
