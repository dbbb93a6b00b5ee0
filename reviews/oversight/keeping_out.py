"""The erased secrets that imports leave out, as an admin adds to them and drops them."""

from reviews.audit import log, origin
from reviews.audit.erased import erased_secrets, is_lost, sealed_fingerprints, wait_for_importers
from reviews.audit.events import Event
from reviews.audit.models import ERASED, Erasure
from reviews.errors import NotFound
from reviews.oversight.access import require_acting_admin
from reviews.oversight.secret import Secret
from reviews.pulls.models import PullRequest


def keep_out(secret: Secret) -> None:
    """Once this returns, no import stores the secret, and every import that did has committed."""
    with log.atomic():
        require_acting_admin()
        pulls = secret.held_by(PullRequest, "title", "description").values_list("title", "description")
        spellings = {*secret.spellings, *(cut for texts in pulls for text in texts for cut in secret.cuts_in(text))}
        known = erased_secrets()
        if any(known.removed_from(each) != ERASED for each in spellings):
            actor = origin.current().who()
            erasure = Erasure.objects.create(
                sealed=sealed_fingerprints(spellings), erased_by=actor.name if actor else ""
            )
            log.record(Event.ERASURE_KEPT, erasure=erasure.pk)
    wait_for_importers()


def listed() -> list[tuple[Erasure, bool]]:
    """Each erasure, newest first, with whether its secret is no longer recognised."""
    return [(each, is_lost(each)) for each in Erasure.objects.reverse()]


@log.atomic()
def drop(erasure_id: int) -> None:
    require_acting_admin()
    if not Erasure.objects.filter(pk=erasure_id).delete()[0]:
        raise NotFound("That secret has already been dropped.")
    log.record(Event.ERASURE_DROPPED, erasure=erasure_id)
