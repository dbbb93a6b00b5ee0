"""The checks behind `countersign doctor`. Each runs on a thread with a time limit, so that none can hang the report."""

import smtplib
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from django.conf import settings
from django.core import mail
from django.db import connections
from django.utils import timezone
from django.utils.timesince import timesince

from agent.contract import ModelFailed, ModelSettings
from portal import health, stored_secrets
from portal.database import pooler, schema
from portal.embedded.daemon import wait_until
from reviews.audit.privileges import weaknesses
from reviews.connections.organisations import set_credential
from reviews.database import release_connection
from reviews.errors import Refusal
from reviews.hosts.mirror.replaying import why_git_cannot_replay
from reviews.hosts.protocol import HostError, HostRefused, HostUnavailable
from reviews.jobs.kinds import Lane
from reviews.llms.profiles import CalledNoTool, check_model, model_settings, profiles_in_use
from reviews.llms.spending import unpriced_warnings
from reviews.notices.mail import explain, mail_deadline
from reviews.releases import protection
from reviews.releases.coverage import coverage_of
from reviews.releases.enforcement import answer_for
from reviews.releases.following import look_now
from reviews.repositories.models import Connection, Repository
from reviews.teams.model_profiles import ModelProfile
from reviews.teams.models import SiteSettings
from reviews.text import reveal

SERVER_SECONDS = 10
WORKER_SECONDS = 10
OUTSIDE_SECONDS = 60  # For the model, the mail server and the code hosts, which are all asked at once.
SCHEDULER_SILENCE = 4 * health.HEARTBEAT_SECONDS
_host_requests = threading.Semaphore(16)
_looks = threading.Semaphore(8)  # Each may hold a connection to the database, and run git.


@dataclass(frozen=True)
class Verdict:
    state: Literal["ok", "note", "failed", "skipped"]
    detail: str
    mend: str = ""


Check = Callable[[], Verdict]


def examine() -> Iterator[tuple[str, Verdict]]:
    """What was checked and how it went, each as soon as it is known."""
    servers = dict(_run({"Database": database, "Broker": broker}, SERVER_SECONDS))
    yield from servers.items()
    down = [name.lower() for name, verdict in servers.items() if verdict.state == "failed"]
    has_database = "database" not in down

    def needing(check: Check, *needs: str) -> Check:
        missing = " and the ".join(name for name in down if name in needs)
        return partial(Verdict, "skipped", f"Needs the {missing}.") if missing else check

    is_current = has_database and schema.is_current()
    profiles = profiles_in_use() if is_current else ()
    checks: dict[str, Check] = {
        "Database role": needing(role, "database"),
        **{f"Worker: {lane}": needing(partial(worker, lane), "database", "broker") for lane in Lane},
        "Scheduler": needing(scheduler, "database"),
        "Posting": needing(posting, "database"),
        **({"Stored secrets": secrets} if is_current else {}),
        "Git": git,
        "Model": model,
        **{f"Model: {each}": partial(profile, each) for each in profiles},
        "Mail": mail_server,
    }
    if is_current and (unpriced := unpriced_warnings()):
        mend = "Run `countersign model set NAME --input-price P --output-price P`, or choose a model that has prices."
        checks["Budgets"] = partial(Verdict, "note", " ".join(unpriced), mend)
    active = Repository.objects.filter(is_active=True).select_related("team") if is_current else ()
    repositories = [each for each in active if each.connection_id is None]
    organisations = Connection.objects.all() if is_current else ()
    checks |= {f"Connection: {each}": partial(organisation, each) for each in organisations}
    checks |= {f"Repository: {each}": partial(credential, each) for each in repositories}
    checks |= {f"Branches: {each}": partial(branches, each) for each in active}
    if not repositories and not organisations and (is_current or not has_database):
        none = partial(Verdict, "note", "None is connected.", "Run `countersign repo add URL --team TEAM`.")
        checks["Repositories"] = needing(none, "database")
    yield from _run(checks, OUTSIDE_SECONDS + len(active) / 2)


def database() -> Verdict:
    if problem := health.database_problem():
        return Verdict("failed", problem, _mend_server("PostgreSQL", "DATABASE_URL", settings.EMBEDDED_DATABASE))
    if pooler.shares_sessions(settings.DATABASE_CONNINFO):
        return Verdict("failed", pooler.PROBLEM.format(variable="DATABASE_URL"), pooler.MEND)
    if schema.table_comment(schema.RESTORE_MARK):
        return Verdict("failed", "A restore into it was interrupted.", "Run `countersign restore` again.")
    if not schema.is_current():
        return Verdict("failed", "It answers, but its tables are missing or out of date.", "Run `countersign setup`.")
    return Verdict("ok", "It answers, and its tables are up to date.")


