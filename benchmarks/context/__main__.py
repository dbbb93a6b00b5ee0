"""For work on the first message: the figures and faults of the projects for tuning, and never of those held out."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from benchmarks.context.judging import JUDGES
from benchmarks.context.measuring import figures, outcomes
from benchmarks.context.projects import PROJECTS
from benchmarks.context.scoring import Score
from benchmarks.scale import Scale
from portal.embedded.layout import IMPORT_ROOT


def _faults(score: Score) -> Iterator[str]:
    for called in score.called:
        if not called.is_shown:
            wanted, by = called.definition, called.by
            yield f"not shown: {wanted.name} at {wanted.path}:{wanted.line}, called at {by.path}:{by.line}"
    for row, verdict in score.listed:
        if verdict != "real":
            place = f"{row.path}:{','.join(map(str, row.lines))}{'' if row.is_call else ' (no call)'}"
            yield f"listed, but {verdict}: {place} for {row.function} in {row.defined_in}"
    for calling in score.calling:
        if not calling.is_listed:
            function, by = calling.function, calling.by
            how = "" if calling.is_direct else ", through an interface or base class"
            yield f"not listed: {by.path}:{by.line} for {function.name} at {function.path}:{function.line}{how}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.context", description=__doc__)
    parser.add_argument("--language", type=str.lower, choices=[each.lower() for each in JUDGES], help="default: all")
    parser.add_argument(
        "--faults", action="store_true", help="print what is missing, and the callers that are not real"
    )
    parser.add_argument("--messages", type=Path, metavar="FOLDER", help="save the messages of both versions there")
    parser.add_argument("--code", type=Path, default=IMPORT_ROOT, help="the checkout to measure; default: this one")
    arguments = parser.parse_args()
    tuning = (each for each in PROJECTS if not each.is_held_out)
    projects = [each for each in tuning if arguments.language in (None, each.language.lower())]
    for project, now, earlier in outcomes(projects, Scale(), arguments.code.resolve()):
        print(*(figure.as_row() for figure in figures(project, now, earlier)), sep="\n", end="\n\n", flush=True)
        if arguments.faults:
            print(f"Paths are in {project.tree(project.new)}", *_faults(now.score), sep="\n", end="\n\n")
        if arguments.messages:
            arguments.messages.mkdir(parents=True, exist_ok=True)
            for version, outcome in (("now", now), ("earlier", earlier)):
                for number, message in enumerate(outcome.messages, 1):
                    (arguments.messages / f"{project.language.lower()}-{number}-{version}.md").write_text(message.text)


if __name__ == "__main__":
    main()
