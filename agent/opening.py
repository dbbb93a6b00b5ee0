"""The messages that open a part's conversation."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby, islice

from agent.context import RunContext
from agent.contract import Check, Finding, Issue, ModelFailed, OpenFinding, SentBack
from agent.diff.model import FileDiff
from agent.diff.notebooks import is_notebook
from agent.diff.render import NumberedDiff, printable, secrets_in
from agent.files.guidelines import Guideline, choose, for_paths
from agent.files.ignore import DEFAULT_REASONS, IGNORED, MOVED
from agent.files.kept_back import COPIED
from agent.files.plan import Part
from agent.llm.capacity import capacity_of
from agent.llm.prompts import HEADINGS, NOTES, SYSTEM, THOROUGH
from agent.redaction import redact
from agent.search.callers import describe_users
from agent.search.definitions import describe_definitions
from agent.search.excerpts import Surroundings, surroundings
from agent.search.tests import describe_tests
from agent.search.uses import Usage
from reviews.text import clean, shorten

MAX_LISTED = 100
MAX_FOLDERS = 10
MAX_REPLIES_SHOWN = 8
MIN_THREAD_CHARS = 400
MAX_DESCRIPTION_CHARS = 8000
LEAST_CHARS = 400  # Of definitions with their bodies, however small the change.
WITHHELD_DRAFT = "(Withheld: it is about a file that the repository ignores.)"
WITHHELD_ISSUE = "(Withheld: it quotes a file that the repository ignores.)"


def system_message(context: RunContext, part: Part) -> str:
    """Our prompt and the team's instructions. Nothing in it comes from the pull request."""
    brief = context.brief
    sections = [
        _section(HEADINGS["thorough"], THOROUGH if brief.thorough else ""),
        _section(HEADINGS["instructions"], brief.instructions.strip()),
        _section(HEADINGS["lessons"], "\n".join(f"- {lesson}" for lesson in brief.lessons)),
    ]
    for each in guidelines_for(context, part):
        sections.append(_section(HEADINGS["guideline"].format(path=each.path, scope=each.scope), each.text))
    return SYSTEM + redact(clean("".join(sections)))


def guidelines_for(context: RunContext, part: Part) -> list[Guideline]:
    paths = [context.brief.files[piece[0]].path for piece in part]
    room = capacity_of(context.model).part_chars * 2 // 3
    return context.cached(
        ("guidelines", *paths),
        lambda: [*choose(context.guidelines, paths, room), *for_paths(context.brief.path_instructions, paths)],
    )


def opening_message(context: RunContext, parts: Sequence[Part], number: int, withheld: Sequence[Sequence[str]]) -> str:
    """What parts and pushes share comes first, since a provider's cache serves only the start of a prompt."""
    brief = context.brief
    files = [brief.files[piece[0]] for piece in parts[number]]
    if kept := next(filter(context.kept_back.has_file, files), None):
        # The conversation so far may quote it too, so leaving it out of the diff would not be enough.
        raise ModelFailed(f"The repository has begun to skip {printable(kept.path)}. Ask for a new review.")
    own = {file.path for file in files}
    secrets = secrets_in(files)
    pull = shorten(redact(clean(f"{brief.title}\n\n{brief.description}"), secrets).strip(), MAX_DESCRIPTION_CHARS)
    planned = dict.fromkeys(brief.files[piece[0]].path for part in parts for piece in part)
    others = (printable(path) for path in planned if path not in own)
    accounted = {*planned, *(path for path, _ in withheld)}
    unchanged = (printable(file.path) for file in context.readable if file.path not in accounted)

    def is_mine(finding: Finding) -> bool:
        return (finding.path in own or finding.path not in context.files) and not context.kept_back.has_finding(finding)

    earlier = [f"{old.outcome}, {_in_short(old.finding)}" for old in reversed(brief.earlier) if is_mine(old.finding)]
    sections = [
        _section(HEADINGS["pull"], _quoted(pull)),
        _section(HEADINGS["issues"], _issues(context, secrets)),
        _section(HEADINGS["withheld"], _withheld(withheld)),
        _section(HEADINGS["checks"], describe_checks(brief.checks) if brief.checks else ""),
        _section(
            HEADINGS["others"].format(number=number + 1, count=len(parts)), _listed(others) if len(parts) > 1 else ""
        ),
        _section(HEADINGS["read_before"], _listed(unchanged)),
        _section(HEADINGS["taken_out"], _taken_out(context) if number == 0 else ""),
        _section(HEADINGS["earlier"], _listed(earlier)),
        _section(HEADINGS["carried"], _listed(map(_in_short, filter(is_mine, context.carried.drafts)))),
        _section(HEADINGS["in_doubt"], _listed(map(_in_short, filter(is_mine, context.carried.in_doubt)))),
        _section(HEADINGS["open"], _open_findings(context, own, set(planned), is_first=number == 0)),
    ]
    around = surroundings(context, parts[number])
    diff = _diff_with(context, parts[number], around)
    related = redact(clean(_related_code(context, parts[number], around, len(diff))), secrets)
    return (redact(clean("".join(sections))) + related + _section(HEADINGS["diff"], diff)).lstrip()