def broker() -> Verdict:
    if problem := health.broker_problem():
        return Verdict("failed", problem, _mend_server("Redis", "REDIS_URL", settings.EMBEDDED_BROKER))
    return Verdict("ok", "It answers.")


def role() -> Verdict:
    found = weaknesses()
    if not found:
        return Verdict("ok", "It can add to the audit log, and cannot change it.")
    # Running with one role is a choice that an operator may make. Triggers that are gone are not.
    state: Literal["note", "failed"] = "note" if [each.id for each in found] == ["audit.W001"] else "failed"
    return Verdict(state, " ".join(each.msg for each in found), " ".join(each.hint or "" for each in found))


def worker(lane: Lane) -> Verdict:
    if health.worker_answers(lane, WORKER_SECONDS):
        if problem := health.stall_problem(lane):
            return Verdict("failed", problem, "Its log may say what it is waiting for. Restarting it loses nothing.")
        return Verdict("ok", "It took a task.")
    mend = _mend_process(f"worker {lane}")
    return Verdict("failed", f"No worker took a task within {WORKER_SECONDS} seconds.", mend)


def scheduler() -> Verdict:
    def is_beating() -> bool:
        last = health.last_beat("scheduler")
        return last is not None and (timezone.now() - last).total_seconds() < SCHEDULER_SILENCE

    if wait_until(is_beating, WORKER_SECONDS):
        return Verdict("ok", "It ran within the last minute.")
    last = health.last_beat("scheduler")
    silence = f"It last ran {timesince(last)} ago." if last else "It has never run."
    return Verdict("failed", f"{silence} Nothing expires, is polled or is announced.", _mend_process("scheduler"))


def posting() -> Verdict:
    if SiteSettings.load().posting_paused:
        return Verdict("note", "It is paused: signed reviews wait.", "An admin can resume it in the site settings.")
    return Verdict("ok", "It is not paused.")


def secrets() -> Verdict:
    if steps := stored_secrets.steps_to_replace():
        mend = "\n".join(["Put the old COUNTERSIGN_ENCRYPTION_KEY back, or enter each again:", *steps])
        return Verdict("failed", f"The encryption key does not open {len(steps)} of them.", mend)
    return Verdict("ok", "The encryption key opens them all.")


def git() -> Verdict:
    try:
        cause = why_git_cannot_replay()
    except HostError as error:
        return Verdict("failed", str(error), "Install git, and restart the portal.")
    if cause:
        return Verdict("note", f"{cause} So no approval survives a rebase.", "Upgrade git, and restart the portal.")
    return Verdict("ok", "It can compare revisions.")


def model() -> Verdict:
    chosen = model_settings()
    if chosen is None:
        mend = "To use one, set GOOGLE_API_KEY or REVIEW_MODEL."
        return Verdict("note", "There is no default, so a repository that chooses none has the analysers alone.", mend)
    return _round_trip(chosen, "Check REVIEW_MODEL, REVIEW_MODEL_URL and the provider's key, or REVIEW_MODEL_KEY.")


def profile(chosen: ModelProfile) -> Verdict:
    page = f"{settings.PORTAL_URL}/admin/teams/modelprofile/{chosen.pk}/change/"
    return _round_trip(chosen.model_settings(), f"Check its name, address and key at {page}")


def _round_trip(chosen: ModelSettings, mend: str) -> Verdict:
    try:
        return Verdict("ok", check_model(replace(chosen, timeout=min(chosen.timeout, OUTSIDE_SECONDS * 0.75))))
    except CalledNoTool as failure:
        return Verdict("note", str(failure), "Choose a model that can call tools, and switch them on in its server.")
    except ModelFailed as failure:
        return Verdict("failed", str(failure), mend)


