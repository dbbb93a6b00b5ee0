from uuid import UUID

from django.db.models import QuerySet

from reviews.approvals.models import Approval
from reviews.audit.models import Entry
from reviews.errors import Forbidden, NotFound
from reviews.pulls.models import Review
from reviews.teams.access import roles_of, visible_to
from reviews.teams.models import User


def require_reader(caller: object) -> User:
    if not (isinstance(caller, User) and caller.reads_everything):
        raise Forbidden("Only auditors and admins can read the audit log.")
    return caller


def require_admin(caller: object) -> User:
    if not (isinstance(caller, User) and caller.is_admin):
        raise Forbidden("Only an admin can erase text.")
    return caller


def timeline(user: User, thread: str) -> QuerySet[Entry]:
    """One run's entries, oldest first. A team's members may read those of their own reviews and approvals."""
    entries = Entry.objects.filter(review=thread).order_by("seq")
    if "\x00" not in thread and entries.exists() and (user.reads_everything or _is_theirs(user, thread)):
        return entries
    raise NotFound("There is no such review.")


def _is_theirs(user: User, thread: str) -> bool:
    try:
        team = Review.objects.filter(pk=UUID(thread)).values_list("pull__repository__team_id", flat=True).first()
    except ValueError:
        team = None
    return team in roles_of(user) if team else Approval.objects.filter(visible_to(user), thread=thread).exists()
