"""What the portal hands the agent and what it gets back. Web processes import this, so it never imports LangGraph."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Literal, Protocol

from agent.diff.commit import Commit
from agent.diff.model import OVER_BUDGET, Anchor, FileDiff, Side

Severity = Literal["nit", "minor", "major", "critical"]
At = Literal["head", "base"]  # The reviewed commit, or the tip of its base branch.
# How a finding's quotes stand. Only the model's are asked for.
Support = Literal["checked", "unchecked", "wrong", "missing", ""]
Provider = Literal["gemini", "vertex", "openai", "azure", "anthropic", "ollama"]
_PREFIXED: tuple[Provider, ...] = ("vertex", "openai", "azure", "anthropic")
SEVERITIES: tuple[Severity, ...] = ("critical", "major", "minor", "nit")
MODEL_SOURCE = "model"
LINE_SCANS = ("secrets", "conflict-markers")  # Sources that read any text, and understand no code.
COMMENT_TOOL = "post_review_comment"
QUESTION_TOOL = "ask_reviewer"
FIXED_TOOL = "mark_fixed"
FINISH_TOOL = "finish_review"
MAX_COMMENT_CHARS = 16_000
MAX_REDRAFTS = 2
MUTED = "Its rule is muted for this repository"
TOKEN_COUNTS = ("input_tokens", "cached_tokens", "output_tokens")  # Cached tokens are among the input tokens.
OVER_THE_LIMIT = "Over the limit of"
SUMMARY_FULL = "The review's summary is full"
NO_ROOM = (OVER_THE_LIMIT, SUMMARY_FULL)  # How the reason begins, for a finding that only a cap held back.
OUT_OF_STEPS = "the model reached its limit on steps or tokens"
WITHOUT_MODEL = "the review went on without the model"
EVERY_PATH = "*"
SECOND_LOOK = "second_look"
# The passes that can follow the first look, as people are told of them. Each key names a node, so it is stored data.
PASSES = {
    SECOND_LOOK: "second look",
    "security": "pass for security",
    "failure_paths": "pass for failure paths",
    "concurrency": "pass for concurrency",
    "data": "pass for data and migrations",
    "contracts": "pass for contracts between files",
}
SPECIALISTS = tuple(name for name in PASSES if name != SECOND_LOOK)


class ReviewFailed(Exception):
    """The run cannot go on. The message is shown to the lead: it names the cause and holds no secret."""


class ModelFailed(ReviewFailed):
    """The model could not be reached, refused, or gave no usable reply."""

    def __init__(self, cause: str, *, is_passing: bool = False, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.is_passing = is_passing  # Whether the same call may work later.
        self.retry_after = retry_after


class NothingToPropose(ModelFailed):
    """The review went on without the model and found nothing, which must not pass for clean."""

    def __init__(self, cause: str, passes: Mapping[str, bool]) -> None:
        super().__init__(cause)
        self.passes = passes  # As in a Report. Empty if it was the first look that failed.


def did_not_finish(names: Iterable[str]) -> str:
    """The sentence that stands before the cause when these passes fail."""
    return f"The {' and the '.join(PASSES[name] for name in names)} did not finish. "


class NoMirror(Exception):
    """The repository cannot be read with git, so only the host's API is left. The message says why."""


@dataclass(frozen=True)
class Citation:
    """Lines that a finding rests on or points to. Once they are found, `line` and `text` are the commit's own."""

    path: str
    line: int | None = None  # The first.
    text: str = ""
    side: Side = "new"  # "old" for lines that the change removes.
    is_found: bool = False
    is_unchecked: bool = False  # Its file was past the limit on files to open.


