"""Turns a list of paths, as people type them, into CEL about one path `p`."""

import json
import re

from reviews.approvals.conditions import ConditionError
from reviews.hosts.codeowners import glob_regex
from reviews.text import shorten

REFUSED = {
    r"^!": "cannot begin with !. List only the paths that you mean",
    r"[{}]": "has braces. Write each choice on a line of its own",
    r"(?<!\\)\s": "has a space. Put each path on a line of its own, or write \\ before a space that is part of a name",
    r"\\(?! )": "has a backslash. Part folders with /",
    r"^\^|\$$|(^|/)\.\*$": "looks like a regular expression. Write * for any part of a name, as in *.md",
    r"(^|/)\.\.(/|$)|//": "is not a path from the repository's root",
}


def path_test(text: str, *, widely: bool) -> str:
    """Where a pattern can be read in two ways, `widely` takes the one that matches more.

    So for a rule that asks for more, `db/` is any folder of that name, and for an exemption only the one at the root.
    """
    rows = (row.strip() for row in text.splitlines() if not row.lstrip().startswith("#"))
    patterns = [pattern for row in rows for part in re.split(r"[,;]", row) if (pattern := part.strip(" \t\"'`“”"))]
    if not patterns:
        raise ConditionError("Name at least one path.")
    return " || ".join(dict.fromkeys(_test(pattern, widely) for pattern in patterns))


def _test(pattern: str, widely: bool) -> str:
    if fault := next((fault for sign, fault in REFUSED.items() if re.search(sign, pattern)), ""):
        raise ConditionError(f"“{shorten(pattern, 60)}” {fault}.")
    glob = pattern.replace("\\ ", " ").removeprefix("./")
    is_rooted, is_deep = pattern.startswith(("/", "./")), glob.startswith("**/")
    is_folder = glob.endswith(("/", "/**"))
    glob = glob.removeprefix("**/").removesuffix("/**").strip("/")
    if glob in ("", ".", "**"):
        return 'p != ""'
    name = glob.rpartition("/")[2]
    is_file = not (is_folder or widely) and bool(re.search(r"[*?]|.\.", name))
    is_deep |= not is_rooted and "/" not in glob and (widely or is_file)
    if is_deep and is_file and re.fullmatch(r"\*[^*?/]+", glob):
        return f"p.endsWith({quoted(glob[1:])})"
    if not is_deep and not re.search(r"[*?]", glob) and (is_folder or is_file):
        return f"p.startsWith({quoted(glob + '/')})" if is_folder else f"p == {quoted(glob)}"
    start, end = "(^|/)" if is_deep else "^", "/" if is_folder else "$" if is_file else "(/|$)"
    flags = "(?s)" if "**/" in glob else ""  # A folder's name can hold a line break.
    return f"p.matches({quoted(flags + start + glob_regex(glob, has_classes=False) + end)})"


def quoted(value: str | list[str]) -> str:
    return json.dumps(value, ensure_ascii=False)
