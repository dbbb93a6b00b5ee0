import io

import pytest
from django.core.exceptions import ValidationError
from django.core.management import call_command
from django.utils import timezone

from reviews.teams.models import SiteSettings
from tests.support.desk import logged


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
