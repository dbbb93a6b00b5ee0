"""Shows the repository's definitions that the new lines of a part call, import or name."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from agent.context import RunContext
from agent.diff.paths import is_test
from agent.files.plan import Part
from agent.search.excerpts import Excerpts, Shown
from agent.search.lookup import Lookup, is_worth_a_guess
from agent.symbols.bindings import Binding
from agent.symbols.expressions import Reference
from agent.symbols.parsing import can_parse
from agent.symbols.resolving import Symbol

MAX_REFERENCES = 5000
MAX_DEFINITIONS = 400
MAX_GUESSED_NAMES = 60
SIGNATURE_LINES = 8
OPENING_LINES = 8  # Of a body that is not shown whole.
WHOLE_LINES = 60
_LAST_ROW_CHARS = 80

CALLED, IMPORTED, NAMED = range(3)


def describe_definitions(context: RunContext, part: Part, shown: Shown, room: int, usual: int) -> str:
    """Signatures come first, and may fill the `room`. Bodies are added while the whole is within the `usual` size."""
    lookup = Lookup(context)
    ranks = {
        symbol: rank
        for symbol, rank in _needed(lookup, _new_lines(context, part)).items()
        if not _is_shown(symbol.binding, shown.get(symbol.path, ()))
    }
    symbols = sorted(ranks, key=ranks.__getitem__)[:MAX_DEFINITIONS]
    needed = [each for each in symbols if ranks[each][0] != NAMED]
    named = symbols[len(needed) :]
    excerpts, room = Excerpts(lookup.lines, shown), room - _LAST_ROW_CHARS
    usual, ample = min(usual, room), min(2 * usual, room)
    given = [each for each in needed if excerpts.add(each.path, [each.binding.line], room)]
    left_out = sum(how != NAMED for how, _, _ in ranks.values()) - len(given)
    for each in given:
        excerpts.add(each.path, _first_lines(each.binding, 0), ample)
    constants = (each for each in named if each.binding.kind == "value")
    given += [each for each in constants if excerpts.add(each.path, [each.binding.line], ample)]
    bodies = [each for each in given if not _is_built(each, given)]
    for most in (OPENING_LINES, WHOLE_LINES):
        for each in bodies:
            if each.binding.last - each.binding.body <= most:
                excerpts.add(each.path, range(each.binding.first, each.binding.last + 1), usual)
    bodies += [each for each in named if each.binding.kind != "value" and not _is_built(each, given)]
    given += [each for each in bodies if excerpts.add(each.path, _first_lines(each.binding, OPENING_LINES), usual)]
    unfinished = {
        (each.path, number)
        for each in given
        for number in excerpts.chosen.get(each.path, ())
        if each.binding.first <= number < each.binding.last
    }
    last_row = f"\nNot shown: {left_out} more; use find_symbol." if left_out else ""
    return (excerpts.text(unfinished) + last_row).lstrip()


def _is_shown(binding: Binding, numbers: Collection[int]) -> bool:
    return all(number in numbers for number in range(binding.first, binding.last + 1))


def _first_lines(binding: Binding, more: int) -> range:
    """Its signature, with the nearest decorators, and `more` lines of its body."""
    last = min(binding.body, binding.line + SIGNATURE_LINES - 1) + more
    return range(max(binding.first, binding.line - 2), min(last, binding.last) + 1)


def _is_built(symbol: Symbol, others: Sequence[Symbol]) -> bool:
    """Whether it is a class of which a constructor or another method is shown instead."""
    binding = symbol.binding
    inside = (each.binding for each in others if each.path == symbol.path and each.binding.kind == "function")
    return binding.kind == "type" and any(binding.line < each.line <= binding.last for each in inside)


def _new_lines(context: RunContext, part: Part) -> dict[str, set[int]]:
    """After a push, only those that the model has not read."""
    found: dict[str, set[int]] = defaultdict(set)
    for index, start, stop in part:
        file = context.brief.files[index]
        if can_parse(file.path):
            lines = context.numbered(file).lines(start, stop)
            if context.rereading.is_excerpt(file, start, stop):
                lines = context.rereading.fresh(file, start, lines)
            found[file.path].update(line.new for line in lines if line.kind == "added" and line.new)
    return {path: numbers for path, numbers in found.items() if numbers}


def _needed(lookup: Lookup, new_lines: dict[str, set[int]]) -> dict[Symbol, tuple[int, bool, int]]:
    """Each definition with its rank: by how it is used, then what the product uses before what tests do."""
    uses = [(path, *use) for path in sorted(new_lines, key=is_test) for use in _uses(lookup, path, new_lines[path])]
    resolved = [(path, how, each, lookup.resolver.resolve(path, each)) for path, how, each in uses[:MAX_REFERENCES]]
    unknown = (each.name for path, how, each, found in resolved if found is None and _may_guess(path, how, each))
    lookup.search(list(dict.fromkeys(unknown))[:MAX_GUESSED_NAMES], new_lines)
    ranks: dict[Symbol, tuple[int, bool, int]] = {}
    for position, (path, how, reference, found) in enumerate(resolved):
        if found is None:
            found = lookup.guess(path, reference, path) if _may_guess(path, how, reference) else []
        for symbol in found:
            is_field = symbol.binding.is_member and symbol.binding.kind == "value" and not symbol.binding.name.isupper()
            if how != NAMED or not is_field:
                rank = how, is_test(path), position
                ranks[symbol] = min(rank, ranks.get(symbol, rank))
    return ranks


def _may_guess(path: str, how: int, reference: Reference) -> bool:
    return how == CALLED and is_worth_a_guess(path, reference)


def _uses(lookup: Lookup, path: str, lines: set[int]) -> Iterator[tuple[int, Reference]]:
    for each in lookup.references(path, lines=lines) or ():
        yield CALLED if each.is_call else NAMED, each
    for binding in lookup.names(path).all():
        if binding.kind == "import" and binding.line in lines:
            yield from ((IMPORTED, Reference(binding.line, each, False)) for each in binding.values)
