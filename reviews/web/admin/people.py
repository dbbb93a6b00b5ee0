"""Accounts."""

from typing import Any, cast

from django import forms
from django.contrib import admin, messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.password_validation import validate_password
from django.contrib.postgres.forms import SimpleArrayField
from django.core.exceptions import ValidationError
from django.db.models import Exists, OuterRef, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html, format_html_join

from reviews.connections import links
from reviews.errors import Refusal
from reviews.teams.models import User
from reviews.teams.people import update_user
from reviews.web.accounts import record, second_factor, throttle
from reviews.web.accounts.address_lists import read_addresses
from reviews.web.admin.base import Button, Page, never
from reviews.web.admin.links import LoginInput, link_people, members
from reviews.web.admin.teams import MembershipInline


def _password_field(label: str, help_text: str = "") -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": "new-password", "class": "vTextField"})
    return forms.CharField(label=label, required=False, strip=False, widget=widget, help_text=help_text)


class AddressesField(SimpleArrayField):
    """Reads a list as the form for invitations does."""

    def to_python(self, value: Any) -> Any:
        if not isinstance(value, str):
            return value or []
        try:
            return read_addresses(value) if value.strip() else []
        except Refusal as refusal:
            raise ValidationError(refusal.detail) from refusal


class UserForm(forms.ModelForm):
    password1 = _password_field(
        "New password", "At least 8 characters, and not a common one. Leave it empty to change nothing."
    )
    password2 = _password_field("New password again")

    class Meta:
        widgets = {"host_login": LoginInput, "other_emails": forms.TextInput({"class": "vTextField"})}
        field_classes = {"other_emails": AddressesField}

    def clean_email(self) -> str:
        email = self.cleaned_data["email"]
        others = User.objects.filter(email__iexact=email, is_active=True).exclude(pk=self.instance.pk)
        if email and "email" in self.changed_data and (other := others.first()):
            raise ValidationError(f"{other} has that address already.")
        return email

    def clean_password1(self) -> str:
        if password := self.cleaned_data["password1"]:
            validate_password(password)
        return password

    def clean(self) -> None:
        super().clean()
        typed = self.cleaned_data
        if "password1" in typed and typed["password1"] != typed.get("password2"):
            self.add_error("password2", "The two passwords differ.")


@admin.register(User)
class UserPage(Page):
    form = UserForm
    inlines = [MembershipInline]
    list_display = [
        "username",
        "email",
        "teams",
        "on_host",
        "site_roles",
        "has_authenticator",
        "is_active",
        "last_login",
    ]
    list_filter = ["is_active", "is_admin", "is_auditor", "memberships__team"]
    search_fields = ["username", "email", "host_login", "other_emails"]
    readonly_fields = ["linked_accounts"]
    change_list_template = "admin/user_list.html"
    fieldsets = [
        (None, {"fields": ["username", "email"]}),
        ("On the code host", {"fields": ["linked_accounts", "host_login", "other_emails"]}),
        ("Access", {"fields": ["is_active", "is_admin", "is_auditor"]}),
        ("Password", {"fields": ["password1", "password2"]}),
    ]
    has_delete_permission = never  # Their decisions point at them. An account is closed instead.

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        authenticators = second_factor.Authenticator.objects.filter(user=OuterRef("pk"))
        return User.objects.annotate(secured=Exists(authenticators)).prefetch_related("memberships__team")

    def get_urls(self) -> list[URLPattern]:
        return [
            path("links/", self.admin_site.admin_view(link_people), name="teams_user_links"),
            path("members/", self.admin_site.admin_view(members), name="teams_user_members"),
            *super().get_urls(),
        ]

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        listing, needed = super().get_changelist_instance(request), links.hosts_needing_links()
        for user in listing.result_list:
            roles = user.memberships.all() if user.is_active else ()
            user.lacks_link = any(links.lacks_link(user, each.team_id, each.role, needed) for each in roles)
        return listing

    @admin.display(description="Code host")
    def on_host(self, user: Any) -> str:
        if user.lacks_link:
            return format_html('<span class="not-linked">{}</span>', "Not linked")
        return user.shown_logins

    def linked_accounts(self, user: User) -> str:
        listed = format_html_join("", "<div>{}</div>", ((str(each),) for each in user.accounts))
        return format_html('{}<a href="{}">Link people</a>', listed, reverse("admin:teams_user_links"))

    def teams(self, user: User) -> str:
        return ", ".join(f"{member.team} ({member.role})" for member in user.memberships.all())

    def site_roles(self, user: User) -> str:
        return ", ".join(role for role, held in (("admin", user.is_admin), ("auditor", user.is_auditor)) if held)

    @admin.display(description="Authenticator", ordering="secured")
    def has_authenticator(self, user: Any) -> str:
        return "On" if user.secured else ""

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        password = form.cleaned_data["password1"]
        if password or not change:
            obj.set_password(password or None)
        if change:
            update_user(actor=cast(User, request.user), user=obj)
        else:
            obj.save()
        if password and change:
            record.secured(obj, "password set by an admin")
            throttle.clear_attempts(obj.username)
            if obj == request.user:
                update_session_auth_hash(request, obj)

    def response_change(self, request: HttpRequest, obj: User) -> HttpResponse:
        if obj == request.user and not (obj.is_admin and obj.is_active):
            messages.warning(request, "You are no longer an admin.")
            return redirect("/")
        return super().response_change(request, obj)

    def buttons(self, request: HttpRequest, row: Any) -> list[Button]:
        question = (
            f"Remove the passkeys, authenticator app and recovery codes of {row}? First make sure that it is they who "
            "ask. They are told, and auditors see the reset and what is signed with any passkey added after it."
        )
        return [Button("reset_authenticator", "Reset the authenticator", question)] if row.secured else []

    def reset_authenticator(self, request: HttpRequest, user: User) -> str:
        second_factor.reset(user)
        return f"{user} can now set up a new authenticator or passkey."