def part_diff(context: RunContext, part: Part) -> str:
    return _diff_with(context, part, surroundings(context, part))


def _diff_with(context: RunContext, part: Part, surrounding: Surroundings) -> str:
    spare = capacity_of(context.model).part_chars // 4 // max(len(part), 1)
    blocks = []
    for (index, start, stop), around in zip(part, surrounding.numbers, strict=True):
        file = context.brief.files[index]
        diff = context.numbered(file)
        is_excerpt = context.rereading.is_excerpt(file, start, stop)
        if (file.status == "added" and not is_excerpt) or is_notebook(file.path):
            lines = diff.render(start, stop)
        else:
            lines = diff.render(start, stop, context.sources.whole(file), around, context.outline(file).enclosing)
        rows = (
            diff.heading(),
            NOTES["excerpt"] if is_excerpt else "",
            _whats_new(context, file, start, stop, spare),
            lines,
        )
        blocks.append("\n".join(filter(None, rows)))
    return "\n\n".join(blocks)


def describe_checks(checks: Sequence[Check]) -> str:
    failed_first = sorted(checks, key=lambda check: check.state != "failed")
    return _listed(f"{printable(check.name)}: {check.state}" for check in failed_first) or "No checks are reported."


def sent_back_note(context: RunContext, items: Iterable[SentBack]) -> str:
    def draft(finding: Finding) -> str:
        return WITHHELD_DRAFT if context.kept_back.has_finding(finding) else finding.body

    notes = (
        NOTES["sent_back_item"].format(
            where=_where(item.finding), draft=_quoted(draft(item.finding)), message=_quoted(item.message or "(none)")
        )
        for item in items
    )
    return redact(clean("\n\n".join([NOTES["sent_back"], *notes])))


