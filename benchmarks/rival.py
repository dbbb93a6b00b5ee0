"""A warm PR-Agent with its default settings, in a Python of its own, and a model for it that answers at once."""

import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.rig import SMALL_PATH
from portal.embedded.programs import install
from tests.support.uv import uv
from tests.support.wire import Request, Response, WireServer

VERSION = "0.49.0"
MODEL = "gpt-4o"  # litellm ships its price and its encoding, so neither is downloaded.
FINDING = "A price of None raises here."
_ANSWER = f"""
review:
  estimated_effort_to_review_[1-5]: 1
  relevant_tests: "No"
  key_issues_to_review:
    - relevant_file: {SMALL_PATH}
      issue_header: Possible bug
      issue_content: {FINDING}
      start_line: 121
      end_line: 122
  security_concerns: "No"
"""
_OFFLINE = {
    **dict.fromkeys(
        (
            "LITELLM_LOCAL_MODEL_COST_MAP",
            "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS",
            "LITELLM_LOCAL_AUTOROUTER_PRESETS",
            "LITELLM_LOCAL_BLOG_POSTS",
            "LITELLM_LOCAL_POLICY_TEMPLATES",
            "AWS_EC2_METADATA_DISABLED",
        ),
        "True",
    ),
    "HF_HUB_OFFLINE": "1",
    "OTEL__IS_ENABLED": "false",
}
# For each address on its input, it makes a review and prints the seconds that took. It can reach only this machine.
_PROGRAM = """
import asyncio, socket, sys, time

look_up, answers, sys.stdout = socket.getaddrinfo, sys.stdout, sys.stderr
elsewhere = []


def only_loopback(host, *more, **options):
    if host not in ("127.0.0.1", b"127.0.0.1"):
        elsewhere.append(host)
        raise socket.gaierror(f"{host} is not this machine.")
    return look_up(host, *more, **options)


socket.getaddrinfo = only_loopback

from pr_agent.agent.pr_agent import PRAgent
from pr_agent.log import setup_logger

setup_logger("WARNING")
with asyncio.Runner() as runner:
    for url in sys.stdin:
        began = time.perf_counter()
        is_done = runner.run(PRAgent().handle_request(url.strip(), ["review"]))
        assert is_done is True and not elsewhere, (is_done, elsewhere)
        print(time.perf_counter() - began, file=answers, flush=True)
"""


class _Model(WireServer):
    def respond(self, request: Request) -> Response:
        choice = {"index": 0, "message": {"role": "assistant", "content": _ANSWER}, "finish_reason": "stop"}
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        answer = {"id": "loopback", "object": "chat.completion", "created": 0, "model": MODEL}
        return Response(200, {**answer, "choices": [choice], "usage": usage})


def _python() -> Path:
    prefix = install(f"pr-agent-{VERSION}", ["python=3.12"])
    python, installed = prefix / "bin" / "python", prefix / ".has-pr-agent"
    if not installed.exists():
        uv("pip", "install", "--python", python, f"pr-agent[gitea]=={VERSION}", cwd=prefix)
        installed.touch()
    return python


@contextmanager
def pr_agent(gitea_url: str, token: str) -> Iterator[Callable[[str], float]]:
    """Gives a function that has the pull request at an address reviewed, and returns the seconds that took."""
    python = _python()
    encodings = python.parents[1] / "lib/python3.12/site-packages/litellm/litellm_core_utils/tokenizers"
    with _Model() as model, tempfile.TemporaryDirectory() as home, Path(home, "log").open("w") as log:
        settings = {
            "CONFIG__GIT_PROVIDER": "gitea",
            "CONFIG__MODEL": MODEL,
            "CONFIG__FALLBACK_MODELS": "[]",
            "GITEA__URL": gitea_url,
            "GITEA__PERSONAL_ACCESS_TOKEN": f'"{token}"',  # Quoted, or one of only digits would be read as a number.
            "OPENAI__API_BASE": f"{model.url}/v1",
            "OPENAI__KEY": "loopback-key",
            "TIKTOKEN_CACHE_DIR": str(encodings),
        }
        with subprocess.Popen(
            [python, "-I", "-c", _PROGRAM],
            env={"PATH": os.environ["PATH"], "HOME": home, **_OFFLINE, **settings},
            cwd=home,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        ) as process:

            def review(url: str) -> float:
                calls = len(model.requests)
                print(url, file=process.stdin, flush=True)
                seconds = process.stdout.readline()
                assert seconds and len(model.requests) == calls + 1, Path(log.name).read_text()[-5000:]
                return float(seconds)

            try:
                yield review
            finally:
                process.kill()
