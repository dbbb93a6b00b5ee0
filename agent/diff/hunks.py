"""Writes the hunks of a diff that git would not make."""

from collections.abc import Iterator

from agent.diff.comparing import Difference, compare

CONTEXT_LINES = 3


def hunks_between(old_text: str, new_text: str) -> str:
    old, new = (text.removesuffix("\n").split("\n") if text else [] for text in (old_text, new_text))
    groups: list[list[Difference]] = []
    for each in compare(old, new):
        if not groups or each.before.start - groups[-1][-1].before.stop > 2 * CONTEXT_LINES:
            groups.append([])
        groups[-1].append(each)
    return "".join("\n".join(_rows(old, new, group)) + "\n" for group in groups)


def _rows(old: list[str], new: list[str], group: list[Difference]) -> Iterator[str]:
    first, last = group[0], group[-1]
    above, below = min(first.before.start, CONTEXT_LINES), min(len(old) - last.before.stop, CONTEXT_LINES)
    before = range(first.before.start - above, last.before.stop + below)
    after = range(first.after.start - above, last.after.stop + below)
    yield f"@@ -{before.start + bool(before)},{len(before)} +{after.start + bool(after)},{len(after)} @@"
    at = before.start
    for each in group:
        yield from (f" {line}" for line in old[at : each.before.start])
        yield from (f"-{old[index]}" for index in each.before)
        yield from (f"+{new[index]}" for index in each.after)
        at = each.before.stop
    yield from (f" {line}" for line in old[at : before.stop])
