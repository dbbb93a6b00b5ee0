"""Pages, as a browser asks for them, with a long history behind them."""

import html
import random
import re
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

import httpx

from benchmarks.figures import Figure, p95_ms
from benchmarks.history import LEADS, REPOSITORIES, TEAMS, Company
from benchmarks.rig import LIMITS, together
from benchmarks.scale import Scale
from tests.support.stack import wait_for

WORDS = ("timeout", "socket", "parser", "cache")
DECISIONS_EACH = 4
FINISHED = """
SELECT array_agg(id::text) FROM (
    SELECT review.id FROM pulls_review review JOIN approvals_approval approval ON approval.id = review.approval_id
    JOIN teams_team team ON team.id = approval.team_id WHERE team.name = %s AND review.status = 'posted'
    ORDER BY review.id LIMIT 200
) chosen
"""


class Browser(httpx.Client):
    def __init__(self, company: Company, person: str) -> None:
        super().__init__(
            base_url=company.portal.stack.url,
            cookies={"sessionid": company.sessions[person]},
            limits=LIMITS,
            timeout=60,
            trust_env=False,
            verify=False,
        )

    def seconds_for(self, address: str) -> float:
        return self.get(address).raise_for_status().elapsed.total_seconds()


def _addresses(company: Company, waiting: list[str]) -> dict[str, tuple[str, Callable[[], str]]]:
    """For each figure: who looks, and at what. No address is asked for so often that it alone would be cached."""
    chance = random.Random(0)
    finished = company.portal.value(FINISHED, "team-0")

    def month() -> str:
        return f"{datetime.now(UTC) - timedelta(days=chance.randrange(330)):%Y-%m}"

    def filters() -> str:
        repository, period = f"repository=acme/app-{chance.randrange(REPOSITORIES)}", month()
        return chance.choice(
            [
                f"person=lead-{chance.randrange(LEADS)}&event=approval.decided",
                f"team=team-{chance.randrange(TEAMS)}&since={period}&until={period}",
                f"{repository}&pull={chance.randrange(1, 50)}",
                f"{repository}&event=review.posted",
                f"outcome=refused&until={period}",
            ]
        )

    def search() -> str:
        return chance.choice([chance.choice(WORDS), f"case{chance.randrange(10**5, 10**6)}"])

    return {
        "Inbox, 40 waiting": ("lead-0", lambda: "/"),
        "Inbox, done": ("lead-0", lambda: "/?tab=done"),
        "Review, waiting": ("lead-0", lambda: f"/reviews/{chance.choice(waiting)}/"),
        "Review, finished": ("lead-0", lambda: f"/reviews/{chance.choice(finished)}/"),
        "Audit log, filtered": ("auditor", lambda: f"/audit/?{filters()}"),
        "Audit log, searched": ("auditor", lambda: f"/audit/?q={search()}"),
    }


def pages(scale: Scale, full: Company, tenth: Company) -> Iterator[Figure]:
    """Both portals run, and are asked in turn."""
    sites = [(each, _addresses(each, each.waiting_reviews([0] * scale.of(40)))) for each in (full, tenth)]
    for name in sites[0][1]:
        (person, at_full), (_, at_tenth) = (addresses[name] for _, addresses in sites)
        with Browser(full, person) as one, Browser(tenth, person) as other:
            pairs = [(one.seconds_for(at_full()), other.seconds_for(at_tenth())) for _ in range(5 + scale.of(100))]
        large, small = map(p95_ms, zip(*pairs[5:], strict=True))
        yield Figure(f"{name}, p95", large, "ms", 100)
        yield Figure("  against a tenth of the history", large / small, "×", 1.5)
    yield from _unchanged_polls(scale, full, sites[0][1]["Review, waiting"][1]())
    for name, person, address in (
        ("a lead's 12 weeks", "lead-0", "/insights/?by={}"),
        ("every team's 12 weeks", "auditor", "/insights/?by={}"),
        ("every team's whole year", "auditor", "/insights/?by={}&weeks=52"),
    ):
        with Browser(full, person) as browser:
            groupings = ("week", "repository", "source") * scale.of(3, least=1)
            slowest = max(browser.seconds_for(address.format(by)) for by in groupings)
        yield Figure(f"Insights, {name}, slowest of {len(groupings)}", 1000 * slowest, "ms", 1000)


