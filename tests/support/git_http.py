"""Gives a fake host git's own HTTP protocol, answered by the real `git upload-pack`."""

import os
import subprocess
from base64 import b64decode

from tests.support.wire import Response

GIT_PATH = r"\.git/"


def answer_git(request, repo):
    login = b64decode(request.headers.get("authorization", "").removeprefix("Basic ")).decode()
    if login.partition(":")[2] not in repo.forge.tokens:
        return Response(401, headers={"WWW-Authenticate": "Basic"})
    advertising, protocol = request.method == "GET", request.headers.get("git-protocol", "")
    options = ["--stateless-rpc", *(["--advertise-refs"] if advertising else [])]
    environment = {"PATH": os.environ["PATH"], "GIT_PROTOCOL": protocol}
    command = ["git", "upload-pack", *options, repo.git.url]
    done = subprocess.run(command, input=request.body, env=environment, capture_output=True)
    opening = b"001e# service=git-upload-pack\n0000" if advertising and protocol != "version=2" else b""
    kind = "advertisement" if advertising else "result"
    return Response(200, opening + done.stdout, {"Content-Type": f"application/x-git-upload-pack-{kind}"})


def serve_git(proxy, repo):
    """From now on the proxy answers git's requests for `repo` itself, and its fake host does not see them."""
    proxy.intercept(lambda request: answer_git(request, repo), path=GIT_PATH, times=float("inf"))