@dataclass(frozen=True)
class Finding:
    """A comment that the model or an analyser wants posted. After `check`, `body` is exactly what would be sent."""

    body: str
    source: str = MODEL_SOURCE
    path: str | None = None
    line: int | None = None
    start_line: int | None = None
    side: Side = "new"
    severity: Severity = "minor"
    category: str = ""
    why: str = ""
    suggestion: str | None = None  # Replacement for the lines; `check` moves it into `body`.
    fingerprint: str = ""  # Set by `check`: a hash of the code commented on, whatever its line number.
    evidence: Sequence[Citation] = ()  # Never posted.
    also: Sequence[Citation] = ()  # More places with the same fault. `check` names those that exist in `body`.
    found_in: str = ""  # One of PASSES, unless it is from the first look.

    def __post_init__(self) -> None:
        for name in ("evidence", "also"):  # A stored finding has them as lists of dicts.
            cited = (Citation(**each) if isinstance(each, dict) else each for each in getattr(self, name))
            object.__setattr__(self, name, tuple(cited))

    @property
    def support(self) -> Support:
        if self.source != MODEL_SOURCE:
            return ""
        if doubtful := [each for each in self.evidence if not each.is_found]:
            return "unchecked" if all(each.is_unchecked for each in doubtful) else "wrong"
        return "checked" if self.evidence else "missing"

    @property
    def anchor(self) -> Anchor | None:
        """Its lines, or None if it goes in the summary."""
        return Anchor(self.path, self.line, self.start_line, self.side) if self.path and self.line else None

    @property
    def identity(self) -> tuple[str | None, int | None, str]:
        """What tells one checked finding from another within a review."""
        return self.path, self.line, self.body


def rule_key(source: str, rule: str) -> tuple[str, str]:
    """The form in which analysers' rules are compared."""
    return source.casefold(), rule.casefold()


@dataclass(frozen=True)
class HeldBack:
    finding: Finding
    reason: str


@dataclass(frozen=True)
class Earlier:
    """A finding on this pull request that was already decided, in an earlier review or round."""

    finding: Finding
    outcome: Literal["rejected", "posted", "approved"]  # "approved": carried forward from a round of this review.


@dataclass(frozen=True)
class Remark:
    """A reply in the thread of a posted comment. It has no author if a lead signed it."""

    author: str
    body: str


@dataclass(frozen=True)
class OpenFinding:
    """A posted comment that is neither fixed nor dropped, at its last known line."""

    id: int
    finding: Finding
    replies: Sequence[Remark] = ()


@dataclass(frozen=True)
class Coverage:
    path: str
    reviewed: bool
    reason: str = ""
    checked_by: Sequence[str] = field(default=(), compare=False)  # Sources, as findings name them.
    silenced: Sequence[str] = field(default=(), compare=False)  # Rules that were broken here, and not reported.

    @property
    def is_analysed(self) -> bool:
        """Whether the model or an analyser of its language checked it."""
        return any(source not in LINE_SCANS for source in self.checked_by)


@dataclass(frozen=True)
class Check:
    name: str
    state: Literal["passed", "failed", "pending", "unknown"]  # Unknown: the credential may not read it.
    url: str = ""
    has_run: bool = field(default=True, compare=False)  # A skipped check counts as passed, and proves nothing.


@dataclass(frozen=True)
class Dialect:
    """What a host does with comment text."""

    suggestions: Literal["github", "gitlab", "diff"] = "diff"
    ranges: bool = True  # Whether a comment can span lines.
    quick_actions: bool = False  # Whether a line that starts with a slash runs as a command.
    max_patch_bytes: int | None = None  # A file with a larger diff takes no comment on its lines.


@dataclass(frozen=True)
class LastRead:
    """The model's last reading of this pull request."""

    commit: str
    model: str
    prompt_version: str
    files: Sequence[FileDiff]  # Those that it read to the end. With none, everything is read again.
    drafts: Sequence[Finding] = ()  # Its findings that nobody has decided, already checked.
    deep_scope: str = ""  # As its report had it.


@dataclass(frozen=True)
class Issue:
    """One that the pull request says it closes."""

    number: int
    title: str = ""
    text: str = ""
    gap: str = ""  # Why it could not be read. Only people are told.


@dataclass(frozen=True)
class PathInstruction:
    source: str  # The file on the base branch that gives it.
    pattern: str  # Gitignore syntax.
    text: str


