import json
import shlex
import sys
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Sequence
from contextlib import ExitStack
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
from reviews.evaluation.metering import total_cost
from reviews.evaluation.models import Attempt, Depth, Evaluation, EvaluationCase
from reviews.llms.estimates import estimate, estimate_judging
from reviews.llms.spending import money
from reviews.oversight.dates import period
from reviews.repositories.access import get_repository
from reviews.repositories.models import Repository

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
        parser.add_argument(
            "--depth",
            type=lambda typed: typed.strip().lower(),
            choices=Depth.values,
            help="One look, a second for a large change, or the specialists too. By default, as the repository is set.",
        )
        parser.add_argument(
            "--judge", metavar="NAME", help="A model that pairs the findings, in place of the word rule."
        )
        parser.add_argument("--since", metavar="DATE", help="With --repository: only reviews from then on.")
        parser.add_argument(
            "--limit", type=whole_number, metavar="N", help="The newest N reviews, or the first N cases."
        )
        parser.add_argument("--estimate", action="store_true", help="Say what it would spend, and stop.")
        parser.add_argument("--max-cost", type=amount, metavar="AMOUNT", help="Begin no case once this much is spent.")
        parser.add_argument(
            "--allow-unnamed-model",
            action="store_true",
            help="Send the code to this model or judge even if its repository does not use it. This is logged.",
        )
        parser.add_argument("--yes", action="store_true", help="At a terminal, start without asking.")
        parser.add_argument("--findings", action="store_true", help="Also print the missed and the new findings.")
        parser.add_argument("--json", action="store_true", help="Print the report as JSON, with every finding.")

    def handle(self, **options: Any) -> None:
        self.options = options
        is_new = options["cases"] or options["repository"] is not None
        if options["since"] is not None and options["repository"] is None:
            raise Invalid("--since goes with --repository.")
        if not is_new and (options["model"] or options["limit"] or options["depth"]):
            raise Invalid("--model, --depth and --limit go with a new run. An earlier one keeps them.")
        if options["judge"] is not None and options["list"]:
            raise Invalid("--judge goes with a run or a report, and not with --list.")
        self.judge = None if options["judge"] is None else runs.model_named(options["judge"])
        if is_new:
            self._start()
        elif options["resume"]:
            self._resume(runs.get_evaluation(options["resume"]))
        elif options["list"]:
            self._list()
        else:
            self._show([runs.get_evaluation(number) for number in options["compare"] or [options["show"]]])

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
        depth = options["depth"] or ""
        if self._is_agreed(model, cases, depth, []):
            self._run([runs.start(model, cases, depth)], model)

    def _resume(self, evaluation: Evaluation) -> None:
        rows = runs.cases_of(evaluation).filter(found=None)
        if not (cases := [case for row in rows if (case := case_of(row))]):
            self._show([evaluation])
        elif self._is_agreed(
            model := runs.model_to_resume(evaluation), cases, evaluation.depth, self._unruled([evaluation])
        ):
            self._run([evaluation], model)

    def _show(self, evaluations: Sequence[Evaluation]) -> None:
        if not (unruled := self._unruled(evaluations)):
            self._print(evaluations)
        elif self._is_agreed(None, [], "", unruled):
            self._run(evaluations, None)

    def _unruled(self, evaluations: Sequence[Evaluation]) -> list[results.Finished]:
        """The finished cases that the report would count, once the judge has ruled on them."""
        if not self.judge:
            return []
        if len(evaluations) == 1:
            finished = results.finished_in(evaluations[0])
        else:
            finished = [*{each.row: each for both in results.finished_in_both(*evaluations) for each in both}.values()]
        return [each for each in finished if each.ruled_by(self.judge) is None]

    def _is_agreed(
        self, model: ModelSettings | None, cases: Sequence[Case], depth: str, unruled: Sequence[results.Finished]
    ) -> bool:
        """Says what replaying `cases` would spend, and ruling on those and on `unruled`, and checks that it may."""
        options, repositories = self.options, [case.repository for case in cases]
        if model:
            likely = estimate(readable_briefs(cases, depth), model)
            self._say(f"Cases to replay with {model.profile or model.name}: {len(cases):,}. {likely}")
            self._check(model, repositories)
        if judge := self.judge:
            sent = [[label.finding for label in case.labels] for case in cases]
            sent += [[*(label.finding for label in each.labels), *each.findings] for each in unruled]
            judging = estimate_judging(sent, len(cases), judge)
            self._say(f"Cases for {judge.profile or judge.name} to judge: {len(sent):,}. {judging}")
            self._check(judge, [*repositories, *(each.row.repository for each in unruled)])
        if options["estimate"]:
            return False
        if sys.stdin.isatty() and not options["yes"]:
            self.stderr.write("Start? [y/N] ", style_func=str, ending="")
            self.stderr.flush()
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise Conflict("Nothing was sent.")
        return True

    def _check(self, model: ModelSettings, repositories: Sequence[Repository]) -> None:
        options, name = self.options, model.profile or model.name
        unnamed = ", ".join(map(str, runs.not_naming(model, repositories)))
        if unnamed and not options["allow_unnamed_model"]:
            problem = f"{name} is not the model of {unnamed}. To send it their code anyway, add --allow-unnamed-model."
            if not options["estimate"]:
                raise Forbidden(problem)
            self._say(problem)
        if options["max_cost"] and not options["estimate"] and None in (model.input_price, model.output_price):
            raise Invalid(f"--max-cost needs the prices of {name}, and it has none.")

    def _run(self, evaluations: Sequence[Evaluation], model: ModelSettings | None) -> None:
        """With a model, replays the unfinished cases of one run. With a judge, gets the rulings that are missing."""
        again, unfinished = self._command_to_go_on(evaluations, model), runs.cases_of(evaluations[0]).filter(found=None)
        with ExitStack() as locks:
            for evaluation in dict.fromkeys(evaluations):
                locks.enter_context(runs.running(evaluation))
            to_replay = list(unfinished) if model else []
            rows = [*(each.row for each in self._unruled(evaluations)), *to_replay]
            if model:
                runs.log_sending(to_replay, model, as_judge=False)
                self._say(f"This is run {evaluations[0].pk}. If it stops, go on with: {again}")
            if self.judge:
                runs.log_sending(rows, self.judge, as_judge=True)
            # Failed cases go last, or a few that always fail would keep a resumed run from the rest.
            self._work_through(sorted(rows, key=lambda row: results.has_failed(row, self.judge)), model)
        self._print(evaluations)
        if left := len(self._unruled(evaluations)) + (unfinished.all().count() if model else 0):
            raise Conflict(f"The figures leave out {left:,} of the cases. Go on with: {again}")

    def _command_to_go_on(self, evaluations: Sequence[Evaluation], model: ModelSettings | None) -> str:
        verb = "--resume" if model else "--show" if len(evaluations) == 1 else "--compare"
        judge = ["--judge", self.options["judge"]] if self.judge else []
        allow = ["--allow-unnamed-model"] if self.options["allow_unnamed_model"] else []
        return shlex.join(["countersign", "eval", verb, *(str(each.pk) for each in evaluations), *judge, *allow])

    def _work_through(self, rows: Sequence[EvaluationCase], model: ModelSettings | None) -> None:
        from reviews.evaluation.judging import rule_on  # LangChain and LangGraph take over a second to import.
        from reviews.evaluation.replaying import replay

        spent, failures, limit = Decimal(0), 0, self.options["max_cost"]
        for number, row in enumerate(rows, 1):
            attempts: list[Attempt] = []
            if model and row.found is None:
                replay(row, model)
                attempts.append(row)
            finished = results.as_finished(row)
            if self.judge and finished and finished.ruled_by(self.judge) is None:
                attempts.append(rule_on(row, self.judge))
            matched = finished.matched(self.judge) if finished else None
            cost = total_cost(each.cost for each in attempts)
            self._say(f"[{number}/{len(rows)}] {row}: {wording.progress(attempts or [row], matched)}")
            spent, failures = spent + (cost or 0), 0 if matched else failures + 1
            if stop := number < len(rows) and _why_stop(failures, spent, limit, is_priced=cost is not None):
                self._say(stop)
                break

    def _print(self, evaluations: Sequence[Evaluation]) -> None:
        first, *others = evaluations
        reports = results.compare(first, others[0], self.judge) if others else [results.report(first, self.judge)]
        if self.options["json"]:
            self.stdout.write(json.dumps(reports if others else reports[0], indent=2, default=float))
        else:
            self.stdout.write("\n".join(wording.lines_of(reports, with_findings=self.options["findings"])))

    def _list(self) -> None:
        for run in Evaluation.objects.annotate(total=Count("cases"), done=Count("cases__found")).order_by("pk"):
            began, name, depth = (
                f"{run.created_at:%Y-%m-%d %H:%M}",
                run.profile or run.model,
                run.depth or wording.AS_SET,
            )
            self.stdout.write(f"{run.pk}\t{began}\t{name}\t{run.done} of {run.total} cases\t{depth}")

    def _say(self, line: str) -> None:
        self.stderr.write(line, style_func=str)


def _why_stop(failures: int, spent: Decimal, limit: Decimal | None, *, is_priced: bool) -> str:
    if failures >= MAX_FAILURES_IN_A_ROW:
        return f"Stopping, since {failures} cases in a row have failed."
    if limit and not is_priced:
        return "Stopping, since the server counts no tokens, so --max-cost cannot be kept."
    return f"Stopping, since {money(spent)} is spent." if limit and spent >= limit else ""
