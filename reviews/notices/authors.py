"""Tells an author who has an account how the review of their draft came out. No lead hears of it."""

from datetime import timedelta

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from reviews.notices.audience import address
from reviews.notices.models import AuthorAlert, Notice, Occasion
from reviews.notices.wording import LONGEST_TITLE, Message, count_of_findings, one_line
from reviews.pulls.access import all_reviews
from reviews.pulls.contributors import is_opener
from reviews.pulls.models import PullRequest, Review
from reviews.teams.models import User
from reviews.text import shorten

Status = Review.Status
NEWS_FOR = timedelta(hours=1)


def announce_to_authors() -> None:
    has_ended = Q(status__in=[Status.CLEAN, Status.FAILED], ended_at__gt=timezone.now() - NEWS_FOR, is_follow_up=False)
    for review in all_reviews().filter(Q(status=Status.WAITING) | has_ended, is_for_author=True, alert=None):
        with transaction.atomic():
            alert, is_new = AuthorAlert.objects.get_or_create(review=review)
            if is_new:
                address(_authors_of(review.pull), Occasion.OWN_REVIEW, author_alert=alert)


def _authors_of(pull: PullRequest) -> QuerySet[User]:
    """The accounts that are linked to whoever opened it, and that may read it."""
    may_read = Q(memberships__team=pull.repository.team_id) | Q(is_admin=True) | Q(is_auditor=True)
    readers = User.objects.filter(may_read, is_active=True).distinct()
    return User.objects.filter(pk__in=[user.pk for user in readers if is_opener(pull, user)])


def author_message(notice: Notice) -> Message | None:
    """None if the review has since been outdated or handed over."""
    review = all_reviews().get(alert=notice.author_alert_id)
    pull, what = review.pull, f"The review of {review.pull} at {review.head_sha[:8]}"
    if not (review.is_for_author and review.is_at_head and _authors_of(pull).filter(pk=notice.user_id).exists()):
        return None
    if review.is_with_author and review.approval:
        headline = "Drafts ready for you"
        lines = [f"{what} has drafts, which nobody has signed.", count_of_findings(review.approval)]
    elif review.status == Status.CLEAN:
        headline, lines = "No drafts for you", [f"{what} is over.", review.note]
    elif review.status == Status.FAILED:
        headline, lines = "Your review failed", [f"{what} failed. Its page says why."]
    else:
        return None
    if review.is_unread:
        lines.append("The model did not read all of the change.")
    lines.append("No lead is asked until you mark the pull request as ready.")
    headline = f"{headline}: {shorten(one_line(pull.title), LONGEST_TITLE)}"
    return Message(headline, [one_line(line) for line in lines], review.url)