@dataclass(frozen=True)
class Brief:
    """Everything known about the change before the agent starts."""

    title: str
    description: str
    files: Sequence[FileDiff]
    checks: Sequence[Check] = ()
    dialect: Dialect = field(default_factory=Dialect)
    ignore: str = ""  # Gitignore syntax, applied after the defaults.
    instructions: str = ""  # The repository's own, from its settings.
    lessons: Sequence[str] = ()
    earlier: Sequence[Earlier] = ()
    last_decided: Sequence[FileDiff] | None = None  # The diff of the last decided review of this pull request.
    uploaded: Sequence[Finding] = ()  # From SARIF; checked like any other finding.
    restored: Sequence[Finding] = ()  # Brought back by a lead: already checked, never held back again.
    follow_up: bool = False  # Only `uploaded` and `restored` count: no analyser and no model.
    has_new_commits: bool = False  # In a follow-up: the change was replayed, so its commits are checked for secrets.
    max_findings: int = 15
    budget_chars: int = 4_000_000  # How much of the diff may go to the model.
    thorough: bool = False  # Whether the model also looks for duplication, dead code, loose types and wrong wording.
    open_findings: Sequence[OpenFinding] = ()
    last_read: LastRead | None = None
    muted: Sequence[tuple[str, str]] = ()  # Analysers' rules whose findings are held back, each as a `rule_key`.
    path_instructions: Sequence[PathInstruction] = ()
    skipped_before: Sequence[FileDiff] = ()  # Skipped files that earlier commits of it changed, and this one does not.
    issues: Sequence[Issue] = ()
    second_look: bool = True  # Whether a large change gets one. Only an evaluation goes without.
    deep: str = ""  # The paths that get the specialists' passes, in gitignore syntax.
    may_ask: bool = True  # Whether there is a lead to answer a question.

    @property
    def compared_with(self) -> Sequence[FileDiff] | None:
        """The earlier diff against which the model is told what is new."""
        return self.last_read.files if self.last_read and self.last_read.files else self.last_decided

    @property
    def earlier_files(self) -> list[FileDiff]:
        return [*(self.compared_with or ()), *self.skipped_before]


class Workspace(Protocol):
    """Read-only files of the reviewed commit ("head") and of the base branch. Safe to call from several threads."""

    def read_file(self, at: At, path: str) -> str | None: ...

    def list_files(self, at: At) -> Sequence[str] | None:
        """None if the host will not list them, as with a huge repository."""


class Mirror(Protocol):
    """What only a copy of the whole repository can answer. Searches are of the head. Each method can raise NoMirror."""

    fault: str  # Why it could not be fetched, once that has been tried.

    def files_containing(self, text: str) -> Sequence[str]:
        """The files that hold one line of text, in any letter case."""

    def files_naming(self, words: Sequence[str], endings: Sequence[str] = ()) -> Mapping[str, Sequence[str]]:
        """For each word, the files that hold it as a whole word. `endings`, such as ".py", narrow the search."""

    def list_links(self, at: At) -> Sequence[str]: ...

    def read_files(self, at: At, paths: Sequence[str]) -> Mapping[str, str]:
        """Many files at once, without those that are binary or too large. A link's text is its target."""

    def history(self) -> Iterator[Commit]:
        """The head's commits that the base lacks, oldest first. Raises NoMirror, perhaps after some of them."""


