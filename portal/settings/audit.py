"""The audit log."""

from django.core.exceptions import ImproperlyConfigured

from portal import environment
from reviews.audit.cosignatures import parse_witnesses
from reviews.audit.formats import Unproven

AUDIT_CHECKPOINT_COPIES = [
    place.strip() for place in environment.text("COUNTERSIGN_CHECKPOINT_COPIES").split(",") if place.strip()
]
try:
    AUDIT_WITNESSES = parse_witnesses(environment.text("COUNTERSIGN_WITNESSES"))
except Unproven as _error:
    raise ImproperlyConfigured(f"COUNTERSIGN_WITNESSES cannot be read. {_error}") from None
# X-Forwarded-For is believed only as far back as this many proxies.
TRUSTED_PROXY_COUNT = environment.count("COUNTERSIGN_TRUSTED_PROXIES", 0, least=0)
