import json
import sys
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand
from django.db.models import Count

from agent.contract import ModelSettings
from reviews.errors import Conflict, Forbidden, Invalid
from reviews.evaluation import results, runs, wording
from reviews.evaluation.case_files import read_cases
from reviews.evaluation.cases import Case, case_of
from reviews.evaluation.changes import readable_briefs
from reviews.evaluation.history import decided_cases
from reviews.evaluation.models import Evaluation
from reviews.llms.estimates import estimate
from reviews.llms.spending import money
from reviews.oversight.dates import period
from reviews.repositories.access import get_repository

MAX_FAILURES_IN_A_ROW = 3


def whole_number(typed: str) -> int:
    if not (typed.strip().isdecimal() and 0 < int(typed) < 2**31):
        raise ArgumentTypeError(f"{typed!r} is not a whole number from 1.")
    return int(typed)


def amount(typed: str) -> Decimal:
    if not (typed.strip().replace(".", "", 1).isdecimal() and Decimal(typed)):
        raise ArgumentTypeError(f"{typed!r} is not an amount over 0, such as 2.50.")
    return Decimal(typed)


class Command(BaseCommand):
    help = "Replay decided reviews, or a file of cases, with a model, and count what it finds. Nothing is posted."

    def add_arguments(self, parser: ArgumentParser) -> None:
        what = parser.add_mutually_exclusive_group(required=True)
        what.add_argument("cases", nargs="?", type=Path, metavar="CASES.jsonl", help="A file with a case on each line.")
        what.add_argument("--repository", metavar="REPO", help="Replay its decided reviews.")
        what.add_argument("--resume", type=whole_number, metavar="RUN", help="Go on with a run's unfinished cases.")
        what.add_argument("--show", type=whole_number, metavar="RUN", help="Print a run's report again.")
        what.add_argument("--compare", type=whole_number, nargs=2, metavar="RUN", help="Compare two runs.")
        what.add_argument("--list", action="store_true", help="List the runs.")
        parser.add_argument("--model", metavar="NAME", help=f"A profile, or “{runs.DEFAULT_MODEL}” for REVIEW_MODEL.")
        parser.add_argument("--since", metavar="DATE", help="With --repository: only reviews from then on.")
        parser.add_argument(
            "--limit", type=whole_number, metavar="N", help="The newest N reviews, or the first N cases."
        )
        parser.add_argument("--estimate", action="store_true", help="Say what it would spend, and stop.")
        parser.add_argument("--max-cost", type=amount, metavar="AMOUNT", help="Begin no case once this much is spent.")
        parser.add_argument(
            "--allow-unnamed-model",
            action="store_true",
            help="Send the code to this model even if its repository does not use it. This is logged.",
        )
        parser.add_argument("--yes", action="store_true", help="At a terminal, start without asking.")
        parser.add_argument("--findings", action="store_true", help="Also print the missed, returned and new findings.")
        parser.add_argument("--json", action="store_true", help="Print the report as JSON, with every finding.")

    def handle(self, **options: Any) -> None:
        self.options = options
        is_new = options["cases"] or options["repository"] is not None
        if options["since"] is not None and options["repository"] is None:
            raise Invalid("--since goes with --repository.")
        if not is_new and (options["model"] or options["limit"]):
            raise Invalid("--model and --limit go with a new run. An earlier one keeps its model and its cases.")
        if is_new:
            self._start()
        elif options["resume"]:
            self._resume(runs.get_evaluation(options["resume"]))
        elif options["show"]:
            self._print([results.report(runs.get_evaluation(options["show"]))])
        elif options["compare"]:
            self._print(results.compare(*map(runs.get_evaluation, options["compare"])))
        else:
            self._list()

    def _start(self) -> None:
        options = self.options
        if not options["model"]:
            raise Invalid(f"Name the model with --model: a profile, or “{runs.DEFAULT_MODEL}” for REVIEW_MODEL.")
        model = runs.model_named(options["model"])
        if options["cases"]:
            cases, notes = read_cases(Path(options["cases"]), options["limit"])
        else:
            since = None if options["since"] is None else period(options["since"])[0]
            cases, notes = decided_cases(get_repository(None, options["repository"]), since, options["limit"])
        for note in notes:
            self._say(note)
        if self._is_agreed(model, cases):
            self._run(runs.start(model, cases), model)

    def _resume(self, evaluation: Evaluation) -> None:
        rows = runs.cases_of(evaluation).filter(found=None)
        if not (cases := [case for row in rows if (case := case_of(row))]):
            self._print([results.report(evaluation)])
        elif self._is_agreed(model := runs.model_to_resume(evaluation), cases):
            self._run(evaluation, model)

    def _is_agreed(self, model: ModelSettings, cases: Sequence[Case]) -> bool:
        options, name = self.options, model.profile or model.name
        self._say(f"Cases to replay with {name}: {len(cases):,}. {estimate(readable_briefs(cases), model)}")
        unnamed = ", ".join(map(str, runs.not_naming(model, (case.repository for case in cases))))
        if unnamed and not options["allow_unnamed_model"]:
            problem = f"{name} is not the model of {unnamed}. To send it their code anyway, add --allow-unnamed-model."
            if not options["estimate"]:
                raise Forbidden(problem)
            self._say(problem)
        if options["estimate"]:
            return False
        if options["max_cost"] and None in (model.input_price, model.output_price):
            raise Invalid(f"--max-cost needs the prices of {name}, and it has none.")
        if sys.stdin.isatty() and not options["yes"]:
            self.stderr.write("Start? [y/N] ", style_func=str, ending="")
            self.stderr.flush()
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise Conflict("Nothing was sent.")
        return True

    def _run(self, evaluation: Evaluation, model: ModelSettings) -> None:
        from reviews.evaluation.replaying import replay  # LangGraph takes over a second to import.

        flag = " --allow-unnamed-model" if self.options["allow_unnamed_model"] else ""
        resume = f"countersign eval --resume {evaluation.pk}{flag}"
        spent, failures, limit = Decimal(0), 0, self.options["max_cost"]
        with runs.running(evaluation, model) as rows:
            self._say(f"This is run {evaluation.pk}. If it stops, go on with: {resume}")
            for number, row in enumerate(rows, 1):
                replay(row, model)
                self._say(f"[{number}/{len(rows)}] {row}: {wording.progress(row)}")
                spent, failures = spent + (row.cost or 0), failures + 1 if row.error else 0
                if stop := number < len(rows) and _why_stop(failures, spent, limit, is_priced=row.cost is not None):
                    self._say(stop)
                    break
        self._print([results.report(evaluation)])
        if left := evaluation.cases.filter(found=None).count():
            raise Conflict(f"The figures leave out {left:,} of the cases. Go on with: {resume}")

    def _print(self, reports: Sequence[dict[str, Any]]) -> None:
        if self.options["json"]:
            self.stdout.write(json.dumps(reports if self.options["compare"] else reports[0], indent=2, default=float))
        else:
            self.stdout.write("\n".join(wording.lines_of(reports, with_findings=self.options["findings"])))

    def _list(self) -> None:
        for run in Evaluation.objects.annotate(total=Count("cases"), done=Count("cases__found")).order_by("pk"):
            name = run.profile or run.model
            self.stdout.write(f"{run.pk}\t{run.created_at:%Y-%m-%d %H:%M}\t{name}\t{run.done} of {run.total} cases")

    def _say(self, line: str) -> None:
        self.stderr.write(line, style_func=str)


def _why_stop(failures: int, spent: Decimal, limit: Decimal | None, *, is_priced: bool) -> str:
    if failures >= MAX_FAILURES_IN_A_ROW:
        return f"Stopping, since {failures} cases in a row have failed."
    if limit and not is_priced:
        return "Stopping, since the server counts no tokens, so --max-cost cannot be kept."
    return f"Stopping, since {money(spent)} is spent." if limit and spent >= limit else ""
