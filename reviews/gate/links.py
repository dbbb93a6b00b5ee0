"""The address of the page that an author reads without an account. Whoever has it may read that page."""

from django.conf import settings
from django.core.signing import BadSignature, Signer

from reviews.pulls.models import PullRequest


def _signer() -> Signer:
    return Signer(salt="a pull request's page for its author", sep=".")


def _name_of(pull: PullRequest) -> str:
    """A restore hands out ids again, so this goes by the host's number and by when the repository was connected."""
    return f"{pull.repository_id}-{pull.number}-{pull.repository.created_at.timestamp():.0f}"


def authors_url(pull: PullRequest) -> str:
    return f"{settings.PORTAL_URL}/for-authors/{_signer().sign(_name_of(pull))}/"


def linked_pull(token: str) -> PullRequest | None:
    """A guess is turned away before the database is asked."""
    try:
        name = _signer().unsign(token)
    except BadSignature:
        return None
    repository_id, number, _ = map(int, name.split("-"))
    pulls = PullRequest.objects.filter(repository=repository_id, number=number).select_related("repository", "gate")
    return next((each for each in pulls if _name_of(each) == name), None)
