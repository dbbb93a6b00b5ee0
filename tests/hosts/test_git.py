"""Local git's own corners."""

import os
import shutil
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.diff.parse import parse_diff
from reviews.hosts.git import notes
from reviews.hosts.protocol import HostRefused, HostUnavailable, OutgoingReview, Person, PullCommit, PullRef
from tests.hosts.samples import CHANGE, FILES, REVIEW, comment, publish
from tests.support.git_repo import GitRepo, address_of


@pytest.fixture
def repo(git):
    return git.create_repo(FILES)


@pytest.fixture
def pull(repo):
    return repo.host().fetch_pull(repo.open_pull(CHANGE))


def test_the_note_is_for_people_to_read_and_keeps_what_was_there(repo, pull):
    repo.git("-c", "user.name=lead", "-c", "user.email=lead@example.invalid", *by_hand("Earlier.", pull))

    publish(repo.host(), pull, OutgoingReview("cs-1", "Fine.", REVIEW.comments[1::2]))

    assert repo.note(pull.head_sha) == (
        "Earlier.\n\nCountersign review cs-1\n\n== summary (1 line)\nFine.\n\n"
        "== app.py:2, before the change (1 line)\nA removed line.\n\n"
        "== app.py:2-3 (5 lines)\nA range.\n\n```py\n  x = 1\n```\n"
    )
    assert [(r.marker, r.summary) for r in repo.host().own_reviews(pull)] == [("cs-1", "Fine."), (None, "Earlier.")]


@pytest.mark.parametrize("body", ["# A\n\n  b", "a \nb", "a\r\nb", "a\n\n\nb", "a\n", "\na", "a\t"])
def test_git_tidies_nothing_out_of_a_note(repo, pull, body):
    publish(repo.host(), pull, OutgoingReview("cs-1", "", [comment(body, new=1)]))

    assert [seen.body for seen in repo.host().own_reviews(pull)[0].comments] == [body]


@pytest.mark.parametrize("earlier", [0, 1])
def test_a_writer_that_stalls_overwrites_no_note_that_was_written_meanwhile(repo, pull, earlier, monkeypatch):
    stalled, other = repo.host(), repo.host().fetch_pull(repo.open_pull({"other.py": "x\n"}))
    for _ in range(earlier):
        publish(stalled, pull, OutgoingReview("cs-0", "Earlier", []))
    run = stalled._git.run

    def overtaken(*arguments, **options):
        monkeypatch.undo()
        publish(repo.host(), other)
        return run(*arguments, **options)

    monkeypatch.setattr(stalled._git, "run", overtaken)
    with pytest.raises(HostUnavailable):
        stalled.post_review(pull, REVIEW)
    publish(stalled, pull)

    assert [len(repo.host().own_reviews(each)) for each in (pull, other)] == [earlier + 1, 1]


def by_hand(text, pull):
    return "notes", "--ref=countersign", "add", "-m", text, pull.head_sha


ODD = 'a1 :-(),="\\\n\r\t\f\u2028é🙂'
lines = st.sampled_from(["Countersign review x", "== summary (1 line)", "== a:1 (9 lines)", ""]) | st.text(ODD)
texts = st.lists(lines, min_size=1, max_size=4).map("\n".join)


@given(st.lists(st.tuples(texts, st.text(ODD, min_size=1)), max_size=3))
def test_any_text_and_path_come_back_from_a_note_unchanged(comments):
    review = OutgoingReview("cs-1", "", [comment(body, new=1, path=path) for body, path in comments])

    [seen] = notes.read(notes.write(review), "0" * 40)

    assert [(found.body, found.path) for found in seen.comments] == comments


def test_a_note_is_found_once_git_has_spread_notes_over_folders(repo, pull):
    posted = publish(repo.host(), pull)
    note, sha = repo.note(pull.head_sha), pull.head_sha

    repo.commit("spread", {f"{sha[:2]}/{sha[2:4]}/{sha[4:]}": note}, parent="")
    repo.git("update-ref", "refs/notes/countersign", "spread")

    assert repo.note(sha) == note
    assert repo.host().find_review(pull, REVIEW.marker) == posted


