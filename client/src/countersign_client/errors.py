class CountersignError(Exception):
    pass


class NotWaiting(CountersignError):
    """LangGraph would take a resume on such a thread for the start of a new run."""


class AlreadyWaiting(CountersignError):
    """New input would replace the pause that people are being asked about, or drop what they signed."""


class CannotResume(CountersignError):
    """The graph would not take the decision. The thread is left waiting."""


class Unreachable(CountersignError):
    """The portal did not answer in time. Nothing is lost: resume again."""


class Refused(CountersignError):
    """The portal said no."""

    def __init__(self, detail: str, code: str = "", status: int = 0) -> None:
        super().__init__(detail)
        self.code = code
        self.status = status
