"""Invitations, and the single sign-on groups that take their place."""

from typing import Any, cast

from django import forms
from django.conf import settings
from django.contrib import admin, messages
from django.core.exceptions import ValidationError
from django.db.models.functions import Lower
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone

from reviews.errors import Refusal
from reviews.teams.models import User
from reviews.web.accounts import invitations
from reviews.web.accounts.address_lists import read_addresses
from reviews.web.accounts.models import GroupMapping, Invitation
from reviews.web.accounts.single_sign_on import provider_name
from reviews.web.admin.base import Button, Page
from reviews.web.admin.links import LoginInput
from reviews.web.admin.saving import save_state


class InvitationForm(forms.ModelForm):
    email = forms.CharField(
        label="Email addresses",
        strip=False,
        widget=forms.Textarea({"rows": 5, "spellcheck": "false", "autocapitalize": "none"}),
        help_text="One address, or a list pasted from a mail program or a spreadsheet. Each gets a link of its own.",
    )

    class Meta:
        widgets = {"host_login": LoginInput}
        help_texts = {
            "host_login": "Pick or type their login. Or leave it, and link everyone at once under Users.",
            "role": "Approvers and seniors decide, and viewers read. "
            "If you choose none, an auditor becomes a viewer and anyone else an approver.",
        }

    def clean_email(self) -> str:
        """Returns the first address that has no account, and keeps the others for the page."""
        try:
            addresses = read_addresses(self.cleaned_data["email"])
        except Refusal as refusal:
            raise ValidationError(refusal.detail) from refusal
        if len(addresses) > 1 and self.data.get("host_login", "").strip():
            raise ValidationError("A host login belongs to one person. Clear it, or give only their address.")
        taken = set(User.objects.values_list(Lower("email"), flat=True))
        self.with_accounts = [each for each in addresses if each.lower() in taken]
        new = [each for each in addresses if each.lower() not in taken]
        if len(addresses) > 1 and not new:
            raise ValidationError("All of these have accounts already. Add them on the team's page.")
        self.more_addresses = new[1:]
        return (new or addresses)[0]


@admin.register(Invitation)
class InvitationPage(Page):
    form = InvitationForm
    fields = ["email", "team", "role", "host_login", "is_admin", "is_auditor"]
    list_display = ["email", "team", "role_in_team", "state", "invited_by", "expires_at"]
    list_select_related = ["team", "invited_by", "accepted_by"]
    search_fields = ["email"]

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return obj is None or obj.accepted_by is None

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        shown = ["email", "team", "role_in_team", "logins", "is_admin", "is_auditor"]
        return [*shown, "state", "invited_by", "expires_at"] if obj else self.fields

    @admin.display(description="Code host")
    def logins(self, invitation: Invitation) -> str:
        return invitation.shown_logins or "Not linked"

    @admin.display(description="Role")
    def role_in_team(self, invitation: Invitation) -> str:
        return invitation.get_role_display() if invitation.team else ""

    def state(self, invitation: Invitation) -> str:
        if invitation.accepted_by:
            return f"Accepted by {invitation.accepted_by}"
        if not (invitation.invited_by.is_admin and invitation.invited_by.is_active):
            return "Void: its sender is no longer an admin"
        return "Waiting" if invitation.expires_at > timezone.now() else "Expired"

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        issued = invitations.issue_links(obj, form.more_addresses, actor=cast(User, request.user))
        save_state(request).after_commit = lambda: self._deliver(request, issued, form.with_accounts)

    def response_add(self, request: HttpRequest, obj: Any, post_url_continue: str | None = None) -> HttpResponse:
        """A placeholder. `_deliver` answers, because mail must wait for the commit."""
        return HttpResponse()

    def _deliver(
        self, request: HttpRequest, issued: list[invitations.Issued], with_accounts: list[str]
    ) -> HttpResponse:
        unsent = invitations.mail_links(issued)
        if mailed := len(issued) - len(unsent):
            told = f"Invitations are mailed to {mailed} of {len(issued)} people."
            messages.success(request, told if len(issued) > 1 else f"The invitation is mailed to {issued[0][0]}.")
        if with_accounts:
            named = ", ".join(with_accounts)
            messages.warning(request, f"These have accounts, so were not invited. Add them on the team's page: {named}")
        if unsent:
            return self._show_links(request, unsent) if len(issued) > 1 else self._show_link(request, *unsent[0])
        return redirect(f"admin:accounts_invitation_{'add' if '_addanother' in request.POST else 'changelist'}")

    def buttons(self, request: HttpRequest, row: Invitation) -> list[Button]:
        question = f"Make a new link for {row}? The earlier one stops working."
        return [] if row.accepted_by else [Button("invite_again", "Invite again", question)]

    def invite_again(self, request: HttpRequest, invitation: Invitation) -> HttpResponse | str:
        link = invitations.invite(invitation, actor=cast(User, request.user))
        return self._show_link(request, invitation, link) if link else f"The invitation is mailed to {invitation}."

    def _show_link(self, request: HttpRequest, invitation: Invitation, link: str) -> HttpResponse:
        why = "The mail server did not take the message" if settings.MAIL_CONFIGURED else "No mail server is set"
        advice = f"{why}, so give {invitation} this link yourself. It works once, for {invitations.LIFETIME.days} days."
        return self.show_once(request, invitation, "Pass on this invitation", advice, link)

    def _show_links(self, request: HttpRequest, unsent: list[invitations.Issued]) -> HttpResponse:
        why = "The mail server refused these or was too slow" if settings.MAIL_CONFIGURED else "No mail server is set"
        advice = f"{why}, so give each person their own link. It works once, for {invitations.LIFETIME.days} days."
        rows = "\n".join(f"{invitation}\t{link}" for invitation, link in unsent)
        context = {"title": "Pass on these invitations", "advice": advice, "secret": rows}
        return self.show(request, "admin/secret.html", unsent[0][0], is_list=True, **context)


@admin.register(GroupMapping)
class GroupPage(Page):
    list_display = ["group", "team", "role"]
    list_filter = ["role", "team"]
    search_fields = ["group", "team__name"]

    def has_module_permission(self, request: HttpRequest) -> bool:
        return bool(provider_name()) and super().has_module_permission(request)
