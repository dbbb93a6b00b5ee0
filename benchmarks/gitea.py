"""Small reviews on a real Gitea: what one asks of it, and how long one takes beside PR-Agent's."""

import statistics
import time
from collections.abc import Iterator

from benchmarks import rival
from benchmarks.figures import Figure
from benchmarks.rig import BASE, Rig, comment_and_finish, rig, small_change
from benchmarks.scale import Scale
from tests.support.flaky_proxy import FlakyProxy
from tests.support.gitea import SCOPES, GiteaRepo, GiteaServer, wait_until

WARM_UPS = 2
SETTLE_SECONDS = 0.3  # Gitea goes on working after it has answered a post.


def requests() -> Iterator[Figure]:
    with GiteaServer() as server, FlakyProxy(server.url) as proxy, rig() as portal:
        hosted = server.create_repo(BASE)
        (number,) = _open_pulls(hosted, 1)
        _connect(portal, hosted, proxy.route(hosted.url))
        lead, before = portal.lead, len(proxy.requests)
        portal.finish(lead.request_review(hosted.name, number=number))
        portal.wait_until_idle()
        assert len(hosted.call("GET", f"/pulls/{number}/reviews")) == 1, "The review did not reach Gitea."
        made = proxy.requests[before:]
    by_git = sum(".git/" in request.path for request in made)
    yield Figure("Host requests to the API for one small review, posting included", len(made) - by_git, at_most=10)
    yield Figure("  and by git, for the mirror's one fetch", by_git)


def against_pr_agent(scale: Scale) -> Iterator[Figure]:
    count = scale.of(20)
    drafts, posts, theirs = [], [], []
    with (
        GiteaServer() as server,
        rival.pr_agent(server.url, server.issue_token(scopes=[*SCOPES, "write:issue"])) as their_review,
        rig() as portal,
    ):
        portal.model.script = comment_and_finish
        hosted = server.create_repo(BASE)
        numbers = _open_pulls(hosted, WARM_UPS + count)
        _connect(portal, hosted, hosted.url)
        lead = portal.lead

        def by_us(number: int) -> None:
            began = time.perf_counter()
            review = lead.request_review(hosted.name, number=number)
            portal.wait_for([review], "waiting")
            drafted = time.perf_counter()
            portal.approve(review)
            posts.append(time.perf_counter() - drafted)
            drafts.append(drafted - began)
            portal.wait_until_idle()
            assert hosted.call("GET", f"/pulls/{number}/reviews"), "The review did not reach Gitea."

        def by_them(number: int) -> None:
            theirs.append(their_review(f"{hosted.url}/pulls/{number}"))
            said = [each["body"] for each in hosted.call("GET", f"/issues/{number}/comments")]
            assert any(rival.FINDING in body for body in said), f"PR-Agent's review did not reach Gitea: {said}"

        for number in numbers:
            for review in (by_us, by_them) if number % 2 else (by_them, by_us):
                time.sleep(SETTLE_SECONDS)
                review(number)

    def median_ms(seconds: list[float]) -> float:
        return 1000 * statistics.median(seconds[WARM_UPS:])

    ours = median_ms([draft + post for draft, post in zip(drafts, posts, strict=True)])
    yield Figure(f"PR-Agent {rival.VERSION}'s review, median of {count}", median_ms(theirs), "ms")
    yield Figure(f"A small review, from request to post, median of {count}", ours, "ms")
    yield Figure("  of which until it waits for a lead", median_ms(drafts), "ms")
    yield Figure("  and from then until it is posted", median_ms(posts), "ms")
    yield Figure("  against PR-Agent", ours / median_ms(theirs), "×", 1)


def _open_pulls(hosted: GiteaRepo, count: int) -> list[int]:
    """Returns once Gitea has taken them all in, which it does in the background."""
    refs = [hosted.open_pull(small_change()) for _ in range(count)]
    wait_until(lambda: all(hosted.call("GET", f"/pulls/{ref.number}")["mergeable"] for ref in refs))
    head = hosted.head(refs[-1])
    wait_until(lambda: any(head in entry["content"] for entry in hosted.call("GET", "/activities/feeds")))
    return [ref.number for ref in refs]


def _connect(portal: Rig, hosted: GiteaRepo, url: str) -> None:
    options = ("--host", "gitea", "--mode", "on-request", "--team", "web")
    portal.stack.run("repo", "add", url, *options, env={"HOST_TOKEN": hosted.token})
    # Polls go by the clock, whether or not there is a review.
    portal.database.execute("DELETE FROM jobs_job WHERE kind = 'poll'")
