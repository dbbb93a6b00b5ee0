"""Drives the record of a branch in the test's process."""

from django.test import override_settings

from reviews.hosts.protocol import Verdict
from reviews.jobs.kinds import Kind
from reviews.releases.models import Landing
from tests.support.pipeline import drafted, drafted_after_waits, jobs, run_now, sign, work_later
from tests.support.stack import wait_for


def catch_up(repository, settle=0):
    """Runs the record's job until it is done. With `settle`, it waits for the host as a worker does."""

    def is_done():
        run_now(Kind.RECORD, repository.pk)
        return not jobs(Kind.RECORD, repository.pk).exists()

    repository.schedule_record()
    with override_settings(SETTLE_SECONDS=settle):
        wait_for(is_done, "the record to catch up")


def approved(repository, repo, lead, files, *more, **where):
    """Opens a pull request with a commit for each set of files, has `lead` approve it, and gives its ref."""
    ref = repo.open_pull(files, **where)
    for each in more:
        repo.push(ref, each)
    approve(lead, drafted(repository, ref))
    return ref


def approve(lead, review):
    review = drafted_after_waits(review)
    sign(lead, review.approval, verdict=Verdict.APPROVE)
    work_later()


def landing_of(sha):
    return Landing.objects.select_related("repository__team", "pull").get(commits__sha=sha)


def review_of(sha):
    """The newest review of an exception, once it is drafted."""
    return drafted_after_waits(landing_of(sha).pull.reviews.filter(is_after_the_fact=True).latest("created_at"))
