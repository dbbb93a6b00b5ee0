"""The authenticator app: setting one up, asking for its code, requiring one and removing one."""

from collections.abc import Callable
from typing import Any

from allauth.account.stages import LoginStageController
from allauth.account.utils import get_next_redirect_url
from allauth.mfa.base.views import authenticate
from allauth.mfa.models import Authenticator
from allauth.mfa.recovery_codes.views import GenerateRecoveryCodesView, ViewRecoveryCodesView
from allauth.mfa.signals import authenticator_added, authenticator_used
from allauth.mfa.stages import AuthenticateStage
from allauth.mfa.totp.views import ActivateTOTPView
from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.deprecation import MiddlewareMixin
from django.utils.http import urlencode

from reviews.audit import log, origin
from reviews.audit.events import Event
from reviews.notices.alerts import announce_passkey_change
from reviews.teams.models import SiteSettings, User
from reviews.teams.passkeys import keyring_of, lock_keys
from reviews.web.accounts.middleware import redirect_and_return
from reviews.web.requests import site_settings

PROVEN = "proven_authenticator"
EXEMPT_VIEWS = {"mfa_reauthenticate", "mfa_reauthenticate_webauthn", "account_reauthenticate", "account_logout"}
SET_UP_VIEWS = {"mfa_activate_totp", "mfa_add_webauthn"}


def authenticator_of(user: Any) -> Authenticator | None:
    return Authenticator.objects.filter(user=user, type=Authenticator.Type.TOTP).first()


def factors_of(user: Any) -> dict[int, str]:
    """The type of the person's authenticator app and of each passkey, by id. Recovery codes only stand in for these."""
    factors = Authenticator.objects.filter(user=user).exclude(type=Authenticator.Type.RECOVERY_CODES)
    return dict(factors.order_by("pk").values_list("pk", "type"))


def may_remove(factor: Authenticator) -> bool:
    return not SiteSettings.load().require_totp or bool(factors_of(factor.user).keys() - {factor.pk})


@log.atomic()
def reset(user: User) -> bool:
    """Removes the person's authenticator, passkeys and recovery codes, and returns whether there were any."""
    lock_keys(user)
    if not Authenticator.objects.filter(user=user).exists():
        return False
    keys = [key.fingerprint for key in keyring_of(user).usable_by(user.pk)]
    log.record(Event.ACCOUNT_RESET, name=user.username, user_id=user.pk, keys=keys)
    Authenticator.objects.filter(user=user).delete()
    by = origin.current().who()
    announce_passkey_change(
        user, f"{by.name if by else 'An operator'} reset your passkeys, authenticator app and recovery codes."
    )
    return True


@receiver([authenticator_added, authenticator_used])
def _note_proof(request: HttpRequest, user: User, authenticator: Authenticator, **details: Any) -> None:
    if factors := factors_of(user):
        request.session[PROVEN] = authenticator.pk if authenticator.pk in factors else min(factors)


class SecondFactorMiddleware(MiddlewareMixin):
    """Where a second factor is required, holds every page until this session has used one."""

    def process_view(self, request: HttpRequest, view: Callable[..., Any], *arguments: Any) -> HttpResponse | None:
        name = request.resolver_match and request.resolver_match.view_name
        if not getattr(view, "login_required", True) or name in EXEMPT_VIEWS or not site_settings(request).require_totp:
            return None
        factors = factors_of(request.user)
        if not factors:
            return None if name in SET_UP_VIEWS else redirect_and_return(request, reverse("mfa_activate_totp"))
        if request.session.get(PROVEN) in factors:
            return None
        has_app = Authenticator.Type.TOTP in factors.values()
        return redirect_and_return(request, reverse("mfa_reauthenticate" if has_app else "mfa_reauthenticate_webauthn"))


def end_impossible_sign_in(request: HttpRequest) -> None:
    """Ends a sign-in that waits for a code, if its account was closed or its authenticator removed meanwhile."""
    stage = LoginStageController.enter(request, AuthenticateStage.key)
    if stage and not (stage.login.user and stage.login.user.is_active and factors_of(stage.login.user)):
        stage.abort()


@login_not_required
def enter_code(request: HttpRequest) -> HttpResponse:
    end_impossible_sign_in(request)
    is_waiting = LoginStageController.enter(request, AuthenticateStage.key) is not None
    if request.method == "POST" and not is_waiting and not request.user.is_authenticated:
        messages.warning(request, "That sign-in took too long, or the account changed meanwhile. Sign in again.")
    return authenticate(request)


class SetUpView(ActivateTOTPView):
    def get_context_data(self, **context: Any) -> dict[str, Any]:
        return super().get_context_data(is_required=SiteSettings.load().require_totp, **context)

    @log.atomic()
    def form_valid(self, form: Any) -> HttpResponse:
        return super().form_valid(form)

    def get_success_url(self) -> str:
        return f"{reverse('mfa_view_recovery_codes')}?{urlencode({'next': self.request.GET.get('next', '')})}"


class NewRecoveryCodesView(GenerateRecoveryCodesView):
    @log.atomic()
    def form_valid(self, form: Any) -> HttpResponse:
        return super().form_valid(form)


class RecoveryCodesView(ViewRecoveryCodesView):
    def get_context_data(self, **context: Any) -> dict[str, Any]:
        return super().get_context_data(onward=get_next_redirect_url(self.request), **context)
