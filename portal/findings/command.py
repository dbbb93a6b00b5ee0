"""The command's arguments, and its wait for a review."""

import os
import sys
import time
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from portal.findings.printing import Answer, print_answer, say
from portal.findings.remote import Outage, Portal
from reviews.errors import Unavailable

HELP = "Print a pull request's undecided drafts and open findings. Exits with 1 if its review failed."
STILL_UNDER_WAY = 75  # EX_TEMPFAIL: try again later.
TIMEOUT_SECONDS = 1800
OUTAGE_SECONDS = 120
FIRST_CONTACT_SECONDS = 3  # A portal that has never answered is more likely a wrong address than a restart.
FIRST_GAP, LONGEST_GAP = 0.25, 3.0

Ask = Callable[[bool], Answer]  # Its argument is whether to ask the host for the head commit.


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("repository", metavar="REPO")
    parser.add_argument("number", metavar="NUMBER", help="The pull request's number or link.")
    parser.add_argument("--url", metavar="PORTAL", help="Ask the portal at this address, with COUNTERSIGN_TOKEN.")
    parser.add_argument("--json", action="store_true", help="Print the whole text and the evidence, as JSON.")
    parser.add_argument("--wait", action="store_true", help="Follow a review that is under way until it has drafts.")
    parser.add_argument(
        "--timeout",
        type=_seconds,
        default=TIMEOUT_SECONDS,
        metavar="SECONDS",
        help=f"How long --wait waits before it exits with {STILL_UNDER_WAY}. The default is {TIMEOUT_SECONDS}.",
    )


def _seconds(text: str) -> int:
    if not (text.strip().isdecimal() and len(text) < 10):
        raise ArgumentTypeError("give a whole number of seconds")
    return int(text)


def parse(arguments: Sequence[str]) -> dict[str, Any]:
    parser = ArgumentParser(prog="countersign findings", description=HELP, allow_abbrev=False)
    add_arguments(parser)
    return vars(parser.parse_args(arguments))


def run_remotely(arguments: Sequence[str]) -> int:
    options = parse(arguments)
    portal = Portal(options["url"], os.environ.get("COUNTERSIGN_TOKEN", ""))
    return run(partial(portal.findings, options["repository"], options["number"]), options)


def run(ask: Ask, options: dict[str, Any]) -> int:
    """Returns the exit status."""
    answer = _follow(ask, options["timeout"]) if options["wait"] else ask(True)
    try:
        print_answer(answer, as_json=options["json"])
    except BrokenPipeError:  # As under `head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if options["wait"] and answer["is_under_way"]:
        say(f"Gave up waiting after {options['timeout']} seconds.")
        return STILL_UNDER_WAY
    return int(answer["review"] is not None and answer["review"]["status"] == "failed")


def _follow(ask: Ask, seconds: float) -> Answer:
    began = last_heard = time.monotonic()
    answer, gap, shown = None, FIRST_GAP, ""
    while True:
        try:
            # While a worker drafts, the portal follows the pull request closely, and the host's quota can be spared.
            answer = ask(not (answer and _is_drafting(answer)))
        except Outage as outage:
            patience = OUTAGE_SECONDS if answer or outage.has_answered else FIRST_CONTACT_SECONDS
            pause, progress = max(gap, outage.retry_after), f"{outage.detail} Trying again."
            if time.monotonic() + pause > min(last_heard + patience, began + seconds):
                raise Unavailable(outage.detail) from None
        else:
            last_heard = time.monotonic()
            if not answer["is_under_way"] or last_heard >= began + seconds:
                return answer
            pause, progress = min(gap, began + seconds - last_heard), _progress(answer)
        if progress != shown:
            say(shown := progress)
        time.sleep(pause)
        gap = min(gap * 1.5, LONGEST_GAP)


def _is_drafting(answer: Answer) -> bool:
    review = answer["review"]
    return bool(review and review["is_current"] and review["status"] in ("queued", "drafting"))


def _progress(answer: Answer) -> str:
    if not _is_drafting(answer):
        return f"Waiting for Countersign to catch up with the pull request, which is at {answer['head_sha'][:8]}."
    return f"{answer['review']['status']}: {answer['review']['note']}".rstrip(": ")
