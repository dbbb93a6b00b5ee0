"""The authenticator app: setting one up, insisting on one, and taking one away."""

from collections.abc import Callable
from typing import Any

from allauth.account.utils import get_next_redirect_url
from allauth.mfa.models import Authenticator
from allauth.mfa.recovery_codes.views import GenerateRecoveryCodesView, ViewRecoveryCodesView
from allauth.mfa.signals import authenticator_added, authenticator_used
from allauth.mfa.totp.views import ActivateTOTPView
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.deprecation import MiddlewareMixin
from django.utils.http import urlencode

from reviews.audit import log
from reviews.teams.models import SiteSettings, User
from reviews.web.accounts.middleware import detour

PROVEN = "proven_authenticator"
ON_THE_WAY = {"mfa_activate_totp", "mfa_reauthenticate", "account_reauthenticate", "account_logout"}


def authenticator_of(user: Any) -> Authenticator | None:
    return Authenticator.objects.filter(user=user, type=Authenticator.Type.TOTP).first()


@log.atomic()
def reset(user: User) -> bool:
    """For a lost phone. Says whether there was anything to remove."""
    return Authenticator.objects.filter(user=user).delete()[0] > 0


@receiver([authenticator_added, authenticator_used])
def _note_proof(request: HttpRequest, user: User, **details: Any) -> None:
    if authenticator := authenticator_of(user):
        request.session[PROVEN] = authenticator.pk


class SecondFactorMiddleware(MiddlewareMixin):
    """Having an authenticator is not enough: a session from before it was set up must give a code too."""

    def process_view(self, request: HttpRequest, view: Callable[..., Any], *arguments: Any) -> HttpResponse | None:
        name = request.resolver_match and request.resolver_match.view_name
        if not getattr(view, "login_required", True) or name in ON_THE_WAY or not SiteSettings.load().require_totp:
            return None
        authenticator = authenticator_of(request.user)
        if authenticator and request.session.get(PROVEN) == authenticator.pk:
            return None
        return detour(request, reverse("mfa_reauthenticate" if authenticator else "mfa_activate_totp"))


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
