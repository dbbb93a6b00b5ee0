from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponseBase

from reviews.oversight.access import require_reader

View = Callable[..., HttpResponseBase]


def for_readers(view: View) -> View:
    @login_required
    @wraps(view)
    def guarded(request: HttpRequest, **arguments: Any) -> Any:
        require_reader(request.user)
        return view(request, **arguments)

    return guarded