def mail_server() -> Verdict:
    if not settings.MAIL_CONFIGURED:
        mend = "To send them, set EMAIL_URL and EMAIL_FROM."
        return Verdict("note", "No server is set, so no notices, invitations or password resets go by mail.", mend)
    server = f"{settings.EMAIL_HOST}:{settings.EMAIL_PORT}"
    try:
        with mail_deadline(), mail.get_connection():
            return Verdict("ok", f"{server} lets us in. Nothing was sent.")
    except smtplib.SMTPAuthenticationError as error:
        return Verdict("failed", explain(error), "Check the user and the percent-encoded password in EMAIL_URL.")
    except OSError as error:
        mend = f"Check that {server} is right, and that EMAIL_URL's scheme (smtp, smtp+tls, smtp+ssl) suits the port."
        return Verdict("failed", explain(error), mend)


def credential(repository: Repository) -> Verdict:
    page = f"{settings.PORTAL_URL}/admin/pulls/repository/{repository.pk}/change/"
    try:
        with _host_requests:
            account = repository.host().check_access()
    except HostRefused as refusal:
        what = "Put the folder back, or change its path" if repository.is_local else "Enter a token that works"
        return Verdict("failed", str(refusal), f"{what} at {page}")
    except HostUnavailable as outage:
        return Verdict("failed", str(outage), f"Check that this machine reaches {repository.api_url or repository.url}")
    return Verdict("ok", "It can be read." if repository.is_local else f"The credential works, as {account}.")


def branches(repository: Repository) -> Verdict:
    """Takes a look as a worker would, so what it learns is stored and logged."""
    with _looks:
        if not protection.make_due(repository):
            look_now(repository)
            protection.make_due(repository)
        look_now(repository)
        (coverage,) = coverage_of(Repository.objects.filter(pk=repository.pk))
        release_connection()
    answer, gaps = answer_for(coverage.repository), " ".join(coverage.gaps)
    if coverage.repository.record.error:  # What is stored is not what the host says now.
        unknown = " It is not known whether the host requires the gate's status." if answer else ""
        return Verdict("failed", gaps + unknown, "The record catches up by itself once the host can be read.")
    if not coverage.branches:
        return Verdict("note", "It has no branch yet, so its record has not begun.")
    gate = answer.sentence if answer else repository.gate_note
    detail = f"{gate} {gaps or 'Its record is up to date.'}"
    mend = "\n".join(map(reveal, answer.advice if answer else ()))
    if gaps or (answer and answer.is_enforced is False):
        return Verdict("failed", detail, mend or f"See {settings.PORTAL_URL}/repositories/{repository.pk}/")
    return Verdict("note" if mend or (answer and not answer.is_enforced) else "ok", detail, mend)


def organisation(connection: Connection) -> Verdict:
    page = f"{settings.PORTAL_URL}/admin/pulls/connection/{connection.pk}/change/"
    try:
        set_credential(connection, "")
    except Refusal as refusal:
        return Verdict("failed", refusal.detail, f"Check the address and the credential at {page}")
    if connection.discovery_error:
        return Verdict("failed", f"The last listing met a problem: {connection.discovery_error}", f"See {page}")
    return Verdict("ok", f"The credential works, as {connection.account}.")


def _mend_server(name: str, variable: str, embedded: bool) -> str:
    if embedded:
        return f"Read {name}'s log in {settings.DATA_DIR / 'logs'}, and run `countersign up` again."
    return f"Start {name}, or correct {variable}."


def _mend_process(command: str) -> str:
    if settings.EMBEDDED_DATABASE or settings.EMBEDDED_BROKER:
        return "Start the portal with `countersign up`."
    return f"Run `countersign {command}`, with the same DATABASE_URL and REDIS_URL as here."


def _run(checks: Mapping[str, Check], seconds: float) -> Iterator[tuple[str, Verdict]]:
    """Runs the checks at once under one deadline. An executor would not do: at exit it waits for its threads."""

    def run(check: Check, result: Future[Verdict]) -> None:
        try:
            verdict = check()
        except Exception as error:  # One broken check must not cost the rest of the report.
            verdict = Verdict("failed", f"{type(error).__name__}: {error}", "Mend that, and run this again.")
        connections.close_all()
        result.set_result(verdict)

    results: dict[str, Future[Verdict]] = {name: Future() for name in checks}
    for name, check in checks.items():
        threading.Thread(target=run, args=(check, results[name]), daemon=True).start()
    deadline = time.monotonic() + seconds
    for name, result in results.items():
        try:
            yield name, result.result(max(deadline - time.monotonic(), 0))
        except TimeoutError:
            mend = "Check that it is running, and that no firewall drops this machine's connections to it."
            yield name, Verdict("failed", f"No answer within {seconds:.0f} seconds.", mend)
