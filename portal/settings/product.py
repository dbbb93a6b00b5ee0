"""The model, intake, posting, and background work."""

from django.core.exceptions import ImproperlyConfigured

from agent.llm.capacity import SMALLEST_CONTEXT
from portal import environment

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

JOB_HANDLERS = "portal.work.HANDLERS"
