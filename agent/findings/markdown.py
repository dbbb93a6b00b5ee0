"""Rewrites Markdown so that it shows all that it holds and does nothing when posted.

Hosts disagree on the corners of Markdown, so the result keeps out of them: every fence starts at the margin and is
closed, every code span sits on one line, and any other backtick is escaped. What is code here is then code everywhere.
"""

import re
from collections.abc import Iterator

from reviews.text import reveal

_FENCE = re.compile(r"([ \t]*)(`{3,}+(?!.*`)|~{3,})(.*)")
_DRAWN_OR_APPLIED = re.compile(
    r"suggestion|mermaid|math|latex|\w*uml|\w*json|stl|kroki|glql|graphviz|vega\w*|\w*diag|d2|ditaa|erd|nomnoml", re.I
)
_URL = r"https?://[^\s<>`\[\]()\\\"]+"
_INLINE = re.compile(
    rf"""(?P<image>!)?\[(?P<label>[^\[\]`\\]{{0,300}})\]\((?P<target>{_URL})\)
    | <(?P<autolink>{_URL})>
    | (?P<url>\b{_URL})
    | (?P<mention>(?:\\|(?<![A-Za-z0-9]))@(?=\S)(?:[\w./@-]*[\w@])?)
    | (?P<angle>\\<|<(?!=?\s))
    | (?P<escaped>\\[!-/:-@\[-`{{-~])
    | (?P<ticks>`+)
    | (?P<entity>&(?!(?:lt|gt|amp);)(?=\#?\w+;))
    | (?P<syntax>(?<=\])[(:]|(?<=!)\[|~(?=~~)|\$)""",
    re.VERBOSE,
)
_QUICK_ACTION = re.compile(r"/\w+(?:\s|$)")


def code_span(text: str) -> str:
    text = reveal(text).replace("\n", " ")
    ticks = "`" * (_longest_ticks(text) + 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def code_block(code: list[str], language: str, *, quick_actions: bool) -> str:
    if quick_actions:  # Older GitLab finds fences with a looser rule than its renderer's.
        code = [f" {line}" if _QUICK_ACTION.match(line) else line for line in code]
    fence = "`" * max(3, _longest_ticks("\n".join(code)) + 1)
    return "\n".join([fence + language, *code, fence])


def neutralise(text: str, *, quick_actions: bool = False) -> str:
    """No mention, image, HTML, disguised link, open fence or command survives. Code is kept as it is."""
    lines = iter(reveal(text).split("\n"))
    maths = text.count("$") > 1
    out: list[str] = []
    for line in lines:
        if fence := _FENCE.fullmatch(line):
            out.append(code_block(_fenced(lines, fence), _language(fence[3]), quick_actions=quick_actions))
        else:
            out.append(_disarm_line(_prose(line, maths), out[-1] if out else "", quick_actions))
    return "\n".join(out).strip()


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


def _fenced(lines: Iterator[str], opening: re.Match[str]) -> list[str]:
    indent, fence = opening[1], opening[2]
    code = []
    for line in lines:
        if line.strip().startswith(fence) and not line.strip().strip(fence[0]):
            break
        code.append(line.removeprefix(indent))
    return code


def _language(info: str) -> str:
    word = info.strip()
    harmless = word == "json" or (re.fullmatch(r"[\w+#.-]{1,20}", word) and not _DRAWN_OR_APPLIED.match(word))
    return word if harmless else ""


def _disarm_line(line: str, previous: str, quick_actions: bool) -> str:
    if quick_actions:
        line = re.sub(r"^(\s*)/(?=\w)", r"\1\\/", line)
    if line.lstrip().startswith(">>>"):  # GitLab's fenced quotation, which can end in the middle of a code block.
        return line.replace(">", "\\>", 1)
    if re.fullmatch(r"[\s>|:-]+", line) and (re.search("[|:]", line) or "|" in previous):
        # Without its ruler a table is plain text. As a table it could hide surplus cells and cut a code span in two.
        return line.replace("-", "\\-", 1)
    if re.match(r"\s*```", line):  # A code span, which a loose reader would take for a fence.
        return "· " + line.lstrip()
    return line


class _Written:
    """A line so far, with what is known of its last word. Reading that back for each piece would be quadratic."""

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.end = ""  # Of the last word.
        self.is_in_address = False

    def add(self, piece: str) -> None:
        self.pieces.append(piece)
        _, space, word = (self.end[-3:] + piece.lower()).rpartition(" ")
        self.is_in_address = (self.is_in_address and not space) or "://" in word or "www." in word
        self.end = word


def _prose(line: str, maths: bool) -> str:
    out = _Written()
    position = 0
    while match := _INLINE.search(line, position):
        out.add(line[position : match.start()])
        position = match.end()
        ticks = match["ticks"]
        if ticks and (closing := re.compile(f"(?<!`){ticks}(?!`)").search(line, position)):
            piece, position = line[match.start() : closing.end()], closing.end()
        else:
            piece = _rewrite(match, maths)
        # A span must not run into the one before it, nor be swallowed by a bare address.
        if piece.startswith("`") and (out.end.endswith("`") or out.is_in_address):
            out.add(" ")
        # Taking a link apart must not bring together the halves of a new one.
        if (match["target"] or match["autolink"]) and out.end[-1:].strip():
            out.add(" ")
        out.add(piece)
    return "".join(out.pieces) + line[position:]


def _rewrite(match: re.Match[str], maths: bool) -> str:
    if match["target"]:
        label = _prose(match["label"], maths)
        if match["image"]:
            return f"(image: {label} `{match['target']}`)"
        return f"{label} ({_address(match['target'])})".lstrip()
    if match["autolink"]:
        return f"({_address(match['autolink'])})"
    if match["url"]:
        return _address(match["url"])
    if match["mention"]:
        return code_span(match["mention"].removeprefix("\\"))
    if match["angle"]:
        return "&lt;"
    if match["entity"]:
        return "&amp;"
    if match["escaped"] or (match[0] == "$" and not maths):
        return match[0]
    return "".join(f"\\{character}" for character in match[0])


def _address(url: str) -> str:
    return re.sub(r"&(?=#?\w+;)", "%26", url).replace("@", "%40").replace("$", "%24")
