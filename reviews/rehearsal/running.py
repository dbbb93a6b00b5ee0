"""A rehearsal from its checks to its report."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pkgutil import resolve_name

from reviews.audit import log
from reviews.audit.events import Event
from reviews.errors import Conflict, Invalid
from reviews.hosts.connect import connect
from reviews.hosts.protocol import STATUS_CONTEXT, Credential, HostError, HostRefused, status_context
from reviews.hosts.registry import host_type
from reviews.hosts.remote.author import Author, Need
from reviews.hosts.remote.callers import Caller, calling_as
from reviews.jobs import locks
from reviews.pulls.models import Rehearsal
from reviews.rehearsal.report import Outcome, Report, Result
from reviews.rehearsal.scratch import signs_of_use
from reviews.rehearsal.steps import STEPS, Limited, Play, Step, TakenOver
from reviews.rehearsal.tidying import Tidying
from reviews.repositories.models import Repository
from reviews.teams.models import SiteSettings
from reviews.text import counted

REQUEST_SECONDS = 30
IN_FLIGHT_SECONDS = 2.0  # For the host to finish a write that was interrupted.
PLAN = """\
A rehearsal in {url} will write:
  As {author}, the author:
    two branches, {branch} and {side_branch}, each with one small text file
    one pull request, a reply in it, and a rebase
    a merge into {base}, which the host should first refuse and then allow
  As {portal}, Countersign's account, in fixed wording and in nobody's name:
    a comment, a suggestion, an answer, a request for changes and an approval
    the statuses {contexts} on that pull request's commit
