"""All that a rehearsal posts, and how the rest of the portal knows to leave its pull request alone."""

from collections.abc import Sequence

from reviews.errors import Conflict
from reviews.hosts.protocol import Pull, SeenReview, Verdict
from reviews.pulls.models import Rehearsal
from reviews.repositories.models import Repository

NOBODY = "This is a rehearsal of Countersign. Nobody has read or signed anything."
COMMENT = f"A comment on a line. {NOBODY}"
ANSWER = f"An answer in a thread. {NOBODY}"
SUGGESTIONS = {
    dialect: f"A suggested change. {NOBODY}\n\n```{opening}It can stay as it is.\n```"
    for dialect, opening in (("github", "suggestion\n"), ("gitlab", "suggestion:-1+0\n"), ("diff", "diff\n+"))
}
_WORDING = {"", NOBODY, COMMENT, ANSWER, *SUGGESTIONS.values()}


class Rehearsed(Conflict):
    """The pull request is a rehearsal's. It is never stored, so it gets no review and no gate."""

    code = "rehearsal"


def is_rehearsed(repository: Repository, pull: Pull) -> bool:
    """Once a pull request is stored, as when someone has pushed to it, it is an ordinary one for good."""
    if not pull.ref.head_ref.startswith(Rehearsal.PREFIX):
        return False
    found = repository.rehearsals.filter(key=pull.ref.head_ref.removeprefix(Rehearsal.PREFIX)).first()
    return bool(found and found.owns(pull)) and not repository.pulls.filter(number=pull.ref.number).exists()


def without_rehearsed(repository: Repository, number: int, posts: Sequence[SeenReview]) -> Sequence[SeenReview]:
    """Leaves out a rehearsal's fixed wording. A verdict stays in, if it stands on what is now someone's own change."""
    if not (found := repository.rehearsals.filter(number=number).first()):
        return posts
    is_taken_over = repository.pulls.filter(number=number).exists()

    def is_its_own(post: SeenReview) -> bool:
        texts = {text.replace("\r\n", "\n").strip() for text in (post.summary, *(each.body for each in post.comments))}
        is_harmless = post.verdict == Verdict.COMMENT or not is_taken_over
        return (post.marker or "").startswith(found.key) and texts <= _WORDING and is_harmless

    return [post for post in posts if not is_its_own(post)]
