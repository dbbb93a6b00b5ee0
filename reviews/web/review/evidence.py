"""The lines that a finding quotes and the other places that it names, as a card shows them."""

from dataclasses import dataclass
from functools import cached_property
from urllib.parse import urlencode

from django.utils.html import format_html_join
from django.utils.safestring import SafeString

from agent.contract import Citation, Finding
from reviews.approvals.models import Kind, Proposal
from reviews.pulls.drafts import finding_of
from reviews.text import reveal
from reviews.web.diffs.highlight import legible

MARKS = {"wrong": "Quote not found", "unchecked": "Quote not checked", "missing": "No quote"}


@dataclass(frozen=True)
class Place:
    cited: Citation

    @cached_property
    def _lines(self) -> list[str]:
        return self.cited.text.removesuffix("\n").split("\n") if self.cited.text else []

    @property
    def _range(self) -> str:
        """Of one that was not found, only the line that was claimed."""
        first, count = self.cited.line, len(self._lines) if self.cited.is_found else 1
        return "" if first is None else f"{first}-{first + count - 1}" if count > 1 else str(first)

    @property
    def kind(self) -> str:
        return self.cited.side if self.cited.is_found else "not-found"

    @property
    def label(self) -> str:
        return ":".join(filter(None, [reveal(self.cited.path), self._range])) or "No file named"

    @property
    def query(self) -> str:
        """For the source viewer, which has only the new side."""
        is_shown = self.cited.path and self.cited.side == "new"
        return urlencode({"path": self.cited.path, "lines": self._range}) if is_shown else ""

    @property
    def code(self) -> SafeString:
        """Not coloured, since that takes a trip to another process for each quote."""
        first = self.cited.line if self.cited.is_found else None
        rows = (("" if first is None else first + at, legible(line)) for at, line in enumerate(self._lines))
        return format_html_join("", "<b>{}</b><code>{}</code>", rows)


@dataclass(frozen=True)
class Evidence:
    finding: Finding | None = None
    is_erased: bool = False

    def __bool__(self) -> bool:
        return bool(self.is_erased or self.mark or self.groups)

    @property
    def mark(self) -> str:
        return MARKS.get(self.finding.support, "") if self.finding else ""

    @cached_property
    def quotes(self) -> list[Place]:
        return [Place(each) for each in self.finding.evidence] if self.finding else []

    @cached_property
    def groups(self) -> list[tuple[str, str, list[Place]]]:
        """Each with its caption and its note."""
        also = [Place(each) for each in self.finding.also] if self.finding else []
        note = (
            f"Not all of it was {'checked' if self.mark == MARKS['unchecked'] else 'found'}."
            if self.mark
            else "The lines exist. Whether they show a fault is for you to judge."
        )
        groups = [("What it quotes (not posted)", note, self.quotes), ("Other places that it names", "", also)]
        return [group for group in groups if group[2]]


def evidence_of(proposal: Proposal) -> Evidence:
    if proposal.citations and proposal.citations.erased:
        return Evidence(is_erased=True)
    return Evidence(finding_of(proposal) if proposal.kind == Kind.COMMENT else None)