@dataclass(frozen=True)
class ModelSettings:
    name: str  # As REVIEW_MODEL spells it.
    url: str = ""
    api_key: str = field(default="", repr=False)
    timeout: float = 120  # Seconds of silence.
    max_calls: int = 50  # At once, in this process.
    context_tokens: int | None = None  # Prompt and reply together. None: what is usual for the provider.
    input_price: Decimal | None = None  # For a million tokens. None: not known.
    output_price: Decimal | None = None
    cached_price: Decimal | None = None  # For input that the provider's cache served. None: as other input.
    profile: str = ""  # The name of its profile. The environment's model has none.
    fallback: "ModelSettings | None" = None  # Takes over a review that this one cannot finish.
    fault: str = ""  # A sentence on why it may not be called. It is then sent nothing.
    # Asked before each call, from any thread. A sentence on why it may not be made now, or "".
    refusal: Callable[[], str] = field(default=lambda: "", compare=False, repr=False)
    # Each request's content goes through it last, as JSON-like data. Called from any thread.
    outgoing: Callable[[Any], Any] = field(default=lambda content: content, compare=False, repr=False)
    # Called, from any thread, for each reply, usable or not, with its TOKEN_COUNTS and `cache_write_tokens`.
    on_usage: Callable[["ModelSettings", Mapping[str, int]], None] | None = field(
        default=None, compare=False, repr=False
    )

    @property
    def provider(self) -> Provider:
        spec = self.name.strip().lower()
        if spec.startswith("gemini"):
            return "gemini"
        return next((each for each in _PREFIXED if spec.startswith(f"{each}:")), "ollama")

    @property
    def model_id(self) -> str:
        """The provider's own name for the model."""
        spec = self.name.strip()
        if self.provider in _PREFIXED:
            return spec.partition(":")[2].strip()
        return spec.lower() if self.provider == "gemini" else spec


@dataclass(frozen=True)
class Run:
    """The graph's runtime context. Nothing in it is checkpointed."""

    brief: Callable[[], Brief]  # Cached by the caller; a run that only publishes never calls it.
    workspace: Workspace
    model: ModelSettings | None
    publish: Callable[[], None]  # Safe to call again. What it raises passes through `advance` unchanged.
    progress: Callable[[str], None] = lambda note: None  # One line for the page. Called from any thread.
    mirror: Mirror | None = None
    # A sentence on why the model is not to be called. The run goes on with the analysers' findings and any drafts that
    # it has. If that leaves nothing to propose it raises ModelFailed, and a later run asks the model.
    model_gap: str = ""
    on_reply: Callable[[], None] = lambda: None  # Called, from any thread, for each usable reply of the model.


@dataclass(frozen=True)
class SentBack:
    finding: Finding
    message: str


@dataclass(frozen=True)
class Answer:
    """What the stored decisions on one pause mean for the graph. Edited text never enters it."""

    publish: bool = False  # Something was approved or edited, in this round or an earlier one.
    reply: str | None = None  # To a question; None when it was declined.
    sent_back: Sequence[SentBack] = ()


@dataclass(frozen=True)
class Report:
    """What the run has done so far, all rounds together."""

    coverage: Sequence[Coverage] = ()
    held_back: Sequence[HeldBack] = ()
    usage: Mapping[str, int] = field(default_factory=dict)  # Each of TOKEN_COUNTS, and `calls`.
    prompt_version: str = ""
    instruction_files: Sequence[str] = ()  # Those that the model was given.
    search_gap: str = ""  # Why the model could not search the whole repository, if it could not.
    history_gap: str = ""  # Why some of the commits were not checked for secrets, if that is so.
    looks_fixed: Mapping[int, str] = field(default_factory=dict)  # An open finding's id, and the model's reason.
    model_gap: str = ""  # Why it went on without the model, if it did.
    account: str = ""  # The model's own summary of the change. It is for the lead, and is never posted.
    read_since: str = ""  # The commit at which the model had read the rest, if it read only what has changed.
    files_reread: int = 0  # In how many files that was.
    earlier_model: str = ""  # The model whose earlier reading or drafts this run took over, if it did.
    passes: Mapping[str, bool] = field(default_factory=dict)  # Those of PASSES that were due, and whether each ended.
    deep_scope: str = ""  # Tells which paths the specialists were to read. Empty: the review is not deep.

    @property
    def is_unread(self) -> bool:
        """Whether something kept the model from a file that the repository's settings do not skip."""
        causes = (OVER_BUDGET, OUT_OF_STEPS, WITHOUT_MODEL)
        return any(not each.reviewed and each.reason.startswith(causes) for each in self.coverage)


@dataclass(frozen=True)
class Paused:
    interrupt_id: str
    report: Report
    findings: Sequence[Finding] = ()
    question: str | None = None
    can_redraft: bool = False


@dataclass(frozen=True)
class Finished:
    report: Report
