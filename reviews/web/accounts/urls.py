"""Routes for sign-in and settings. allauth's are listed one by one, so that only those in use are open."""

from allauth.account import views as account
from allauth.mfa.base import views as mfa
from allauth.mfa.totp import views as totp
from allauth.socialaccount.providers.openid_connect import views as oidc
from django.contrib.auth.decorators import login_not_required
from django.urls import include, path, re_path
from django.views.generic import RedirectView

from reviews.web.accounts import own_settings, passkeys, second_factor, sign_in
from reviews.web.accounts.own_settings import away
from reviews.web.accounts.single_sign_on import with_provider

to_security = RedirectView.as_view(pattern_name="settings_security")

accounts = [
    path("login/", sign_in.SignInView.as_view(), name="account_login"),
    path("logout/", login_not_required(account.LogoutView.as_view()), name="account_logout"),
    path("reauthenticate/", account.reauthenticate, name="account_reauthenticate"),
    path("invitation/<slug:token>/", sign_in.accept_invitation, name="accept_invitation"),
    path("password/change/", account.password_change, name="account_change_password"),
    path("password/set/", to_security, name="account_set_password"),
    path("password/reset/", login_not_required(sign_in.ForgottenPasswordView.as_view()), name="account_reset_password"),
    path("password/reset/done/", account.password_reset_done, name="account_reset_password_done"),
    path("password/reset/key/done/", account.password_reset_from_key_done, name="account_reset_password_from_key_done"),
    re_path(
        r"^password/reset/key/(?P<uidb36>[0-9A-Za-z]+)-(?P<key>.+)/$",
        account.password_reset_from_key,
        name="account_reset_password_from_key",
    ),
    path("2fa/", to_security, name="mfa_index"),
    path("2fa/authenticate/", second_factor.enter_code, name="mfa_authenticate"),
    path("2fa/reauthenticate/", mfa.reauthenticate, name="mfa_reauthenticate"),
    path("2fa/totp/activate/", second_factor.SetUpView.as_view(), name="mfa_activate_totp"),
    path("2fa/totp/deactivate/", totp.deactivate_totp, name="mfa_deactivate_totp"),
    path("2fa/recovery-codes/", second_factor.RecoveryCodesView.as_view(), name="mfa_view_recovery_codes"),
    path(
        "2fa/recovery-codes/generate/", second_factor.NewRecoveryCodesView.as_view(), name="mfa_generate_recovery_codes"
    ),
    path("passkeys/add/", passkeys.AddView.as_view(), name="mfa_add_webauthn"),
    path("passkeys/<int:pk>/remove/", passkeys.RemoveView.as_view(), name="mfa_remove_webauthn"),
    path("passkeys/login/", passkeys.SignInView.as_view(), name="mfa_login_webauthn"),
    path("passkeys/reauthenticate/", passkeys.ConfirmView.as_view(), name="mfa_reauthenticate_webauthn"),
    path("oidc/<slug:provider_id>/login/", with_provider(oidc.login), name="openid_connect_login"),
    path("oidc/<slug:provider_id>/login/callback/", with_provider(oidc.callback), name="openid_connect_callback"),
]

urlpatterns = [
    path("accounts/", include(accounts)),
    path("settings/", own_settings.profile, name="settings"),
    path("settings/away/", away, name="settings_away"),
    path("settings/security/", own_settings.security, name="settings_security"),
    path("settings/tokens/", own_settings.tokens, name="settings_tokens"),
    path("settings/tokens/<int:token_id>/revoke/", own_settings.revoke_token, name="settings_revoke_token"),
]
