"""The kinds of job, and the lanes that they run in. Commands read this before Django is set up."""

from enum import StrEnum


class Lane(StrEnum):
    """Celery queues, each with a worker of its own, so that a post never waits behind a model or a mail server."""

    DRAFTS = "drafts"
    POSTS = "posts"
    CHORES = "chores"


class Kind(StrEnum):
    """The values are stored. `portal.work` says which function does each, and the comments name the subjects."""

    REVIEW = "review"  # A review.
    GATE = "gate"  # A pull request.
    EXAMINATION = "examination"  # A pull request and a revision's number.
    DISCUSSION = "discussion"  # A pull request.
    LOOK_FOR_EDITS = "look_for_edits"  # A pull request.
    ANSWER_DRAFT = "answer_draft"  # An answer.
    ANSWER_NEGLECTED = "answer_neglected"  # An answer's approval.
    ANSWER_SETTLED = "answer_settled"  # An answer's approval.
    CONSULTATION = "consultation"  # A consultation.
    MODEL_CHECK = "model_check"  # A check.
    DELIVERY = "delivery"  # A webhook's delivery.
    POLL = "poll"  # A repository.
    DEFAULT_BRANCH = "default_branch"  # A repository.
    RECORD = "record"  # A repository.
    CLOSURE = "closure"  # A review after the fact.
    DISCOVERY = "discovery"  # A connection.
    MAIL = "mail"  # A notice.
    CHAT = "chat"  # A notice.
    AUDIT_RUN = "audit_run"  # A kind of run.
    CHECKPOINT_COPIES = "checkpoint_copies"  # From here on, the whole site.
    WITNESSES = "witnesses"
    HOST_ACCOUNTS = "host_accounts"
    RETENTION = "retention"

    @property
    def lane(self) -> Lane:
        if self in (Kind.ANSWER_DRAFT, Kind.CONSULTATION, Kind.MODEL_CHECK):
            return Lane.DRAFTS
        posts = (Kind.REVIEW, Kind.GATE, Kind.DISCUSSION, Kind.LOOK_FOR_EDITS, Kind.ANSWER_SETTLED)
        return Lane.POSTS if self in (*posts, Kind.CLOSURE) else Lane.CHORES
