"""The measures by name. Those that need the long history share one."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack
from functools import cache

from benchmarks import (
    auditing,
    connections,
    cost,
    gates,
    gitea,
    neighbours,
    pages,
    pipeline,
    polling,
    reading,
    releases,
    searching,
    sizes,
)
from benchmarks.context.measuring import context
from benchmarks.figures import Figure
from benchmarks.history import Company, company
from benchmarks.scale import Scale

TITLES = {
    "small": "Small reviews on local git, from request through decision to post",
    "cost": "What the model is sent",
    "gitea": "One small review on a real Gitea",
    "rival": "Small reviews on a real Gitea, in turn with PR-Agent's",
    "reading": "Reading a large change in Chromium, beside a small one and Gitea's own page",
    "decision": "From sending a decision to the recorded post",
    "burst": "Many reviews at once, with a slow model",
    "large": "Large changes, from request to waiting",
    "diff": "A 45 MB diff, from request through its page to the post",
    "sarif": "A 19 MB SARIF report, for a review that waits",
    "search": "Mirroring and searching a real tree",
    "context": "What the first message shows of real changes, judged by each language's own tools",
    "hung": "One team's work, beside repositories whose hosts hang",
    "busy": "One team's work, beside another team's long queue",
    "starved": "The same, while other programs want every core",
    "gates": "A request for changes, beside thousands of gates that are due",
    "polling": "Quiet repositories on the fake GitHub, with one token",
    "connection": "An organisation on the fake GitHub, through one connection",
    "release": "A long range of commits on local git",
    "pages": "Pages, with a long history",
    "export": "Exporting the long history's log, and verifying the export",
    "crowd": "Leads browsing and deciding, with a long history",
    "live": "Verifying the long history in its database",
}


def measure(names: Sequence[str], scale: Scale) -> Generator[tuple[str, Figure], None, None]:
    approvals = scale.of(100_000, least=1000)
    with ExitStack() as running:

        @cache
        def full() -> Company:
            return running.enter_context(company(approvals))

        def beside_a_tenth() -> Iterator[Figure]:
            with company(approvals // 10) as tenth:
                yield from pages.pages(scale, full(), tenth)

        measures: dict[str, Callable[[], Iterator[Figure]]] = {
            "small": lambda: pipeline.small(scale),
            "cost": cost.cost,
            "gitea": gitea.requests,
            "rival": lambda: gitea.against_pr_agent(scale),
            "reading": lambda: reading.reading(scale),
            "decision": lambda: pipeline.decision(scale),
            "burst": lambda: pipeline.burst(scale),
            "large": lambda: pipeline.large(scale),
            "diff": lambda: sizes.huge_diff(scale),
            "sarif": lambda: sizes.huge_report(scale),
            "search": lambda: searching.searching(scale),
            "context": lambda: context(scale),
            "hung": lambda: neighbours.hung(scale),
            "busy": lambda: neighbours.busy(scale),
            "starved": lambda: neighbours.starved(scale),
            "gates": lambda: gates.all_due(scale),
            "polling": lambda: polling.quiet(scale),
            "connection": lambda: connections.organisation(scale),
            "release": lambda: releases.ranges(scale),
            "pages": beside_a_tenth,
            "crowd": lambda: pages.crowd(scale, full()),
            "export": lambda: auditing.exported(full()),
            "live": lambda: auditing.live(full()),
        }
        for name in names:
            for figure in measures[name]():
                yield name, figure
