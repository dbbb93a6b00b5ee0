"""The lines of a Markdown comment that its writer says, as against those that they quote, show as code or hide."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from markdown_it import MarkdownIt

# Blocks only. The parser's rules for quotes, references and inline markup can take quadratic time.
_blocks = MarkdownIt("commonmark").disable(["blockquote", "reference", "inline"])
_MARK = re.compile(r"\\[^\n]|`+|<!--|<(?P<closes>/?)(?P<tag>blockquote|code|pre)(?=[\s>])|\n", re.I)
_FENCED_QUOTE = ">>>"  # GitLab's.


class _Mark(NamedTuple):
    line: int
    tags_opened: int = 0  # 1 or -1 for a tag. Otherwise this is the start of the line.


def prose_lines(text: str) -> Iterator[str]:
    """Yields, as they were typed, the lines that begin in prose."""
    typed = re.split(r"\r\n?|\n", text)
    open_tags, in_fenced_quote = 0, False
    for block in _blocks.parse(text):
        if block.type not in ("inline", "html_block") or not block.map:
            continue
        lines, in_quote = block.content.split("\n"), False
        for mark in _marks(block.content):
            if mark.tags_opened:
                open_tags = max(open_tags + mark.tags_opened, 0)
            elif (line := lines[mark.line].strip()) == _FENCED_QUOTE:
                in_fenced_quote = not in_fenced_quote
            elif line.startswith(">"):  # A quote takes in the unmarked lines after it, unless it ends in an empty one.
                in_quote = bool(line.strip("> "))
            elif block.type == "inline" and not (in_quote or in_fenced_quote or open_tags):
                yield typed[block.map[0] + mark.line]


def _marks(block: str) -> Iterator[_Mark]:
    """Yields the starts of lines and the tags that are outside code spans and comments."""
    runs = defaultdict(list)
    for run in re.finditer("`+", block):
        runs[run[0]].append(run.end())
    line = position = 0
    yield _Mark(line)
    while mark := _MARK.search(block, position):
        position = mark.end()
        if mark[0] == "<!--":
            position = block.find("-->", mark.start()) + 1 or len(block)
        elif (later := bisect_right(ends := runs.get(mark[0], []), position)) < len(ends):
            position = ends[later]
        line += block.count("\n", mark.start(), position)
        if mark[0] == "\n":
            yield _Mark(line)
        elif mark["tag"]:
            yield _Mark(line, -1 if mark["closes"] else 1)
