"""Where things are: the data directory, keys, the public address, PostgreSQL, Redis and the log."""

import os
from pathlib import Path
from urllib.parse import urlsplit

import platformdirs
from django.core.exceptions import ImproperlyConfigured

from portal import addresses, authorities, environment, keys
from portal.embedded import layout
from reviews.watched_connection import WatchedConnection

DATA_DIR = Path(environment.text("COUNTERSIGN_DATA_DIR") or platformdirs.user_data_dir("countersign"))
DATA_DIR = DATA_DIR.expanduser().resolve()

SECRET_KEY = keys.load(DATA_DIR, "SECRET_KEY")
ENCRYPTION_KEY = keys.load(DATA_DIR, "ENCRYPTION_KEY")
AUDIT_SIGNING_KEY = keys.load(DATA_DIR, "AUDIT_SIGNING_KEY")

authorities.trust(DATA_DIR)

PORTAL_URL = addresses.portal_url(DATA_DIR)
_portal = urlsplit(PORTAL_URL)
_portal_host = f"[{_portal.hostname}]" if ":" in str(_portal.hostname) else str(_portal.hostname)
ALLOWED_HOSTS = [_portal_host, "127.0.0.1", "localhost"]
ALLOWED_HOSTS += environment.text("COUNTERSIGN_ALLOWED_HOSTS").replace(",", " ").split()
CSRF_TRUSTED_ORIGINS = [PORTAL_URL]
if _portal.scheme == "https":
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_SSL_HOST = _portal.netloc
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

# With these defaults all processes together hold at most 93 of PostgreSQL's 100 connections (docs/deployment.md).
WEB_PROCESSES = environment.count("COUNTERSIGN_WEB_PROCESSES", 2)
WEB_THREADS = environment.count("COUNTERSIGN_WEB_THREADS", 6)
WORKER_THREADS = {
    "drafts": environment.count("COUNTERSIGN_DRAFTS_THREADS", 50),
    "posts": environment.count("COUNTERSIGN_POSTS_THREADS", 6),
    "chores": environment.count("COUNTERSIGN_CHORES_THREADS", 4),
}
SPARE_THREADS = 2  # Beyond those, in the drafts and posts workers, for teams that have nothing running.
DATABASE_POOL = environment.count("COUNTERSIGN_DATABASE_POOL", 6)
# What drafts leave free: the pools of the web server and of the other two workers, a connection for the lock of each
# post, three for the scheduler, and four for commands and health checks.
RESERVED_CONNECTIONS = environment.count(
    "COUNTERSIGN_RESERVED_CONNECTIONS",
    (WEB_PROCESSES + 2) * DATABASE_POOL + WORKER_THREADS["posts"] + SPARE_THREADS + 7,
)

EMBEDDED_DATABASE = not environment.text("DATABASE_URL")
if EMBEDDED_DATABASE:
    if environment.text("DATABASE_OWNER_URL"):
        raise ImproperlyConfigured("DATABASE_OWNER_URL is set without DATABASE_URL. Set both, or neither.")
    DATABASE_CONNINFO = addresses.conninfo(layout.database_url(DATA_DIR, layout.APP_ROLE))
    DATABASE_OWNER_CONNINFO = addresses.conninfo(layout.database_url(DATA_DIR, layout.OWNER_ROLE))
else:
    DATABASE_CONNINFO = addresses.conninfo(environment.text("DATABASE_URL"))
    DATABASE_OWNER_CONNINFO = addresses.conninfo(
        environment.text("DATABASE_OWNER_URL") or DATABASE_CONNINFO, "DATABASE_OWNER_URL"
    )

DATABASES = {"default": {"ENGINE": "portal.database", **addresses.django_database(DATABASE_CONNINFO)}}
DATABASES["default"]["OPTIONS"]["pool"] = {
    "connection_class": WatchedConnection,
    "min_size": 1,
    "max_size": DATABASE_POOL,
    "timeout": 15,
    # Left alone, the pool's pauses between attempts double for five minutes. This starts them afresh every two seconds.
    "reconnect_timeout": 2,
    "reconnect_failed": lambda pool: pool.check(),
}

# In PostgreSQL, so that no request depends on Redis.
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.db.DatabaseCache",
        "LOCATION": "portal_cache",
        "OPTIONS": {"MAX_ENTRIES": 50_000},
    }
}

EMBEDDED_BROKER = not environment.text("REDIS_URL")
CELERY_BROKER_URL = addresses.broker_url(environment.text("REDIS_URL") or layout.redis_url(DATA_DIR))
# Celery prefers these to its settings, and they would be another project's.
for _name in ("CELERY_BROKER_URL", "CELERY_BROKER_READ_URL", "CELERY_BROKER_WRITE_URL", "CELERY_RESULT_BACKEND"):
    os.environ.pop(_name, None)
CELERY_BROKER_TRANSPORT_OPTIONS = {
    "global_keyprefix": "countersign:",
    # A sender gives up after a second: the scheduler queues again whatever is still due.
    "socket_timeout": 1,
    "socket_connect_timeout": 1,
    "max_retries": 0,
}
CELERY_TASK_PUBLISH_RETRY = False
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = CELERY_BROKER_CHANNEL_ERROR_RETRY = True
CELERY_WORKER_CONSUMER = "portal.worker:Consumer"
CELERY_IMPORTS = ["portal.work"]
CELERY_ACCEPT_CONTENT = ["json"]
CELERY_TASK_IGNORE_RESULT = True
CELERY_TASK_DEFAULT_QUEUE = "chores"
# No limit: at a limit, a threads pool takes nothing more until its event loop next wakes, up to a second later.
CELERY_WORKER_PREFETCH_MULTIPLIER = 0
CELERY_WORKER_ENABLE_PREFETCH_COUNT_REDUCTION = False
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_CANCEL_LONG_RUNNING_TASKS_ON_CONNECTION_LOSS = False

_log_level = environment.choice("COUNTERSIGN_LOG_LEVEL", "info", "debug", "warning", "error").upper()
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": "portal.logs.JsonFormatter"}, "text": {"()": "portal.logs.TextFormatter"}},
    "handlers": {
        "stderr": {
            "class": "logging.StreamHandler",
            "formatter": environment.choice("COUNTERSIGN_LOG_FORMAT", "json", "text"),
        }
    },
    # Libraries are held to warnings: below that they log URLs, headers and task arguments.
    "root": {"handlers": ["stderr"], "level": "ERROR" if _log_level == "ERROR" else "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "NOTSET"},
        **{package: {"level": _log_level} for package in ("agent", "portal", "reviews")},
    },
}
