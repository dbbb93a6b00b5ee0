"""A posted finding as a page shows it: its words, its code then and now, and its thread."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from uuid import UUID

from django.db.models import Exists, F, OuterRef, QuerySet
from django.db.models.expressions import RawSQL
from django.utils.safestring import SafeString

from agent.contract import SEVERITIES
from reviews.pulls.models import DiffFile, PullRequest, Review, files_at
from reviews.threads.models import Answer, PostedFinding, ThreadMessage
from reviews.threads.transcripts import Post, posts_in
from reviews.web.diffs.patch import Patch
from reviews.web.diffs.rows import Code, excerpt, lines_under
from reviews.web.markdown import render_markdown

State = PostedFinding.State
MOST_ON_A_REVIEW = 10
ROWS_AFTER = 2
TONES = {State.OPEN: "warn", State.DISPUTED: "violet", State.LOOKS_FIXED: "info", State.FIXED: "good"}
# As SQL, because compiling it as a Case takes longer than the query does.
_GROUP = """
CASE WHEN pulls_postedfinding.state = %s THEN 0 WHEN pulls_postedfinding.state <> ALL(%s) THEN 3
     WHEN pulls_postedfinding.has_changed THEN 1 ELSE 2 END
"""


class Patches:
    """The files that some findings are in, then and now. They are read together, when the first is needed."""

    def __init__(self, findings: Sequence[PostedFinding]) -> None:
        then = {(each.review_id, anchor.path) for each in findings if (anchor := each.proposal.anchor)}
        self._places = then | {(each.followed_to_id, each.path) for each in findings if _shows_now(each)}

    @cached_property
    def _read(self) -> dict[tuple[UUID, str], tuple[DiffFile, Patch]]:
        return {(file.review_id, file.path): (file, Patch(file.patch)) for file in files_at(self._places)}

    def get(self, review_id: UUID, path: str) -> tuple[DiffFile, Patch] | None:
        return self._read.get((review_id, path))


def _shows_now(finding: PostedFinding) -> bool:
    """A fix can also be a line that is added nearby, so one that looks fixed shows both too."""
    has_news = finding.has_changed or finding.state in (State.LOOKS_FIXED, State.FIXED)
    return bool(finding.proposal.anchor) and has_news and finding.followed_to_id != finding.review_id


@dataclass
class FindingCard:
    finding: PostedFinding
    patches: Patches
    posts: Sequence[Post]
    answer: Answer | None  # Our latest turn in the thread.

    def __post_init__(self) -> None:
        self.anchor = self.finding.proposal.anchor

    @property
    def tone(self) -> str:
        return TONES.get(State(self.finding.state), "")

    @property
    def has_news(self) -> bool:
        """No analyser tells if a lead's own comment is fixed, so a change to its code is for the lead to judge."""
        finding = self.finding
        return finding.state != State.OPEN or (finding.has_changed and finding.proposal.is_by_lead)

    @property
    def place(self) -> str:
        path, line = self.finding.path, self.finding.line
        return f"{path}:{line}" if path and line else path or "Summary"

    @property
    def html(self) -> SafeString:
        stored = self.anchor and self.patches.get(self.finding.review_id, self.anchor.path)
        replaced = lines_under(stored[1], self.anchor) if stored and self.anchor else []
        return render_markdown(self.finding.text.body, replaced)

    @cached_property
    def code_then(self) -> list[Code]:
        stored = self.anchor and self.patches.get(self.finding.review_id, self.anchor.path)
        return excerpt(*stored, self.anchor, ROWS_AFTER) if stored and self.anchor else []

    @property
    def shows_now(self) -> bool:
        return _shows_now(self.finding)

    @cached_property
    def code_now(self) -> list[Code]:
        stored = self.patches.get(self.finding.followed_to_id, self.finding.path)
        if not (stored and self.anchor and self.finding.line):
            return []
        here = replace(self.anchor, line=self.finding.line, start_line=None)
        before = replace(here, line=here.line - 1)  # In case its line was the last, and has been deleted.
        return excerpt(*stored, here, ROWS_AFTER) or excerpt(*stored, before)


def findings_on(pull: PullRequest) -> QuerySet[PostedFinding]:
    """Those that look fixed come first, then the open ones whose code changed, the other open ones, and the settled."""
    group = RawSQL(_GROUP, [State.LOOKS_FIXED, list(PostedFinding.UNSETTLED)])
    severity = RawSQL("array_position(%s::text[], pulls_postedfinding.severity::text)", [list(SEVERITIES)])
    found = pull.findings.select_related("text", "reason", "proposal", "review", "followed_to")
    replies = ThreadMessage.objects.filter(finding=OuterRef("pk"))
    return found.annotate(has_replies=Exists(replies)).order_by(group, severity, "pk")


def cards_of(findings: Iterable[PostedFinding]) -> list[FindingCard]:
    """Takes rows of `findings_on`, and makes the same few queries for any number."""
    findings = list(findings)
    replied = [each for each in findings if getattr(each, "has_replies", True)]
    patches, posts = Patches(findings), posts_in(replied)
    latest = {each.finding_id: each for each in Answer.objects.filter(finding__in=replied).select_related("approval")}
    return [FindingCard(each, patches, posts.get(each.pk, ()), latest.get(each.pk)) for each in findings]


def earlier_findings(review: Review) -> list[FindingCard]:
    """What earlier reviews posted that is still open, or that was open until this commit."""
    states = set(review.pull.findings.exclude(review=review).values_list("state", flat=True))
    earlier, found = findings_on(review.pull).exclude(review=review), list[PostedFinding]()
    if states & set(PostedFinding.UNSETTLED):
        found += earlier.filter(state__in=PostedFinding.UNSETTLED)[:MOST_ON_A_REVIEW]
    if states - set(PostedFinding.UNSETTLED):
        settled = earlier.filter(followed_to__head_sha=review.head_sha).exclude(state__in=PostedFinding.UNSETTLED)
        found += settled.exclude(followed_to=F("review"))[:MOST_ON_A_REVIEW]
    return cards_of(found)
