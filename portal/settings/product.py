"""The model, intake, posting, and what the scheduler runs."""

from django.core.exceptions import ImproperlyConfigured

from agent.llm.capacity import SMALLEST_CONTEXT
from portal import environment
from portal.settings.audit import AUDIT_SCHEDULE
from portal.settings.notices import NOTICES_SCHEDULE

_google_key = environment.text("GOOGLE_API_KEY")
REVIEW_MODEL = environment.text("REVIEW_MODEL") or ("gemini-3.8-flash" if _google_key else "")
REVIEW_MODEL_URL = environment.text("REVIEW_MODEL_URL")
# A provider's key goes to that provider's client alone.
_provider_keys = {
    "gemini": _google_key,
    "openai:": environment.text("OPENAI_API_KEY"),
    "azure:": environment.text("AZURE_OPENAI_API_KEY"),
    "anthropic:": environment.text("ANTHROPIC_API_KEY"),
}
REVIEW_MODEL_KEY = environment.text("REVIEW_MODEL_KEY") or next(
    (key for prefix, key in _provider_keys.items() if REVIEW_MODEL.lower().startswith(prefix)), ""
)
REVIEW_MODEL_TIMEOUT = environment.count("REVIEW_MODEL_TIMEOUT", 120)
REVIEW_MODEL_CONTEXT = (
    environment.count("REVIEW_MODEL_CONTEXT", 1) if environment.text("REVIEW_MODEL_CONTEXT") else None
)
if REVIEW_MODEL_CONTEXT and REVIEW_MODEL_CONTEXT < SMALLEST_CONTEXT:
    raise ImproperlyConfigured(f"REVIEW_MODEL_CONTEXT must be {SMALLEST_CONTEXT} tokens or more.")
REVIEW_MODEL_CALLS = environment.count("REVIEW_MODEL_CALLS", 50)

POLL_SECONDS = environment.count("COUNTERSIGN_POLL_SECONDS", 30)
SETTLE_SECONDS = environment.count("COUNTERSIGN_SETTLE_SECONDS", 5)
POST_QUIET_SECONDS = environment.count("COUNTERSIGN_POST_QUIET_SECONDS", 30)
MIRRORS_MB = environment.count("COUNTERSIGN_MIRRORS_MB", 10_240, least=0)

SCHEDULE = [
    ("reviews.reviewing.sweeps.enqueue_due_reviews", 1),
    ("reviews.gate.due.enqueue_due_gates", 2),
    ("reviews.reviewing.revisions.enqueue_due", 2),
    ("reviews.threads.due.enqueue_due", 2),
    ("reviews.replies.answers.open_neglected_answers", 60),
    ("reviews.approvals.settling.sweep", 5),
    ("reviews.intake.webhooks.enqueue_unhandled", 5),
    ("reviews.intake.polling.enqueue_due_polls", 2),
    ("reviews.connections.discovery.enqueue_due_discoveries", 2),
    ("reviews.reviewing.sweeps.enqueue_retention", 3600),
    ("reviews.connections.links.enqueue_look_up", 3600),
    ("portal.scheduler.clear_expired_sessions", 3600),
    *AUDIT_SCHEDULE,
    *NOTICES_SCHEDULE,
]