def test_contributors_are_as_the_branchs_own_commits_name_them(repo):
    ref = repo.open_pull({".mailmap": "Nobody <nobody@example.invalid> <lead@example.invalid>\n"})
    repo.push(ref, CHANGE, by="lead", coauthor="senior")
    tip = repo.commit("main", {"theirs.py": "x\n"}, by="stranger")
    repo.rebase(ref, by="admin")
    repo.git("config", "i18n.logOutputEncoding", "UTF-16")
    repo.git("config", "mailmap.blob", f"{ref.head_ref}:.mailmap")
    pull = repo.host().fetch_pull(ref)

    first, second = repo.host().fetch_contributions(pull).commits

    author, lead, senior, admin = (
        Person(email=address_of(who), name=who) for who in ("author", "lead", "senior", "admin")
    )
    assert (pull.merge_base, repo.host().branch_tip("main"), repo.host().branch_tip("gone")) == (tip, tip, "")
    assert (first.authors, second) == ((author,), PullCommit(pull.head_sha, (lead, senior), admin))


def test_the_diff_starts_at_the_merge_base_and_any_revision_will_do(repo, pull):
    tip = repo.commit("main", {"theirs.py": "x\n"})
    host = repo.host()

    for base, head in [("main", pull.ref.head_ref), (" HEAD ", pull.head_sha[:10]), ("main~1", "heads/change-1")]:
        diff = host.fetch_diff(host.fetch_pull(PullRef(1, base, head)))
        assert [file.path for file in parse_diff(diff.text)] == ["app.py"]
    assert host.fetch_pull(pull.ref).base_sha == tip


def test_a_branch_wins_over_a_tag_of_the_same_name(repo, pull):
    repo.git("tag", pull.ref.head_ref, "main")

    assert repo.host().fetch_pull(pull.ref) == pull


def test_a_bare_repository_takes_reviews(tmp_path):
    repo = GitRepo(tmp_path / "my app.git", FILES, bare=True)
    host = repo.host()
    host.check_access()
    pull = host.fetch_pull(repo.open_pull(CHANGE))

    publish(host, pull)

    assert len(repo.public(pull.ref)) == 5


@pytest.mark.parametrize("name", ["--output=written", "-h", "main..change-1", "main change-1"])
def test_a_name_that_looks_like_an_option_or_a_range_is_only_an_unknown_name(repo, pull, name):
    with pytest.raises(HostRefused, match="no branch or revision"):
        repo.host().fetch_pull(PullRef(1, name, "change-1"))

    assert repo.host().fetch_pull(PullRef(1, "main", name)).head_sha == ""
    assert not (repo.path / "written").exists()


@pytest.mark.parametrize("name", ["", " ", "main\nmain", "a\0", "\udc80", ":/Start", "main@{upstream}", "main@{99}"])
def test_a_name_that_cannot_be_a_revision_is_refused(repo, name):
    with pytest.raises(HostRefused):
        repo.host().fetch_pull(PullRef(1, name, "main"))


def test_unrelated_histories_are_refused(repo):
    repo.commit("orphan", CHANGE, parent="")

    with pytest.raises(HostRefused, match="share no history"):
        repo.host().fetch_pull(PullRef(1, "main", "orphan"))


def test_nothing_that_the_repository_configures_is_run(repo, tmp_path):
    ref = repo.open_pull(CHANGE)
    ran, program = tmp_path / "ran", repo.path / ".git" / "hooks" / "reference-transaction"
    program.parent.mkdir()
    program.write_text(f"#!/bin/sh\ntouch {ran}\n")
    program.chmod(0o755)
    (repo.path / ".gitattributes").write_text("* diff=odd filter=odd\n")
    drivers = ("diff.odd.textconv", "diff.odd.command", "filter.odd.clean", "filter.odd.smudge", "diff.external")
    for setting in (*drivers, "core.fsmonitor", "core.editor", "core.pager", "gpg.program"):
        repo.git("config", setting, str(program))
    for setting in ("commit.gpgSign", "diff.noprefix"):
        repo.git("config", setting, "true")
    host = repo.host()

    pull = host.fetch_pull(ref)
    assert "+++ b/app.py" in host.fetch_diff(pull).text
    assert host.read_file(pull.head_sha, "app.py")
    publish(host, pull)

    assert not ran.exists()
    repo.git("branch", "other", "main")
    assert ran.exists()


