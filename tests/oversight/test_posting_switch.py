import io
import shutil
from datetime import timedelta

import pytest
from django.core.exceptions import ValidationError
from django.core.management import call_command
from django.utils import timezone

from reviews.errors import Refusal
from reviews.oversight.reconciling import reconcile
from reviews.repositories.models import Repository
from reviews.teams.models import SiteSettings
from tests.support.pipeline import logged


def test_pausing_and_resuming_are_logged(db):
    for action in ("pause", "resume"):
        call_command("posting", action, stdout=io.StringIO())
    assert logged("settings.changed")[0].facts["changes"] == {"posting_paused": {"before": True, "after": False}}


def test_after_a_restore_posting_resumes_only_once_reconciled(db):
    site = SiteSettings.objects.create(posting_paused=True, restored_at=timezone.now())
    site.posting_paused = False
    with pytest.raises(ValidationError, match="Reconcile first"):
        site.full_clean()
    call_command("posting", "resume", stdout=io.StringIO())
    assert (SiteSettings.load().posting_paused, len(logged("log.reconciled"))) == (False, 1)


@pytest.fixture
def restored(waiting_review):
    return SiteSettings.objects.create(posting_paused=True, restored_at=timezone.now())


def test_a_comparison_of_only_a_part_does_not_count(restored):
    reconcile(since=timezone.now() + timedelta(days=1))
    reconcile(Repository.objects.none())
    assert restored.awaits_reconciliation
    reconcile()
    assert not restored.awaits_reconciliation


def test_a_host_that_cannot_be_read_holds_posting_until_it_is_given_up_by_name(restored, repository, git_repo):
    shutil.rmtree(git_repo.path)
    for flags in ([], ["--without", "another"]):
        with pytest.raises(Refusal, match="--without"):
            call_command("posting", "resume", *flags, stdout=io.StringIO())
        assert (SiteSettings.load().posting_paused, restored.awaits_reconciliation) == (True, True)
    call_command("posting", "resume", "--without", repository.name.upper(), stdout=io.StringIO())
    assert not SiteSettings.load().posting_paused
    assert logged("log.reconciled")[-1].facts["waived"] == [f"{repository.name}#1"]
