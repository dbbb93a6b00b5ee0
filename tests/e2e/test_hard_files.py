"""Files and settings that are made to stall or crash a parser, on a real Gitea and with whole processes."""

import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from benchmarks.usage import peak_mb
from tests.agent.test_hard_files import KOTLIN, LONG_SUM, NESTED_STRINGS, UNDEFINED
from tests.support.gitea import shared_gitea
from tests.support.model_server import ModelServer, turns
from tests.support.stack import PASSWORD, Stack

PROCESSES = ("web", "drafts", "posts", "chores", "scheduler")
SETTINGS = ".countersign.toml"
DASHES = "-" * 250
# Each repository's files on its default branch, and its pull request's.
REPOSITORIES = {
    "code": (
        {"Deep.kt": KOTLIN, SETTINGS: 'skip = ["*-*-*-*-*-*.log"]\n'},
        {"Deep.kt": KOTLIN + NESTED_STRINGS, "sum.py": LONG_SUM, DASHES: "words\n", "a.py": UNDEFINED},
    ),
    "dotted": ({SETTINGS: "a" + ".a" * 16_000 + " = 1\n"}, {"a.py": UNDEFINED}),
    "nested": (
        {SETTINGS: "[mute" + ".a" * 2000 + "]\n", "CODEOWNERS": "(((a{99}){99}){99}){9} @author\n" * 32},
        {"a.py": UNDEFINED},
    ),
    "usual": ({"README.md": "Hello.\n"}, {"a.py": UNDEFINED}),
}


def with_descendants(pid):
    yield pid
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in listing.read_text().split():
            yield from with_descendants(int(child))


@contextmanager
def peaks_of(pids):
    """By name, the most megabytes that the process or any one of its descendants has held."""
    peaks, done = dict.fromkeys(pids, 0), threading.Event()

    def watch():
        while not done.wait(0.05):
            for name, pid in pids.items():
                with suppress(OSError):  # One ended in mid-look.
                    for each in with_descendants(pid):
                        peaks[name] = max(peaks[name], peak_mb(each))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()


@contextmanager
def signed_in(stack):
    with httpx.Client(base_url=stack.url, trust_env=False, timeout=60) as browser:
        form = browser.get("/", follow_redirects=True)
        fields = {"login": "lead", "password": PASSWORD, "csrfmiddlewaretoken": browser.cookies["csrftoken"]}
        browser.post(form.url, data=fields)
        yield lambda path: browser.get(path).raise_for_status().text


@pytest.mark.slow
def test_no_file_stops_a_process_or_fills_the_memory_and_other_reviews_go_on(tmp_path):
    repos = {name: shared_gitea().create_repo(base) for name, (base, _) in REPOSITORIES.items()}
    numbers = {name: repo.open_pull(REPOSITORIES[name][1]).number for name, repo in repos.items()}
    with ModelServer(turns()) as model, Stack(tmp_path, env=model.environment("openai")) as stack:
        lead = stack.add_user("lead", "--team", "shop", "--role", "approver")
        pids = {name: stack.pid(name) for name in PROCESSES}
        web_workers = set(with_descendants(pids["web"]))
        for name, repo in repos.items():
            options = ("--name", name, "--team", "shop", "--host", "gitea")
            stack.run("repo", "add", repo.url, *options, env={"HOST_TOKEN": repo.token})

        with peaks_of(pids) as peaks, signed_in(stack) as page:
            asked = {name: lead.request_review(name, number=number) for name, number in numbers.items()}
            reviews = {name: lead.wait_for_review(review, "waiting") for name, review in asked.items()}
            for review in reviews.values():
                (proposal,) = lead.read(f"approvals/{review['approval']}/")["proposals"]
                assert "Undefined name `missing`" in str(proposal)
                assert "a.py" in page(review["url"])
            pages = {
                name: page(f"/repositories/{pk}/") for pk, name in stack.sql("SELECT id, name FROM pulls_repository")
            }
            lead.decide(reviews["usual"]["approval"])
            lead.wait_for_review(asked["usual"], "posted")

        checked = {file["path"]: file["checked_by"][:2] for file in reviews["code"]["coverage"]}
        assert checked == {
            **{path: ["model", "secrets"] for path in ("Deep.kt", "sum.py", DASHES)},
            "a.py": ["model", "ruff"],
        }
        assert [review["unchecked_files"] for review in reviews.values()] == [1, 0, 0, 0]
        assert all("Line 1: This is nested more than" in pages[name] for name in ("dotted", "nested"))
        assert "repeats something more than" in pages["nested"]

        assert {name: stack.pid(name) for name in PROCESSES} == pids
        assert web_workers <= set(with_descendants(pids["web"]))
        assert all(20 < peak < 500 for peak in peaks.values()), peaks
