"""Findings that were held back, each with the code that it is about."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.utils.safestring import SafeString

from agent.contract import Finding
from agent.diff.model import Anchor
from reviews.pulls.drafts import from_json
from reviews.pulls.models import DiffFile, HeldFinding, Review, files_called
from reviews.web.markdown import render_markdown
from reviews.web.review.diff import Code, excerpt, lines_under
from reviews.web.review.patch import Patch


@dataclass(frozen=True)
class HeldCard:
    row: HeldFinding
    finding: Finding
    anchor: Anchor | None
    file: DiffFile | None
    rows: list[Code]
    html: SafeString


def held_cards(review: Review, rows: Sequence[HeldFinding]) -> list[HeldCard]:
    findings = [(row, finding) for row in rows for finding in from_json(row.content)]
    paths = list({finding.path for _, finding in findings if finding.path})
    files = {file.path: file for file in files_called(review.pk, paths)}
    patches = {path: Patch(file.patch) for path, file in files.items()}
    cards = []
    for row, finding in findings:
        anchor, file = Anchor.read(vars(finding)), files.get(finding.path or "")
        code, replaced = [], []
        if anchor and file:
            code, replaced = excerpt(file, patches[file.path], anchor), lines_under(patches[file.path], anchor)
        cards.append(HeldCard(row, finding, anchor, file, code, render_markdown(finding.body, replaced)))
    return cards
