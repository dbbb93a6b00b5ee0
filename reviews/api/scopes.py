"""Which routes a limited token may call. A handler that says nothing takes only tokens without limits."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from django.http import HttpRequest

from reviews.errors import Forbidden
from reviews.teams.models import ApiToken, TokenScope

Handler = TypeVar("Handler", bound=Callable[..., Any])


@dataclass(frozen=True)
class OpenTo:
    """Decorates a handler. Unless it is `site_wide`, it must fetch through the `access` modules, which know limits."""

    scopes: tuple[TokenScope, ...] = ()
    site_wide: bool = True

    def __call__(self, handler: Handler) -> Handler:
        vars(handler)["open_to"] = self
        return handler


for_reading = OpenTo((TokenScope.READ, TokenScope.DECIDE), site_wide=False)
for_reading_the_site = OpenTo((TokenScope.READ, TokenScope.DECIDE))
for_deciding = OpenTo((TokenScope.DECIDE,), site_wide=False)
for_checking = OpenTo((TokenScope.CHECK, TokenScope.READ, TokenScope.DECIDE), site_wide=False)
for_uploading = OpenTo((TokenScope.UPLOAD,), site_wide=False)


def require_scope(token: ApiToken, request: HttpRequest) -> None:
    if not token.scope and token.repository_ids is None:
        return
    open_to = getattr(_handler_of(request), "open_to", OpenTo())
    if token.scope and token.scope not in open_to.scopes:
        needed = f"the scope {' or '.join(open_to.scopes)}" if open_to.scopes else "no scope"
        raise Forbidden(f"This token's scope is {token.scope}. This request needs a token with {needed}.")
    if token.repository_ids is not None and open_to.site_wide:
        raise Forbidden("This token is limited to some repositories, and this request is not about one of them.")


def _handler_of(request: HttpRequest) -> object:
    view = request.resolver_match.func if request.resolver_match else None
    if view_class := getattr(view, "view_class", None):
        return getattr(view_class, "get" if request.method == "HEAD" else str(request.method).lower(), None)
    return view
