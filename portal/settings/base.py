"""Django itself: apps, middleware, templates and static files."""

from pathlib import Path

PORTAL_DIR = Path(__file__).resolve().parent.parent
# A wheel carries the templates inside the package; a checkout keeps them at its top.
TEMPLATE_DIRS = [PORTAL_DIR / "templates", PORTAL_DIR.parent / "templates"]

DEBUG = False
ROOT_URLCONF = "portal.urls"
WSGI_APPLICATION = "portal.wsgi.application"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
AUTH_USER_MODEL = "teams.User"
TIME_ZONE = "UTC"
USE_TZ = True
USE_I18N = False
FORMAT_MODULE_PATH = "portal.formats"

INSTALLED_APPS = [
    "portal",
    "reviews.jobs",
    "reviews.audit",
    "reviews.teams",
    "reviews.approvals",
    # The tables of these rooms all have the label "pulls", and their migrations are in that app.
    "reviews.repositories",
    "reviews.llms",
    "reviews.pulls",
    "reviews.threads",
    "reviews.connections",
    "reviews.gate",  # After connections: when a person is saved, pull requests are locked before gates.
    "reviews.reviewing",
    "reviews.intake",
    "reviews.evaluation",
    "reviews.releases",
    "reviews.notices",
    "reviews.outside",
    "reviews.oversight",
    "reviews.web.accounts",
    "reviews.web.admin.apps.PortalAdminConfig",
    "allauth",
    "allauth.account",
    "allauth.mfa",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
    "reviews.web",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.postgres",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_htmx",
    "template_partials",
    "rest_framework",
    "drf_spectacular",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "reviews.web.middleware.ContentSecurityPolicyMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "reviews.audit.origin.OriginMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "reviews.web.middleware.RefusalMiddleware",
    "reviews.web.middleware.short_host_waits",
    "allauth.account.middleware.AccountMiddleware",
    "reviews.web.accounts.middleware.SignInRequiredMiddleware",
    "reviews.web.accounts.middleware.TimeZoneMiddleware",
    "reviews.web.accounts.second_factor.SecondFactorMiddleware",
    "reviews.web.deciding.unposted.UnpostedMiddleware",
]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": TEMPLATE_DIRS,
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "reviews.web.context.frame",
            ],
        },
    },
]

STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True  # Served straight from the packages, so there is no collectstatic step.
