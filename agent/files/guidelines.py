"""The instruction files that teams write for coding agents: their names, and which files each applies to."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from agent.contract import PathInstruction
from agent.files.ignore import is_excluded, pattern_fault
from agent.redaction import redact
from reviews.text import shorten

GUIDELINE_NAME = "AGENTS.md"
MAX_GUIDELINES = 30  # Of nested AGENTS.md files, and of all the others.
MAX_GUIDELINE_CHARS = 32_000
LEAST_USEFUL_CHARS = 500
ROOT_NAMES = (GUIDELINE_NAME, "CLAUDE.md", "GEMINI.md", ".github/copilot-instructions.md", ".cursorrules")
ALL_FILES = "all files"
_NAME = re.compile(
    r"(?P<folder>(?:[^/]+/)*?)(?:AGENTS\.md|(?:\.claude/)?CLAUDE\.md|GEMINI\.md|\.cursorrules|\.cursor/rules/.+\.mdc?)"
    r"|\.github/copilot-instructions\.md"
)
_ENDINGS = (".md", ".mdc", ".cursorrules")
_FRONT_MATTER = re.compile(r"---[ \t]*\r?\n(.*?)^---[ \t]*\r?$", re.DOTALL | re.MULTILINE)
_GLOBS = re.compile(r"^globs:(.*(?:\n[ \t]*-.*)*)", re.MULTILINE)
_GLOB = re.compile(r"""(?:\{[^{}\n]*\}|[^\s,"'{}[\]])++""")
_MAX_GLOBS = 100


@dataclass(frozen=True)
class Guideline:
    path: str
    scope: str  # The files that it is for, in words.
    text: str


def folders_of(paths: Iterable[str]) -> set[str]:
    """Every folder above these paths, each with its final slash, and "" for the root."""
    return {"", *(path[: at + 1] for path in paths for at, mark in enumerate(path) if mark == "/")}


def names_for(folders: set[str], present: Iterable[str]) -> list[str]:
    """The instruction files among `present` that belong to these folders. AGENTS.md first, and outermost first."""
    found = sorted((len(_folder(path) or ""), path) for path in present if _folder(path) in folders)
    own = [path for _, path in found if is_agents_file(path)]
    others = [path for _, path in found if not is_agents_file(path)]
    return own[: MAX_GUIDELINES + 1] + others[:MAX_GUIDELINES]


def is_instruction_file(path: str) -> bool:
    return _folder(path) is not None


def is_agents_file(path: str) -> bool:
    return path.rpartition("/")[2] == GUIDELINE_NAME


def choose(texts: Mapping[str, str], paths: Sequence[str], room: int) -> list[Guideline]:
    """Those that apply to any of `paths`, each text once. All but AGENTS.md must fit in `room` characters."""
    chosen: dict[str, Guideline] = {}
    for name, whole in texts.items():
        text, scope = _text_and_scope(name, whole.removeprefix("\ufeff"), paths)
        if not (text and scope):
            continue
        key = " ".join(text.split())
        if same := chosen.get(key):
            scopes = ALL_FILES if ALL_FILES in (same.scope, scope) else f"{same.scope} and {scope}"
            chosen[key] = same if scope == same.scope else Guideline(same.path, scopes, same.text)
        elif is_agents_file(name) or room >= min(len(text), LEAST_USEFUL_CHARS):
            limit = MAX_GUIDELINE_CHARS if is_agents_file(name) else min(room, MAX_GUIDELINE_CHARS)
            chosen[key] = Guideline(name, scope, shorten(redact(text), limit))
            room -= len(chosen[key].text)
    return list(chosen.values())


def for_paths(instructions: Iterable[PathInstruction], paths: Sequence[str]) -> list[Guideline]:
    """Those of the instructions whose pattern matches any of `paths`."""
    return [
        Guideline(each.source, ALL_FILES if each.pattern == "*" else f"files that match {each.pattern}", each.text)
        for each in instructions
        if any(is_excluded(path, each.pattern) for path in paths)
    ]


def _folder(path: str) -> str | None:
    """The folder that an instruction file belongs to, or None for any other file."""
    name = _NAME.fullmatch(path) if path.endswith(_ENDINGS) else None
    return name and (name["folder"] or "")


def _text_and_scope(name: str, text: str, paths: Sequence[str]) -> tuple[str, str]:
    """The scope is empty if it applies to none of `paths`."""
    folder = _folder(name) or ""
    inside = [path.removeprefix(folder) for path in paths if path.startswith(folder)]
    scope = f"files under {folder}" if folder else ALL_FILES
    if ".cursor/rules/" in name and (front := _FRONT_MATTER.match(text)):
        text = text[front.end() :]
        if not re.search(r"(?mi)^alwaysApply:\W*+true", front[1]):
            globs = list(islice(_globs(front[1]), _MAX_GLOBS))
            if not any(map(pattern_fault, globs)):  # A rule whose globs cannot be read is still the team's.
                inside = [path for path in inside if is_excluded(path, "\n".join(globs))]
            scope = f"{scope if folder else 'files'} that match {shorten(', '.join(globs), 200)}"
    return text.strip(), scope if inside else ""


def _globs(front_matter: str) -> Iterator[str]:
    """Cursor writes these unquoted, which is not valid YAML. One pair of braces in each is expanded."""
    listed = _GLOBS.search(front_matter)
    for glob in _GLOB.findall(listed[1][:MAX_GUIDELINE_CHARS]) if listed else ():
        if braces := re.fullmatch(r"([^{]*)\{([^}]*)\}(.*)", glob):
            yield from (f"{braces[1]}{choice.strip()}{braces[3]}" for choice in braces[2].split(","))
        elif glob != "-":
            yield glob.removeprefix("./")
