"""Sign-in: passwords, throttling, the second factor and OpenID Connect."""

from typing import Any

from django.core.exceptions import ImproperlyConfigured

from portal import environment

AUTHENTICATION_BACKENDS = ["reviews.web.accounts.backend.NameOrEmailBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = ACCOUNT_LOGOUT_REDIRECT_URL = "/accounts/login/"
LOGIN_REDIRECT_URL = "/"
PASSWORD_RESET_TIMEOUT = 2 * 3600

ACCOUNT_ADAPTER = "reviews.web.accounts.adapters.AccountAdapter"
ACCOUNT_LOGIN_METHODS = {"username", "email"}
ACCOUNT_SIGNUP_ENABLED = False
ACCOUNT_SESSION_REMEMBER = True
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_EMAIL_UNKNOWN_ACCOUNTS = False
ACCOUNT_EMAIL_SUBJECT_PREFIX = ""
ACCOUNT_REAUTHENTICATION_METHODS = ["password", "mfa"]
# allauth's own would copy the address to a second table, where it would outlive an admin's change.
ACCOUNT_PASSWORD_RESET_TOKEN_GENERATOR = "reviews.web.accounts.backend.ResetTokenGenerator"
# None per address, which a whole office may share. Passwords have their own throttle; "login_failed" is for codes.
ACCOUNT_RATE_LIMITS = {
    "login": None,
    "login_failed": "8/5m/key",
    "reset_password": "3/10m/key",
    "reset_password_from_key": None,
}

MFA_ADAPTER = "reviews.web.accounts.adapters.SecondFactorAdapter"
MFA_SUPPORTED_TYPES = ["totp", "webauthn", "recovery_codes"]
MFA_PASSKEY_LOGIN_ENABLED = True
MFA_FORMS = {"authenticate_webauthn": "reviews.web.accounts.passkeys.SecondFactorForm"}
MFA_RATE_LIMITS = {"webauthn_login": None}  # It is per address, and a passkey cannot be guessed.
MFA_TOTP_ISSUER = "Countersign"
MFA_TOTP_TOLERANCE = 1
MFA_RECOVERY_CODES_SHOW_ONCE = True


def single_sign_on_apps() -> list[dict[str, Any]]:
    given = {name: environment.text(name) for name in ("OIDC_ISSUER", "OIDC_CLIENT_ID", "OIDC_CLIENT_SECRET")}
    if not any(given.values()):
        return []
    if missing := [name for name, value in given.items() if not value]:
        raise ImproperlyConfigured(f"OpenID Connect also needs {' and '.join(missing)}.")
    if not given["OIDC_ISSUER"].lower().startswith(("https://", "http://127.0.0.1:", "http://localhost:")):
        raise ImproperlyConfigured("OIDC_ISSUER must begin with https://, as in https://id.example.com.")
    scopes = ["openid", "profile", "email", *environment.text("OIDC_SCOPES").replace(",", " ").split()]
    app = {
        "provider_id": "sso",
        "name": environment.text("OIDC_NAME") or "single sign-on",
        "client_id": given["OIDC_CLIENT_ID"],
        "secret": given["OIDC_CLIENT_SECRET"],
        "settings": {"server_url": given["OIDC_ISSUER"].rstrip("/"), "oauth_pkce_enabled": True, "scope": scopes},
    }
    return [app]


SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": single_sign_on_apps()}}
OIDC_GROUPS_CLAIM = environment.text("OIDC_GROUPS_CLAIM") or "groups"
OIDC_TRUST_EMAIL = environment.choice("OIDC_TRUST_EMAIL", "false", "true") == "true"
SOCIALACCOUNT_ADAPTER = "reviews.web.accounts.single_sign_on.SingleSignOnAdapter"
