"""Adding and removing passkeys, and signing in with one. allauth runs each exchange with the browser."""

from typing import Any, cast

from allauth.mfa.models import Authenticator
from allauth.mfa.webauthn import forms as allauth_forms
from allauth.mfa.webauthn import views as allauth_views
from django import forms
from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.core.cache import cache
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse, reverse_lazy
from django.utils.decorators import method_decorator
from django.utils.http import urlencode

from reviews.audit import log, origin
from reviews.audit.passkeys import MALFORMED
from reviews.errors import Conflict
from reviews.notices.alerts import announce_passkey_change
from reviews.teams.models import SiteSettings, User
from reviews.teams.passkeys import lock_keys
from reviews.web.accounts import record, throttle
from reviews.web.accounts.second_factor import may_remove
from reviews.web.accounts.single_sign_on import provider_name
from reviews.web.passkeys import why_unavailable

NOT_ACCEPTED = "That passkey was not accepted. It may have been removed, or the page may be out of date. Try again."


class AddForm(allauth_forms.AddWebAuthnForm):
    name = forms.CharField(required=False, max_length=100, help_text="For you to know it by, such as “Work laptop”.")
    passwordless = None  # The browser makes one that can sign in by itself wherever the device is able to.

    def clean(self) -> dict[str, Any]:
        try:
            return {} if self.errors else super().clean()  # An answer is good once, so other errors come first.
        except (ValidationError, *MALFORMED):
            raise ValidationError("That passkey could not be added. Try again.") from None


class ChecksPasskey:
    """Words a refusal for passkeys, where allauth speaks of codes, and logs it."""

    user: User | None

    def clean_credential(self) -> Authenticator:
        try:
            return super().clean_credential()  # type: ignore[misc]
        except (ValidationError, *MALFORMED) as error:
            if getattr(error, "code", "") == "too_many_login_attempts":
                raise
        # With no password first, anyone can send these. So each address is logged once a window.
        if self.user or cache.add(f"passkey:{origin.current().address}", True, throttle.WINDOW.total_seconds()):
            record.failed_sign_in(self.user, "passkey not accepted")
        raise ValidationError(NOT_ACCEPTED)


class SecondFactorForm(ChecksPasskey, allauth_forms.AuthenticateWebAuthnForm):
    pass


class ConfirmForm(ChecksPasskey, allauth_forms.ReauthenticateWebAuthnForm):
    pass


class SignInForm(ChecksPasskey, allauth_forms.LoginWebAuthnForm):
    def clean_credential(self) -> Authenticator:
        passkey = super().clean_credential()
        if not passkey.user.is_active:
            record.failed_sign_in(passkey.user, "closed account")
            raise ValidationError("That account is closed.")
        # The passkey would otherwise go on working after the provider has closed the person's account.
        if provider_name() and not passkey.user.has_usable_password():
            raise ValidationError(f"Sign in with {provider_name()} first. Your passkey is asked for after that.")
        return passkey


@method_decorator(login_not_required, name="dispatch")
class SignInView(allauth_views.LoginWebAuthnView):
    form_class = SignInForm

    def form_invalid(self, form: Any) -> HttpResponse:
        messages.error(self.request, form.errors["credential"][0])
        onward = {"next": self.request.POST["next"]} if self.request.POST.get("next") else {}
        return redirect(reverse("account_login", query=onward))


class ConfirmView(allauth_views.ReauthenticateWebAuthnView):
    form_class = ConfirmForm

    def form_invalid(self, form: Any) -> HttpResponse:
        return self.render_to_response(self.get_context_data(form=form) | {"form": form})


class AddView(allauth_views.AddWebAuthnView):
    form_class = AddForm

    def get_initial(self) -> dict[str, Any]:
        return {"name": "Passkey"}

    def get_context_data(self, **context: Any) -> dict[str, Any]:
        found = super().get_context_data() | context | {"is_required": SiteSettings.load().require_totp}
        options = found["js_data"]["creation_options"]["publicKey"]
        wanted = {"residentKey": "preferred", "userVerification": "preferred"}
        return found | {"options": {**options, "authenticatorSelection": wanted}}

    @log.atomic()
    def form_valid(self, form: Any) -> HttpResponse:
        if problem := why_unavailable(self.request):
            raise Conflict(problem)
        lock_keys(cast(User, self.request.user))
        return super().form_valid(form)

    def get_success_url(self) -> str:
        onward = self.request.GET.get("next")
        return super().get_success_url() + (f"?{urlencode({'next': onward})}" if onward else "")


class RemoveView(allauth_views.RemoveWebAuthnView):
    success_url = reverse_lazy("settings_security")

    def get_context_data(self, **context: Any) -> dict[str, Any]:
        return super().get_context_data(may_remove=may_remove(self.object), **context)

    @log.atomic()
    def form_valid(self, form: Any) -> HttpResponse:
        lock_keys(self.object.user)
        if not may_remove(self.object):
            raise Conflict("This portal requires a second factor. Add another before you remove this one.")
        announce_passkey_change(
            self.object.user, f"The passkey {record.fingerprint(self.object)} was removed from your account."
        )
        return super().form_valid(form)


def passkeys_of(request: HttpRequest) -> list[dict[str, Any]]:
    """The signed-in person's passkeys, for their settings."""
    stored = Authenticator.objects.filter(user=request.user, type=Authenticator.Type.WEBAUTHN).order_by("pk")
    return [{"row": each, "fingerprint": record.fingerprint(each)} for each in stored]