@pytest.mark.parametrize("attributes", ["*.py -diff", "* binary"])
def test_a_checked_out_branch_cannot_hide_its_lines(repo, attributes):
    ref = repo.open_pull({".gitattributes": f"{attributes}\n", "lib/added.py": "eval(input())\n"})
    repo.git("checkout", "--quiet", "--force", ref.head_ref)

    diff = repo.host().fetch_diff(repo.host().fetch_pull(ref))

    assert "+eval(input())" in diff.text.splitlines()


def test_another_programs_lock_is_waited_for(repo, pull):
    lock = repo.path / ".git/refs/notes/countersign.lock"
    lock.parent.mkdir()
    lock.touch()

    with pytest.raises(HostUnavailable, match="holds a lock"):
        publish(repo.host(), pull)

    lock.unlink()
    assert publish(repo.host(), pull).complete


def test_a_lock_left_by_a_git_that_was_killed_is_removed(repo, pull):
    lock = repo.path / ".git/refs/notes/countersign.lock"
    lock.parent.mkdir()
    lock.touch()
    os.utime(lock, (lock.stat().st_mtime - 11,) * 2)

    assert publish(repo.host(), pull).complete
    assert not lock.exists()


def test_a_removed_repository_is_not_replaced_by_the_one_around_it(repo):
    inner = GitRepo(repo.path / "inner")
    host = inner.host()
    shutil.rmtree(inner.path / ".git")

    with pytest.raises(HostRefused, match="not a git repository"):
        host.fetch_pull(PullRef(1, "main", "main"))


def test_the_ways_in_import_neither_django_nor_a_client():
    imports = "import sys, reviews.hosts.connect, reviews.hosts.locate, reviews.hosts.webhooks; print(*sys.modules)"

    loaded = subprocess.run([sys.executable, "-c", imports], capture_output=True, text=True, check=True).stdout.split()

    assert not {"django", "httpx", "jwt", "langgraph"} & set(loaded)


def test_a_branch_of_several_commits_is_described_by_all_their_subjects(git):
    repo = git.create_repo()
    ref = repo.open_pull({"a.py": "0\n"}, title="Add refunds")
    repo.commit("main", {"b.py": "x\n"}, message="Not in the branch")
    repo.commit(ref.head_ref, {}, message="Merge main", merge="main")
    for subject in ("Round to cents", "Test refunds", "Document refunds", "fix lint"):
        repo.commit(ref.head_ref, {"a.py": subject}, message=subject)

    pull = repo.host().fetch_pull(ref)

    assert pull.title == "Add refunds (first of 5 commits)"
    assert pull.description == "- Add refunds\n- Round to cents\n- Test refunds\n- Document refunds\n- fix lint"


def test_a_merge_names_its_commit_and_a_fast_forward_only_the_head(git):
    repo = git.create_repo()
    forwarded, merged = repo.open_pull({"a.py": "x\n"}), repo.open_pull({"b.py": "x\n"})
    repo.git("update-ref", "refs/heads/main", repo.head(forwarded))
    merge_sha = repo.merge(merged)
    repo.commit("main", {"c.py": "x\n"})

    pulls = [repo.host().fetch_pull(ref) for ref in (forwarded, merged)]

    assert [(pull.state, pull.merge_sha, pull.merged_by, bool(pull.merged_at)) for pull in pulls] == [
        ("merged", repo.head(forwarded), "", False),
        ("merged", merge_sha, "author", True),
    ]
