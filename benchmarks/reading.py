"""Reading a change in Chromium: a large one beside a small one, and beside Gitea's own page for it."""

import statistics
import time
from collections import defaultdict
from collections.abc import Iterator

from playwright.sync_api import Page

from benchmarks.figures import Figure
from benchmarks.rig import Rig, rig
from benchmarks.scale import Scale
from tests.support.browser import DESKTOP, sign_in, started
from tests.support.gitea import SCOPES, GiteaRepo, GiteaServer
from tests.support.model_server import Conversation, Reply, calls, comment, finish
from tests.support.stack import PASSWORD

ROUNDS = 9  # The first warms both up, and is left out.
FUNCTIONS = 25  # Each has one line removed and one added, so a file has 50 changed lines.
DRAFTED = ("module_000.py", "module_001.py", "module_002.py")
# Each resolves with the page's clock at the first frame after its condition holds.
_PAINTED = """async () => {
  const frame = () => new Promise(requestAnimationFrame);
  while (!(%s)) await frame();
  await frame();
  await new Promise((resolve) => setTimeout(resolve));
  return performance.now();
}"""
OURS_IS_OPEN = _PAINTED % "document.querySelector('.draft.current') && document.querySelector('.file.here .code')"
GITEAS_IS_OPEN = _PAINTED % "document.querySelector('.diff-file-box .lines-code')"


def _source(file: int, rate: str) -> str:
    body = "def total_{0}_{1}(items):\n    return sum(item.price for item in items) * {2}\n"
    return "".join(body.format(file, number, f"{rate} + {number}") for number in range(FUNCTIONS))


def _files(count: int, rate: str) -> dict[str, str]:
    return {f"src/part_{number // 20}/module_{number:03}.py": _source(number, rate) for number in range(count)}


def _three_drafts(talk: Conversation) -> Reply:
    paths = [path for path in talk.added_lines if path.endswith(DRAFTED)]
    return calls(*(comment(f"This overflows in {path}.", path=path, line=2) for path in paths), finish())


def _waiting(portal: Rig, hosted: GiteaRepo, count: int) -> tuple[int, str]:
    number = hosted.open_pull(_files(count, f"{count}.5")).number
    review = portal.lead.request_review(hosted.name, number=number)
    portal.wait_for([review], "waiting")
    return number, review


def _open(page: Page, url: str, is_open: str) -> float:
    page.goto("about:blank")
    page.goto(url, wait_until="commit")
    return float(page.evaluate(is_open))


def _key(page: Page, key: str, condition: str) -> float:
    began = time.perf_counter()
    page.keyboard.press(key)
    page.evaluate(_PAINTED % condition)
    return 1000 * (time.perf_counter() - began)


def _work_through(page: Page) -> float:
    """Decides three drafts, and marks their three files. Each key waits for the one before to show."""
    decided = "document.querySelectorAll('[name^=choice-]:checked').length == {}"
    marked = "document.querySelectorAll('.mark:checked').length == {} && document.querySelector('.file.here .code')"
    return sum(_key(page, key, done.format(n)) for key, done in (("a", decided), ("z", marked)) for n in (1, 2, 3))


def _page_through(page: Page, files: int) -> list[float]:
    shown = "document.querySelectorAll('.mark:checked').length == {} && document.querySelector('.file.here .code')"
    return [_key(page, "z", shown.format(number)) for number in range(1, files + 1)]


def reading(scale: Scale) -> Iterator[Figure]:
    count, times = scale.of(300, least=6), defaultdict(list)
    with GiteaServer() as server, rig() as portal, started() as chromium:
        portal.model.script = _three_drafts
        hosted = server.create_repo(_files(count, "1"))
        token = server.issue_token(scopes=[*SCOPES, "read:issue"])
        options = ("--host", "gitea", "--mode", "on-request", "--team", "web")
        portal.stack.run("repo", "add", hosted.url, *options, env={"HOST_TOKEN": token})
        (_, small), (number, large) = (_waiting(portal, hosted, each) for each in (3, count))
        portal.wait_until_idle()

        page = chromium.new_context(viewport=DESKTOP).new_page()  # type: ignore[arg-type]
        page.goto(portal.stack.url)
        sign_in(page, "lead", PASSWORD)
        with server.signed_in("lead") as client:
            page.context.add_cookies([{"name": k, "value": v, "url": server.url} for k, v in client.cookies.items()])

        def afresh(review: str) -> float:
            page.goto(portal.stack.url)
            page.evaluate("localStorage.clear()")
            portal.lead.put(f"reviews/{review}/read/", json={"paths": []}).raise_for_status()
            return _open(page, f"{portal.stack.url}/reviews/{review}/", OURS_IS_OPEN)

        for _ in range(max(scale.of(ROUNDS), 2)):
            for name, review in (("small", small), ("large", large)):
                times[f"{name} open"].append(afresh(review))
                times[name].append(times[f"{name} open"][-1] + _work_through(page))
            times["gitea"].append(_open(page, f"{hosted.url}/pulls/{number}/files", GITEAS_IS_OPEN))
        afresh(small)
        in_small = _page_through(page, 3)
        afresh(large)
        in_large = _page_through(page, count)

    median = {name: statistics.median(each[1:]) for name, each in times.items()}
    yield Figure("3 files: until the page can be read and keyed", median["small open"], "ms")
    yield Figure(f"{count} files and {2 * FUNCTIONS * count:,} changed lines: the same", median["large open"], "ms")
    yield Figure("  against 3 files", median["large open"] / median["small open"], "×", 2)
    yield Figure(
        "  with three drafts decided and three files marked, against 3", median["large"] / median["small"], "×", 2
    )
    yield Figure("Gitea's page for it, until its first lines show", median["gitea"], "ms")
    yield Figure("  ours against Gitea's", median["large open"] / median["gitea"], "×", 1)
    yield Figure("From marking a file until the next shows, mean of all, unpaused", statistics.mean(in_large), "ms")
    yield Figure("  against 3 files", statistics.mean(in_large) / statistics.mean(in_small), "×", 2)
