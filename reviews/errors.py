"""Why an action was refused. Pages, the API and commands each map these in one place."""


class Refusal(Exception):
    status = 400
    code = "invalid"

    def __init__(self, detail: str, *, code: str | None = None) -> None:
        super().__init__(detail)
        self.detail = detail
        self.code = code or self.code


class Invalid(Refusal):
    pass


class Forbidden(Refusal):
    status = 403
    code = "forbidden"


class NotFound(Refusal):
    """Also for what belongs to another team, which must look like something that does not exist."""

    status = 404
    code = "not_found"


class Conflict(Refusal):
    status = 409
    code = "conflict"


class Unavailable(Refusal):
    """A code host did not answer."""

    status = 503
    code = "host_unavailable"
