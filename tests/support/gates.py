"""What the tests of the gate share."""

import pytest
from django.utils import timezone

from reviews.approvals.models import Approval
from reviews.approvals.settling import settle_overdue
from reviews.gate.state import gate_of
from reviews.hosts.protocol import Verdict
from reviews.reviewing import observing
from tests.support.pipeline import poll, work, work_later

APPROVE, COMMENT, CHANGES = Verdict.APPROVE, Verdict.COMMENT, Verdict.REQUEST_CHANGES
on_github = pytest.mark.parametrize("repo", ["github"], indirect=True)
sign_off = pytest.mark.parametrize("mode", ["sign-off"])


def expire(review):
    Approval.objects.filter(thread=str(review.pk)).update(expires_at=timezone.now())
    settle_overdue()
    work()


def shown(repository, repo, ref, state, missing=None):
    """Lets the portal catch up, checks what the host shows and which requirements are missing, and gives the gate."""
    repository.refresh_from_db()
    poll(repository)
    work_later()
    work_later()  # For a review that the first round started.
    gate = gate_of(observing.sync(repository, ref))
    assert (repo.gate(ref), gate.reason.state) == (state, state), gate
    if missing is not None:
        assert [each.name for each in gate.requirements if not each.met] == missing
    return gate
