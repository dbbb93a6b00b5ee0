"""Has a worker read the default branch for a page. That can take a fetch, for which no web thread may wait."""

import logging

from reviews.hosts.protocol import HostError
from reviews.hosts.remote.callers import Caller, calling_as
from reviews.jobs import Lane, enqueue_on_commit
from reviews.pulls.access import visible_repositories
from reviews.pulls.models import Repository
from reviews.pulls.settings.base_files import read_default_branch

logger = logging.getLogger(__name__)

REFRESH_TASK = "pulls.read_default_branch"
WAIT_SECONDS = 30  # For which a page waits for the answer.


def ask_for_refresh(repository: Repository) -> None:
    enqueue_on_commit(REFRESH_TASK, repository.pk, lane=Lane.CHORES, expires=WAIT_SECONDS)


def refresh(repository_id: int) -> None:
    for repository in visible_repositories(None).filter(pk=repository_id):
        try:
            with calling_as(Caller(is_background=True)):
                read_default_branch(repository)
        except HostError as error:
            logger.warning("The default branch of %s could not be read: %s", repository, error)