It then deletes its branches. The pull request, and the two files on {base}, will stay."""


def rehearse(
    repository: Repository, author_token: str, say: Callable[[str], None], confirm: Callable[[], None]
) -> bool:
    """Returns whether everything worked. `confirm` is called before any write, and may raise. Raises a Refusal."""
    token = author_token.strip()
    if not host_type(repository.kind).author:
        raise Invalid(
            f"{repository} is a local repository, with no host whose pull requests, statuses or merges could be "
            "rehearsed. `countersign review` tries a review of two of its branches."
        )
    if not token:
        raise Invalid("Give AUTHOR_TOKEN: the token of a second account, which plays the pull request's author.")
    if SiteSettings.load().posting_paused:
        raise Conflict("An admin has paused all posting. Rehearse once they have resumed it.")
    report = Report(token)
    caller = Caller(seconds=REQUEST_SECONDS, on_reply=report.note_reply)
    with locks.holding(f"rehearsal:{repository.pk}") as lock, calling_as(caller):
        if lock is None:
            raise Conflict(f"Another rehearsal is under way in {repository}.")
        return _Run(repository, token, report, say).through(confirm)


class _Run:
    def __init__(self, repository: Repository, token: str, report: Report, say: Callable[[str], None]) -> None:
        self._repository, self._report = repository, report
        self._say = lambda line: say(report.as_text(line))
        try:
            self._host = repository.host()
        except HostError as error:
            raise Invalid(report.as_text(str(error))) from None
        reached = repository.location, Credential(token)
        self._author: Author = resolve_name(host_type(repository.kind).author)(*reached, connect(*reached))

    def through(self, confirm: Callable[[], None]) -> bool:
        repository = self._repository
        with self._asking_as_author():
            accounts = self._two_accounts()
            self._report.host_version = self._author.version()
            untidy = self._untidy()
        for earlier in untidy:
            self._say(
                "An earlier rehearsal did not tidy up. This first closes its pull request and deletes its branches."
            )
            confirm()
            if not self._end(earlier, was_stopped=True):
                raise Conflict("What the earlier rehearsal left is still there. Remove it on the host, or try again.")
            self._report.outcomes.clear()
            self._say("")
        with self._asking_as_author():
            rehearsal = Rehearsal(repository=repository, key=secrets.token_hex(6), base=self._scratch_branch())
        names = {name: getattr(rehearsal, name) for name in ("branch", "side_branch", "base")}
        contexts = f"{STATUS_CONTEXT} and {status_context(rehearsal.base)}"
        for line in PLAN.splitlines():
            self._say(line.format(url=repository.url, contexts=contexts, **accounts, **names))
        confirm()
        self._say("")
        with log.atomic():
            rehearsal.save()
            log.record(Event.REHEARSAL_STARTED, about=repository.about, rehearsal=rehearsal.key, branch=rehearsal.base)
        try:
            self._play(Play(rehearsal, self._host, self._author))
            self._end(rehearsal, was_stopped=False)
        except BaseException:
            with suppress(OSError):  # The terminal may be gone.
                self._say("Stopping. It tidies up first, unless you interrupt it again.")
            time.sleep(IN_FLIGHT_SECONDS)
            self._end(rehearsal, was_stopped=True)
            self._conclude(was_stopped=True)
            raise
        self._conclude(was_stopped=False)
        return all(each.worked for each in self._report.outcomes)

    @contextmanager
    def _asking_as_author(self) -> Iterator[None]:
        try:
            yield
        except HostError as error:
            advice = f" {self._author.NEEDS[Need.AUTHORING]}" if isinstance(error, HostRefused) else ""
            raise Invalid(self._report.as_text(f"With AUTHOR_TOKEN: {error}{advice}")) from None

    def _two_accounts(self) -> dict[str, str]:
        login, account_id = self._author.account()
        ours, _, our_id = (self._repository.connection or self._repository).account.partition("#")
        if our_id == str(account_id) or (not our_id and ours.casefold() == login.casefold()):
            problem = f"AUTHOR_TOKEN belongs to {login}, which is Countersign's own account."
            raise Invalid(self._report.as_text(f"{problem} Nobody may approve their own work, so use another's."))
        return {"author": login, "portal": ours}

    def _untidy(self) -> list[Rehearsal]:
        """A write that was interrupted can also make a branch after the tidying."""
        earlier = list(self._repository.rehearsals.order_by("pk"))
        branches = set(self._author.branches()) if earlier else set()
        return [
            each for each in earlier if not (each.is_tidy and each.has_ended) or branches.intersection(each.branches)
        ]

    def _scratch_branch(self) -> str:
        repository = self._repository
        if not (default := self._author.host.default_branch()):
            raise Conflict(f"{repository} has no commits. Give it a README, and protect its default branch.")
        if signs := signs_of_use(repository, self._author, default):
            problem = f"{repository} looks to be in use: {'; '.join(signs)}."
            advice = "A rehearsal merges into the default branch, so connect a new repository that has only a README."
            raise Conflict(self._report.as_text(f"{problem} {advice}"), code="in_use")
        return default.name

    def _play(self, play: Play) -> None:
        worked: set[object] = set()
        for step in STEPS:
            self._report.outcomes.append(outcome := Outcome(step.name))
            detail = []
            try:
                if worked.issuperset(step.after):
                    step.act(play)
                    outcome.result = Result.OK
                else:
                    outcome.result = Result.SKIPPED
            except Limited as limit:
                outcome.result, detail = Result.LIMITED, [str(limit)]
            except HostError as error:
                outcome.error, detail = type(error).__name__, [str(error), *self._advice(step, error)]
                if isinstance(error, TakenOver):
                    worked.clear()
            except BaseException as error:
                outcome.error = type(error).__name__
                raise
            if outcome.worked:
                worked.add(step.act)
            self._show(outcome, detail)

    def _advice(self, step: Step, error: HostError) -> list[str]:
        if not isinstance(error, HostRefused):
            return []
        is_authors = self._report.author_asked_last and step.need != Need.MERGING
        return [self._author.NEEDS[Need.AUTHORING if is_authors else step.need]]

    def _show(self, outcome: Outcome, detail: list[str]) -> None:
        self._say(f"{outcome.result:<8} {outcome.step}")
        for line in detail:
            self._say(f"{'':<10} {line}")

    def _end(self, rehearsal: Rehearsal, *, was_stopped: bool) -> bool:
        """Tidies up and logs the outcome. Returns whether nothing is left that it could remove."""
        self._report.outcomes.append(outcome := Outcome("Tidy up"))
        (tidying := Tidying(rehearsal, self._host, self._author)).run()
        outcome.result = Result.FAILED if tidying.problems else Result.OK
        if not rehearsal.has_ended:
            outcomes = self._report.outcomes
            with log.atomic():
                rehearsal.store(has_ended=True)
                log.record(
                    Event.REHEARSAL_ENDED,
                    outcome="ok" if all(each.worked for each in outcomes) and not was_stopped else "failed",
                    about=self._repository.about,
                    rehearsal=rehearsal.key,
                    number=rehearsal.number,
                    merge_commit=tidying.merged_as,
                    stopped=was_stopped,
                    steps={each.step: each.result.lower() for each in outcomes},
                )
        again = ["The next rehearsal here tries again."] * bool(tidying.problems)
        self._show(outcome, [*tidying.stays, *tidying.problems, *again])
        return rehearsal.is_tidy

    def _conclude(self, *, was_stopped: bool) -> None:
        results = [each.result for each in self._report.outcomes]
        if was_stopped:
            summary = "The rehearsal was stopped."
        elif failed := results.count(Result.FAILED):
            summary = f"{counted(failed, 'step')} failed. Mend the first, and rehearse again."
        elif Result.LIMITED in results:
            summary = "Everything that Countersign needs worked. It can do without what is marked as limited."
        else:
            summary = "Everything worked."
        off = ["The gate is off here, so a real pull request would get no status."] * (not self._repository.is_gated)
        heading = "A report that you can send us. It has no token, address or name, and none of the host's words:"
        for line in ("", heading, "", *self._report.to_send(self._repository), "", *off, summary):
            self._say(line)
