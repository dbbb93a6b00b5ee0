"""The heading of each file on a review's page, and their tree. A template would take too long over hundreds."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from html import escape
from typing import Any
from urllib.parse import quote

from django import template
from django.utils.safestring import SafeString, mark_safe

from agent.files.coverage import gaps_in
from reviews.text import reveal, shorten
from reviews.web.review.files import ShownFile

register = template.Library()

MAX_TREE_DEPTH = 12
Branch = tuple[list[str], ShownFile]


def _text(text: str) -> str:
    return escape(reveal(text))


@register.simple_tag(takes_context=True)
def file_section(context: dict[str, Any], shown: ShownFile) -> SafeString:
    """Opens a file's section, and gives its heading."""
    file, is_earlier = shown.file, shown.review != context["review"]
    flags = {
        "data-compared": shown.comparison,
        f'data-earlier="{shown.review.pk}"': is_earlier,
        "data-counts": shown.stored,
        "data-drafts": shown.cards,
    }
    attributes = " ".join(name for name, is_set in flags.items() if is_set)
    path, name = escape(file.path).replace("\r", "&#13;"), _text(file.path)
    fold = (
        f'aria-expanded="{str(not shown.is_folded).lower()}" aria-label="Show {name}"{" disabled" * bool(shown.cards)}'
    )
    parts = [
        f'<section class="file" id="file-{shown.key}" data-path="{path}" tabindex="-1" {attributes}>',
        f'<div class="file-head"><button type="button" class="fold needs-script" {fold}></button>',
        *_about(shown, context["coverage"].readers),
    ]
    if context["source_url"] and file.status != "deleted":
        link = f"/reviews/{shown.review.pk}/source/?path={quote(file.path)}"
        parts.append(f'<a class="small" href="{link}" data-source>Whole file</a>')
    if shown.takes_mark:
        box = f'<input type="checkbox" class="mark" autocomplete="off"{" checked" * shown.is_read}>'
        parts.append(f'<label class="check small needs-script">{box}Read by me</label>')
    return mark_safe("".join([*parts, "</div>"]))


def _about(shown: ShownFile, readers: str) -> Iterator[str]:
    file, stored = shown.file, shown.stored
    moved = f'<span class="muted">{_text(file.old_path)} → </span>' if file.old_path != file.path else ""
    checked = f' title="Checked by {escape(stored.checked_by)}"' if stored and stored.checked_by else ""
    yield f'<span class="file-name"{checked}>{moved}{_text(file.path)}</span>'
    if file.status != "modified":
        yield f'<span class="muted small">{escape(file.status)}</span>'
    if shown.note:
        yield f'<span class="not-read">{shown.note}</span>'
    if stored and stored.reason:
        unchecked = "; ".join(gaps_in(stored.reason)) if stored.reviewed else f"Not read by {readers}: {stored.reason}"
        yield f'<span class="muted small">{_text(shorten(unchecked, 200))}</span>' if unchecked else ""
    yield f'<span class="stat push"><ins>+{file.added}</ins> <del>−{file.removed}</del></span>'


@register.simple_tag
def file_tree(files: Sequence[ShownFile]) -> SafeString:
    branches = sorted(((each.file.path.split("/", MAX_TREE_DEPTH), each) for each in files), key=lambda each: each[0])
    return mark_safe("".join(_tree(branches)))


def _tree(branches: Sequence[Branch]) -> Iterator[str]:
    """Folders come first, and one that holds only another shares its line."""
    folders: dict[str, list[Branch]] = defaultdict(list)
    for (name, *rest), shown in branches:
        if rest:
            folders[name].append((rest, shown))
    yield "<ul>"
    for name, inside in folders.items():
        while all(len(rest) > 1 and rest[0] == inside[0][0][0] for rest, _ in inside):
            name, inside = f"{name}/{inside[0][0][0]}", [(rest[1:], shown) for rest, shown in inside]
        yield f'<li><details open><summary><span class="truncate">{_text(name)}</span></summary>'
        yield from _tree(inside)
        yield "</details></li>"
    for (name, *rest), shown in branches:
        if not rest:
            count = f'<span class="count info">{len(shown.cards)}</span>' if shown.cards else ""
            link = f'href="#file-{shown.key}" title="{_text(shown.file.path)}"' + ' class="is-read"' * shown.is_read
            yield f'<li><a {link}><span class="truncate">{_text(name)}</span>{count}</a></li>'
    yield "</ul>"