def _issues(context: RunContext, secrets: Sequence[str]) -> str:
    issues = context.brief.issues
    share = min(MAX_DESCRIPTION_CHARS, capacity_of(context.model).part_chars // 4) // max(len(issues), 1)

    def describe(issue: Issue) -> str:
        text = f"{issue.title}\n\n{issue.text}"
        if context.kept_back.is_quoted_in([text]):
            return f"Issue {issue.number}: {WITHHELD_ISSUE}"
        return f"Issue {issue.number}:\n{_quoted(shorten(redact(clean(text), secrets).strip(), share))}"

    return "\n\n".join(map(describe, issues))


def _open_findings(context: RunContext, own: set[str], read: set[str], *, is_first: bool) -> str:
    """The open findings on this part's files. The first part also takes those on no file that is being read."""
    paths = (
        (each, each.finding.path) for each in context.brief.open_findings if not context.kept_back.has_thread(each)
    )
    mine = [each for each, path in paths if path in own or (is_first and path not in read)]
    room = capacity_of(context.model).part_chars // 3
    shown = mine[: room // MIN_THREAD_CHARS]
    return "\n\n".join(describe_thread(each, room // len(shown)) for each in shown)


def describe_thread(thread: OpenFinding, room: int) -> str:
    """A posted comment and its newest replies, as quotations, in about `room` characters."""
    replies = thread.replies[-MAX_REPLIES_SHOWN:]
    share = room // (len(replies) + 1)
    rows = [f"Finding {thread.id}, on {_where(thread.finding)}:", _quoted(shorten(thread.finding.body, share))]
    for each in replies:
        speaker = f"Reply by {printable(each.author)}:" if each.author else "Our answer:"
        rows += [speaker, _quoted(shorten(each.body, share))]
    return "\n".join(rows)


def _related_code(context: RunContext, part: Part, around: Surroundings, diff_chars: int) -> str:
    """What the change relies on, and what relies on it. It has the room that the changed functions have left."""
    capacity = capacity_of(context.model).part_chars
    room = capacity * 7 // 10 - around.chars
    usual = LEAST_CHARS + diff_chars // 40 + around.spare * 2 // 5
    definitions = describe_definitions(context, part, around.shown, room // 2, usual)
    usage = Usage(context, part)
    tests = describe_tests(usage, around.shown, min(usual * 2 // 3, room // 8))
    readers = describe_users(usage, "value", around.shown, room // 8)
    room -= len(definitions) + len(tests) + len(readers)
    callers = describe_users(usage, "function", around.shown, min(room, capacity // 5))
    texts = {"definitions": definitions, "readers": readers, "tests": tests, "callers": callers}
    note = f"{NOTES['partial']}\n" if context.search_gap else ""
    return "".join(
        _section(HEADINGS[key], text and (note if key in ("readers", "callers") else "") + text)
        for key, text in texts.items()
    )


def _withheld(withheld: Sequence[Sequence[str]]) -> str:
    """Lists the withheld files. Those likeliest to hold the main change are named, and the rest counted."""
    ranked = sorted(withheld, key=lambda each: (each[1] not in (IGNORED, MOVED, COPIED), each[1] in DEFAULT_REASONS))
    rows = [f"- {printable(path)}: {reason}" for path, reason in ranked[:MAX_LISTED]]
    unnamed: dict[str, Counter[str]] = defaultdict(Counter)
    for path, reason in ranked[MAX_LISTED:]:
        unnamed[reason][path.partition("/")[0] if "/" in path else "."] += 1
    for reason, folders in unnamed.items():
        places = [f"{printable(folder)}/" for folder, _ in folders.most_common(MAX_FOLDERS)]
        elsewhere = " and elsewhere" if len(folders) > MAX_FOLDERS else ""
        rows.append(f"- and {folders.total()} more, in {', '.join(places)}{elsewhere}: {reason}")
    return "\n".join(rows)


def _whats_new(context: RunContext, file: FileDiff, start: int, stop: int, room: int) -> str:
    """Says which of these lines are new since the last review, and quotes what they replace."""
    if not context.rereading.has_earlier:
        return ""
    here = [
        each for each in context.rereading.differences(file) if each.after.start <= stop and start <= each.after.stop
    ]
    before = context.rereading.before(file)
    fresh = context.rereading.fresh(file, start, context.numbered(file).lines(start, stop))
    changed = [line for line in fresh if line.kind != "context"]
    rows = []
    if numbers := [line.new for line in changed if line.new]:
        runs = ([number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
        spans = (f"line {run[0]}" if len(run) == 1 else f"lines {run[0]}-{run[-1]}" for run in runs)
        rows.append(NOTES["fresh"].format(lines=", ".join(spans)))
    elif changed:
        rows.append(NOTES["fresh_removals"])
    if before and (gone := [each.before for each in here if each.before]):
        old = context.cached(("before", file.path, file.status), lambda: NumberedDiff(before))
        quoted = _quoted("\n".join(old.render(each.start, each.stop) for each in gone))
        rows.append(NOTES["replaced"].format(lines=shorten(quoted, room)))
    return "\n".join(rows) if here else NOTES["seen"]


def _taken_out(context: RunContext) -> str:
    room = capacity_of(context.model).part_chars // 4
    diffs = [NumberedDiff(file) for file in context.rereading.taken_out[:MAX_LISTED]]
    return "\n".join(shorten(_quoted(f"{each.heading()}\n{each.render()}"), room // len(diffs)) for each in diffs)


def _in_short(finding: Finding) -> str:
    return f"on {_where(finding)}: {shorten(' '.join(finding.body.split()), 300)}"


def _where(finding: Finding) -> str:
    return f"{printable(finding.path)}:{finding.line}" if finding.path else "the summary"


def _section(heading: str, text: str) -> str:
    return f"\n\n## {heading}\n\n{text}" if text else ""


def _quoted(text: str) -> str:
    return "\n".join(f"> {line}" for line in text.splitlines())


def _listed(items: Iterable[str]) -> str:
    rows = [f"- {item}" for item in islice(items, MAX_LISTED + 1)]
    return "\n".join(rows if len(rows) <= MAX_LISTED else [*rows[:-1], "- and more"])