def _unchanged_polls(scale: Scale, company: Company, review: str) -> Iterator[Figure]:
    """Each poll takes turns with its whole page. The median leaves out the inbox's full answer twice a minute."""
    polling = {"HX-Request": "true"}
    with Browser(company, "lead-0") as browser:
        version = wait_for(lambda: browser.get("/", headers=polling).headers["Inbox-Version"], "the log to settle")
        shown = browser.get(review).text
        (live,) = re.findall(r'hx-get="([^"]*/live/[^"]*)"', shown)
        (progress,) = re.findall(r'name="progress" value="([^"]*)"', shown)
        live = f"{html.unescape(live)}&{urlencode({'progress': html.unescape(progress)})}"
        for name, page, address in (("inbox", "/", "/"), ("review", review, live)):
            pairs = []
            for _ in range(scale.of(100)):
                poll = browser.get(address, headers=polling | {"Inbox-Version": version})
                version = poll.headers.get("Inbox-Version", version)
                pairs.append((poll.elapsed.total_seconds(), browser.seconds_for(page), poll.status_code))
            polls, whole, statuses = zip(*pairs, strict=True)
            assert statistics.median(statuses) == 204, f"The poll of the {name} was answered in full."
            yield Figure(f"An unchanged poll of the {name}, median", 1000 * statistics.median(polls), "ms")
            yield Figure("  against its whole page", statistics.median(polls) / statistics.median(whole), "×")


class Lead:
    def __init__(self, company: Company, number: int, waiting: list[str], finished: list[str]) -> None:
        self.browser = Browser(company, f"lead-{number}")
        self.chance = random.Random(number)
        self.waiting, self.finished = waiting, finished
        self.seconds: list[float] = []
        self.errors = 0

    def work(self, seconds: float, pause: float, decisions: int) -> None:
        """Clicks about, and spreads its decisions over the time."""
        began, self.seconds, self.errors = time.monotonic(), [], 0
        due = sorted(self.chance.uniform(0, 0.8 * seconds) for _ in range(decisions))
        self.think(pause)
        while (spent := time.monotonic() - began) < seconds or due:
            if due and due[0] < spent:
                due.pop(0)
                self.decide(self.waiting.pop(), pause)
            else:
                review = f"/reviews/{self.chance.choice(self.waiting or self.finished)}/"
                older = f"/reviews/{self.chance.choice(self.finished)}/"
                self.click("GET", self.chance.choice(["/", "/", "/?tab=done", review, older]))
            self.think(pause)

    def think(self, pause: float) -> None:
        time.sleep(pause * self.chance.uniform(0.5, 1.5))

    def decide(self, review: str, pause: float) -> None:
        page = self.click("GET", f"/reviews/{review}/")
        action = re.search(r'action="(/approvals/[\w-]+/)"', page)
        if not action:
            self.errors += 1
            return
        form = dict.fromkeys(re.findall(r'name="(choice-[\w-]+)"', page), "approve")
        form |= dict(re.findall(r'name="(digest|csrfmiddlewaretoken)" value="(\w+)"', page))
        self.think(pause)
        self.click("POST", action[1], form)
        self.click("GET", f"/reviews/{review}/")

    def click(self, method: str, address: str, form: dict[str, str] | None = None) -> str:
        began = time.perf_counter()
        try:
            response = self.browser.request(method, address, data=form)
        except httpx.TransportError:
            self.errors += 1
            return ""
        finally:
            self.seconds.append(time.perf_counter() - began)
        self.errors += response.status_code != (302 if form else 200)
        return response.text


def crowd(scale: Scale, full: Company) -> Iterator[Figure]:
    count, decisions = scale.of(LEADS), scale.of(DECISIONS_EACH, least=1)
    owners = list(range(count)) * (decisions + 1)
    reviews, waiting = full.waiting_reviews(owners), defaultdict(list)
    for owner, review in zip(owners, reviews, strict=True):
        waiting[owner].append(review)
    finished = [full.portal.value(FINISHED, f"team-{team}") for team in range(min(count, TEAMS))]
    leads = [Lead(full, number, waiting[number], finished[number % TEAMS]) for number in range(count)]

    def run(seconds: int, pause: float, decisions: int) -> tuple[list[float], int, float]:
        began = time.monotonic()
        together(lambda lead: lead.work(seconds, pause, decisions), leads, clients=count)
        times = [each for lead in leads for each in lead.seconds]
        return times, sum(lead.errors for lead in leads), len(times) / (time.monotonic() - began)

    for name, seconds, pause, each, target in (
        ("a click every 1 to 3 s", scale.of(120), 2, decisions, 200),
        ("no pause at all", scale.of(10), 0, 1, 300),
    ):
        times, errors, rate = run(seconds, pause, each)
        yield Figure(f"{count} leads for {seconds} s, {name}, p95", p95_ms(times), "ms", target)
        yield Figure(f"  errors in {len(times):,} requests", errors, at_most=0)
        yield Figure("  requests a second", rate)
    full.portal.wait_for(reviews, "posted")
    for lead in leads:
        lead.browser.close()
