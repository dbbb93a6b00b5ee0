"""A restore goes back in time: the hosts may hold reviews that this database has never heard of."""

from django.utils import timezone

from reviews.audit import log
from reviews.audit.events import Event
from reviews.pulls.models import Gate
from reviews.teams.models import SiteSettings


def after_restore() -> None:
    from reviews.audit.checkpoints import start_new_origin

    with log.atomic():
        site = SiteSettings.load()
        site.posting_paused, site.restored_at = True, timezone.now()
        site.save()
        Gate.objects.filter(pull__state="open").update(confirmed_at=None, due_at=site.restored_at)
        log.record(Event.RESTORED)
    start_new_origin()
