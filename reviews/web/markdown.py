"""A comment as a host would show it. HTML stays text and an image stays a link, so nothing is hidden or fetched."""

from collections.abc import Sequence
from typing import Any

import nh3
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe
from markdown_it import MarkdownIt
from markdown_it.token import Token

TAGS = {"a", "blockquote", "br", "code", "div", "em", "hr", "li", "ol", "p", "pre", "s", "span", "strong", "ul"}
TAGS |= {"h1", "h2", "h3", "h4", "h5", "h6", "table", "tbody", "td", "th", "thead", "tr"}
LINE_CLASSES = {"+": "added", "-": "removed"}
# Past any of these a comment is shown as it was typed.
MAX_CHARS = 70_000
MAX_CELLS = 20_000
MAX_REPEATED_CHARS = 2_000_000
_MARKUP_CHARS = 40  # Around each line of code.

_parser = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"]).disable("image")
_cleaner = nh3.Cleaner(
    tags=TAGS,
    attributes={"a": {"href"}, "ol": {"start"}},
    allowed_classes={"div": {"suggestion"}, "span": {"line", *LINE_CLASSES.values()}},
    url_schemes={"http", "https", "mailto"},
    link_rel="noopener noreferrer nofollow",
)


def render_markdown(text: str, replaced: Sequence[str] = ()) -> SafeString:
    """`replaced` is the code that a suggestion in the text would replace."""
    if _could_swell(text, replaced):
        return format_html("<pre><code>{}</code></pre>", text)
    return mark_safe(_cleaner.clean(_parser.render(text, {"replaced": replaced})))


def _could_swell(text: str, replaced: Sequence[str]) -> bool:
    """Short rows are padded to a table's width, and a defined link or the replaced code is repeated at each use."""
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    cells = max(line.count("|") for line in lines) * len(lines)
    repeated = text.count("[") * len(text) if "]:" in text else 0
    suggestions = max(text.count("suggestion") - 1, 0)
    repeated += suggestions * sum(len(line) + _MARKUP_CHARS for line in replaced)
    return len(text) > MAX_CHARS or cells > MAX_CELLS or repeated > MAX_REPEATED_CHARS


def _as_diff(lines: Sequence[str]) -> SafeString:
    marked = ((LINE_CLASSES.get(line[:1], ""), line) for line in lines)
    return format_html("<pre><code>{}</code></pre>", format_html_join("", '<span class="line {}">{}\n</span>', marked))


def _fence(renderer: Any, tokens: Sequence[Token], index: int, options: Any, env: dict[str, Any]) -> str:
    token = tokens[index]
    language, lines = token.info.strip().partition(":")[0], token.content.split("\n")[:-1]
    if language == "suggestion":
        change = _as_diff([*(f"-{line}" for line in env["replaced"]), *(f"+{line}" for line in lines)])
        return format_html('<div class="suggestion"><p>Suggested change</p>{}</div>', change)
    return _as_diff(lines) if language == "diff" else format_html("<pre><code>{}</code></pre>", token.content)


_parser.add_render_rule("fence", _fence)
