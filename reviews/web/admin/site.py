"""The admin site, behind the portal's own sign-in."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.conf import settings
from django.contrib import admin
from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.decorators import method_decorator
from django.utils.http import urlencode

SECTIONS = {
    "People": ["User", "Invitation", "GroupMapping", "Team", "Membership", "Agent", "ApiToken"],
    "Reviewing": ["Connection", "Repository", "ModelProfile", "Rule", "Lesson", "SiteSettings"],
    "The record": ["PullRequest", "Review", "Approval", "Decision", "Entry"],
}


class PortalAdminSite(admin.AdminSite):
    site_header = site_title = "Countersign admin"
    index_title = "Admin"

    def register(self, model_or_iterable: Any, admin_class: Any = None, **options: Any) -> None:
        """Registers only our own pages. Libraries' would show secrets, and change sign-in with no audit entry."""
        if admin_class and admin_class.__module__.startswith("reviews."):
            super().register(model_or_iterable, admin_class, **options)

    def get_app_list(self, request: HttpRequest, app_label: str | None = None) -> list[Any]:
        """Groups the pages by task instead of by package."""
        apps = super().get_app_list(request, app_label)
        pages = {model["object_name"]: model for app in apps for model in app["models"]}
        sections = {title: [pages.pop(name) for name in names if name in pages] for title, names in SECTIONS.items()}
        sections["Other"] = list(pages.values())
        return [{"name": title, "models": models} for title, models in sections.items() if models]

    def index(self, request: HttpRequest, extra_context: Any = None) -> Any:
        from reviews.llms.spending import unpriced_warnings  # The site is made before the models are loaded.
        from reviews.web.admin import staffing

        warnings = [(team, staffing.no_senior_warning(team)) for team in staffing.teams_that_lack_a_senior()]
        return super().index(request, {"warnings": warnings, "unpriced": unpriced_warnings()})

    def admin_view(self, view: Any, cacheable: bool = False) -> Any:
        """Answers 403 to anyone but an admin. They are signed in already, so Django's sign-in form would confuse."""
        guarded: Callable[..., HttpResponse] = super().admin_view(view, cacheable)

        @wraps(guarded)
        def for_admins(request: HttpRequest, *args: Any, **options: Any) -> HttpResponse:
            if not self.has_permission(request):
                raise PermissionDenied("Only an admin can open these pages.")
            return guarded(request, *args, **options)

        return for_admins

    @method_decorator(login_not_required)
    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return redirect(f"{settings.LOGIN_URL}?{urlencode({'next': request.GET.get('next', '/admin/')})}")

    def password_change(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return redirect("account_change_password")

    password_change_done = password_change

    def app_index(self, request: HttpRequest, app_label: str, extra_context: Any = None) -> Any:
        return redirect("admin:index")
