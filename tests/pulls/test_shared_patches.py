"""A file's patch is stored once for its pull request, however many reviews have it."""

import threading
from datetime import timedelta

import pytest
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone

from agent.diff.parse import parse_diff
from reviews.audit.erased import erased_secrets
from reviews.oversight import erasing
from reviews.oversight.secret import Secret
from reviews.pulls import diffs, lifecycle
from reviews.pulls.access import locked, locked_for_step
from reviews.pulls.models import Review, StoredPatch, diff_file, files_of
from reviews.reviewing.retention import apply_retention, purge
from reviews.teams.models import SiteSettings
from tests.support.pipeline import ask, drafted, fresh
from tests.support.racing import at_once, is_waiting_for_a_lock
from tests.support.stack import wait_for


def added(path, line):
    return f"diff --git a/{path} b/{path}\nnew file mode 100644\n--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+{line}\n"


A, B = added("a.txt", "Łódź \\N\ttab"), added("b.txt", "zq7leaked42")


@pytest.fixture
def pull(repository, git_repo):
    return ask(repository, git_repo.open_pull({"a.txt": "one\n"})).pull


def ended(pull, *patches, days_ago=0):
    review = Review.objects.create(pull=pull, status="clean", ended_at=timezone.now() - timedelta(days_ago))
    with locked_for_step(review):
        diffs.store_files(review, parse_diff("".join(patches)), {}, erased_secrets())
    return review


def patches_of(review):
    return [file.patch for file in files_of(review.pk)]


def test_a_push_stores_only_the_patches_that_it_changed(repository, git_repo):
    ref = git_repo.open_pull({"a.txt": "one\n", "b.txt": "one\n"})
    first = drafted(repository, ref)
    git_repo.push(ref, {"b.txt": "two\n", "c.txt": "three\n"})
    second = drafted(repository, ref)

    assert StoredPatch.objects.count() == 4
    lines = [[line.text for file in files_of(each.pk) for line in file.parsed().lines()] for each in (first, second)]
    assert lines == [["one", "one"], ["one", "two", "three"]]


@pytest.mark.slow
def test_200_pushes_that_each_add_a_file_store_200_patches(pull):
    patches = [added(f"{number}.txt", number) for number in range(200)]
    reviews = [ended(pull, *patches[:count]) for count in range(1, 201)]
    assert sorted(StoredPatch.objects.values_list("text", flat=True)) == sorted(patches)
    assert (patches_of(reviews[19]), patches_of(reviews[-1])) == (patches[:20], patches)


def test_a_patch_goes_with_the_last_review_that_has_it(pull):
    old, new = ended(pull, A, B, days_ago=9), ended(pull, A)
    SiteSettings.objects.create(keep_diffs_days=5)
    apply_retention()
    assert (patches_of(old), patches_of(new), StoredPatch.objects.get().text) == (["", ""], [A], A)
    assert [fresh(each).diff_purged for each in (old, new)] == [True, False]
    purge(new)
    assert not StoredPatch.objects.exists()


def test_retention_leaves_a_patch_that_a_new_review_is_taking_up(pull, monkeypatch):
    old, has_looked, copy_in = ended(pull, A, days_ago=9), threading.Event(), diffs.copy_in
    SiteSettings.objects.create(keep_diffs_days=5)

    def copy_in_late(model, rows):
        if not has_looked.is_set():
            has_looked.set()
            wait_for(is_waiting_for_a_lock, "retention to wait")
        copy_in(model, rows)

    monkeypatch.setattr(diffs, "copy_in", copy_in_late)
    new, _ = at_once(lambda: ended(pull, A), lambda: has_looked.wait(60) and apply_retention())
    assert (patches_of(old), patches_of(new)) == ([""], [A])


def test_an_erasure_takes_a_shared_patch_from_every_review_even_one_that_begins_meanwhile(pull, monkeypatch):
    first, second, innocent = ended(pull, A, B), ended(pull, B), ended(pull, A)
    report, late = erasing._Traces.report, []

    def follow_up():
        with locked(first) as review:
            return lifecycle.start_signing(review, cause="a verdict")

    monkeypatch.setattr(erasing._Traces, "report", lambda traces: late.extend(at_once(follow_up)) or report(traces))
    assert erasing.erase(Secret("zq7leaked42")).beyond_reach == {}
    assert [patches_of(each) for each in (first, second, *late, innocent)] == [["", ""], [""], ["", ""], [A]]


def test_a_large_patch_that_is_purged_while_it_is_read_is_not_given_in_part(pull, monkeypatch):
    review = ended(pull, A)
    monkeypatch.setattr(diff_file, "PIECE_CHARS", 20)
    (row,) = diff_file._with_first_piece(review.files.all())
    purge(review)
    assert diff_file._with_whole_patch(row).parsed().unreadable == "the diff is no longer stored"


@pytest.mark.slow
def test_the_patches_of_earlier_releases_come_to_be_shared(pull, repository, git_repo):
    other = ask(repository, git_repo.open_pull({"b.txt": "two\n"})).pull
    reviews = [ended(pull, A, B), ended(pull, B), ended(other, A), ended(pull, A)]
    purge(reviews[-1])
    loader = MigrationLoader(connection)
    (key,) = (key for key in loader.graph.nodes if key[1].endswith("_shared_patches"))
    migration, before = loader.graph.nodes[key], loader.project_state(key, at_end=False)

    with connection.schema_editor() as editor:
        migration.unapply(before.clone(), editor)
    rows = list(before.apps.get_model("pulls", "DiffFile").objects.order_by("pk").values_list("patch", flat=True))
    with connection.schema_editor() as editor:
        migration.apply(before.clone(), editor)

    assert rows == [A, B, B, A, ""]
    assert [patches_of(each) for each in reviews] == [[A, B], [B], [A], [""]]
    assert (pull.patches.count(), other.patches.count()) == (2, 1)
