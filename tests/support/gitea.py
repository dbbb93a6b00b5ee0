"""A real Gitea on loopback, driven as forges.py describes. `shared_gitea()` starts one for the whole test run."""

import atexit
import getpass
import os
import pwd
import secrets
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import httpx

from portal.embedded.programs import install
from reviews.hosts.protocol import CommitStatus, PullRef
from tests.support.forges import HostedRepo, Public, fresh_name, visible
from tests.support.git_repo import GitRepo
from tests.support.ports import free_port

SCOPES = ("write:repository", "read:user")
_STATES = {"passed": "success", "failed": "failure", "pending": "pending"}
_VERDICTS = {"APPROVED": "approve", "REQUEST_CHANGES": "request_changes"}
_SETTINGS = """
RUN_MODE = prod
RUN_USER = {user}
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[service]
DISABLE_REGISTRATION = true
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[mirror]
ENABLED = false
[openid]
ENABLE_OPENID_SIGNIN = false
[webhook]
ALLOWED_HOST_LIST = loopback
[log]
LEVEL = Warn
"""


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Gitea did not get there in {seconds} s."
        time.sleep(0.1)
    return result


@cache
def shared_gitea():
    server = GiteaServer()
    atexit.register(server.close)
    return server


class GiteaServer:
    """Its people are `admin`, `author`, `stranger`, who may only read, and `bot`, the product's account."""

    def __init__(self):
        program = install("gitea", ["gitea=1.25.5"]) / "bin" / "gitea"
        self.folder = Path(tempfile.mkdtemp(prefix="gitea-"))
        self._password = secrets.token_urlsafe(16)
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self._http = httpx.Client(base_url=f"{self.url}/api/v1", timeout=120, trust_env=False, verify=False)
        self._process = self._start(program, port)
        try:
            wait_until(self._is_up)
            self._tokens = {"admin": self.issue_token("admin", ["all"])}
            for name in ("author", "bot", "stranger"):
                person = {"username": name, "email": f"{name}@example.invalid", "password": self._password}
                self.call("POST", "/admin/users", {**person, "must_change_password": False})
                self._tokens[name] = self.issue_token(name, ["all"])
            self.call("POST", "/orgs", {"username": "acme"})
        except BaseException:
            self.close()
            raise

    def _start(self, program, port):
        user = "nobody" if os.geteuid() == 0 else getpass.getuser()  # Gitea refuses root.
        settings = self.folder / "app.ini"
        settings.write_text(_SETTINGS.format(user=user, folder=self.folder, port=port))
        options = {"env": {"PATH": os.environ["PATH"], "HOME": str(self.folder), "USER": user}, "cwd": self.folder}
        if os.geteuid() == 0:
            options |= {"user": user, "group": pwd.getpwnam(user).pw_gid, "extra_groups": []}
            for path in (self.folder, settings):
                shutil.chown(path, user)
        gitea = [program, "--work-path", self.folder, "--config", settings]
        admin = ["--username", "admin", "--password", self._password, "--email", "admin@example.invalid"]
        for step in (["migrate"], ["admin", "user", "create", "--admin", *admin, "--must-change-password=false"]):
            done = subprocess.run([*gitea, *step], capture_output=True, text=True, **options)
            assert done.returncode == 0, done.stdout + done.stderr
        with (self.folder / "gitea.log").open("wb") as log:
            return subprocess.Popen([*gitea, "web"], stdin=subprocess.DEVNULL, stdout=log, stderr=log, **options)

    def _is_up(self):
        assert self._process.poll() is None, (self.folder / "gitea.log").read_text()
        try:
            return self._http.get(f"{self.url}/api/healthz").is_success
        except httpx.TransportError:
            return False

    def request(self, method, path, body=None, *, who="admin"):
        return self._http.request(method, path, json=body, headers={"Authorization": f"token {self._tokens[who]}"})

    def call(self, method, path, body=None, *, who="admin"):
        reply = self.request(method, path, body, who=who)
        assert reply.is_success, f"{method} {path}: {reply.status_code} {reply.text}"
        return reply.json() if reply.content else None

    def issue_token(self, user="bot", scopes=SCOPES, name=None):
        body = {"name": name or secrets.token_hex(8), "scopes": list(scopes)}
        reply = self._http.post(f"/users/{user}/tokens", json=body, auth=(user, self._password))
        return reply.raise_for_status().json()["sha1"]

    def revoke_token(self, name):
        self._http.delete(f"/users/bot/tokens/{name}", auth=("bot", self._password)).raise_for_status()

    @contextmanager
    def signed_in(self, user):
        """A client for the pages, which alone can reply to a comment or resolve it."""
        with httpx.Client(base_url=self.url, timeout=120, trust_env=False, verify=False) as client:
            client.get("/user/login")
            client.post(
                "/user/login",
                data={"user_name": user, "password": self._password, "_csrf": client.cookies.get("_csrf")},
            )
            client.get("/user/settings").raise_for_status()
            client.headers["X-Csrf-Token"] = client.cookies.get("_csrf", "")
            yield client

    def push_url(self, name):
        return self.url.replace("://", f"://author:{self._tokens['author']}@") + f"/{name}.git"

    def create_organisation(self):
        return self.call("POST", "/orgs", {"username": f"org-{secrets.token_hex(4)}"})["username"]

    def create_repo(self, files=None, *, name=None):
        return GiteaRepo(self, name or fresh_name(), files or {"README.md": "# App\n"})

    def close(self):
        self._http.close()
        self._process.terminate()
        try:
            self._process.wait(10)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()


class GiteaRepo(HostedRepo):
    """Commits are made in `clone` and pushed with git, as an author would."""

    kind = "gitea"

    def __init__(self, server, name, files):
        self.server = server
        owner, _, name = (name if "/" in name else f"acme/{name}").partition("/")
        self.name = self._current_name = f"{owner}/{name}"
        self.url, self.api_url = f"{server.url}/{self.name}", f"{server.url}/api/v1"
        self._token_name = secrets.token_hex(8)
        self.token = server.issue_token(name=self._token_name)
        self._branches = {}  # Number -> the repository that it comes from, and its branch there.
        server.call("POST", f"/orgs/{owner}/repos", {"name": name, "private": True, "default_branch": "main"})
        for person, permission in (("author", "write"), ("bot", "read"), ("stranger", "read")):
            self.call("PUT", f"/collaborators/{person}", {"permission": permission})
        self.clone = GitRepo(server.folder / "clones" / self._token_name, files, bare=True)
        self.send("main")
        wait_until(lambda: not self.call("GET", "")["empty"])

    def call(self, method, path, body=None, *, who="admin"):
        return self.server.call(method, f"/repos/{self._current_name}{path}", body, who=who)

    def send(self, branch, to=None):
        self.clone.git("push", "--quiet", "--force", self.server.push_url(to or self._current_name), branch)

    def open_pull(self, files, *, title="Change things", draft=False, labels=(), fork=False, by="author"):
        local = self.clone.open_pull(files)
        source = self.call("POST", "/forks", {"name": fresh_name()}, who="author")["full_name"] if fork else None
        self.send(local.head_ref, source)
        fields = {
            "base": "main",
            "head": f"author:{local.head_ref}" if fork else local.head_ref,
            "title": f"WIP: {title}" if draft else title,
            "labels": [self._label(label) for label in labels],
        }
        number = self.call("POST", "/pulls", fields, who=by)["number"]
        self._branches[number] = source, local
        return PullRef(number, "main", local.head_ref)

    def _label(self, name):
        known = {label["name"]: label["id"] for label in self.call("GET", "/labels")}
        return known.get(name) or self.call("POST", "/labels", {"name": name, "color": "#00aabb"})["id"]

    def push(self, ref, files):
        source, local = self._branches[ref.number]
        head = self.clone.push(local, files)
        self.send(local.head_ref, source)
        return head

    def commit_to_main(self, files):
        tip = self.clone.commit("main", files)
        self.send("main")
        wait_until(lambda: self.call("GET", "/branches/main")["commit"]["id"] == tip)
        return tip

    def head(self, ref):
        return self.clone.git("rev-parse", self._branches[ref.number][1].head_ref)

    def close(self, ref):
        self.call("PATCH", f"/pulls/{ref.number}", {"state": "closed"})

    def merge(self, ref):
        wait_until(lambda: not self.try_merge(ref, who="admin"))
        return self.call("GET", f"/pulls/{ref.number}")["merge_commit_sha"]

    def try_merge(self, ref, who="author"):
        """Merges, and returns nothing, or returns why Gitea refused."""
        path = f"/repos/{self._current_name}/pulls/{ref.number}/merge"

        def answer():
            reply = self.server.request("POST", path, {"Do": "merge"}, who=who)
            return None if "try again later" in reply.text else reply  # Gitea is still checking for conflicts.

        reply = wait_until(answer)
        return "" if reply.is_success else reply.text

    def protect(self, *, status="countersign", **rules):
        """Protects `main`, requiring `status`. `rules` are Gitea's, such as block_on_rejected_reviews."""
        required = {"enable_status_check": True, "status_check_contexts": [status]} if status else {}
        self.call("POST", "/branch_protections", {"rule_name": "main", **required, **rules})

    def allow_statuses(self, allowed=True, *, permission="write"):
        self.call("PUT", "/collaborators/bot", {"permission": permission if allowed else "read"})

    def change_base(self, ref, files=None, branch="release"):
        self.clone.commit(branch, files or {}, parent="main")
        self.send(branch)
        path = f"/repos/{self._current_name}/pulls/{ref.number}"
        wait_until(lambda: self.server.request("PATCH", path, {"base": branch}, who="author").is_success)

    def statuses(self, sha):
        listed = self.call("GET", f"/commits/{sha}/status?limit=50")["statuses"] or []
        return {
            each["context"]: CommitStatus(each["status"], each["description"], each["target_url"]) for each in listed
        }

    def verdict(self, ref):
        reviews = self.call("GET", f"/pulls/{ref.number}/reviews", who="author")
        counted = [
            each for each in reviews if each["user"]["login"] == "bot" and each["official"] and not each["dismissed"]
        ]
        return _VERDICTS.get(counted[-1]["state"]) if counted else None

    def mark_ready(self, ref):
        title = self.call("GET", f"/pulls/{ref.number}")["title"]
        self.call("PATCH", f"/pulls/{ref.number}", {"title": title.removeprefix("WIP: ")}, who="author")

    def set_status(self, ref, name, state):
        self.call("POST", f"/statuses/{self.head(ref)}", {"context": name, "state": _STATES[state]})

    def review_as(self, who, ref, body, event="COMMENT", comments=()):
        fields = {"event": event, "body": body, "comments": list(comments)}
        self.call("POST", f"/pulls/{ref.number}/reviews", fields, who=who)

    def _comment_with(self, ref, words, *, ours=True):
        for review in self.call("GET", f"/pulls/{ref.number}/reviews"):
            for comment in self.call("GET", f"/pulls/{ref.number}/reviews/{review['id']}/comments"):
                if (comment["user"]["login"] == "bot") == ours and words in comment["body"]:
                    return comment
        raise AssertionError(f"There is no such comment with {words!r}.")

    def reply_as(self, who, ref, to, body):
        comment = self._comment_with(ref, to)
        form = {
            "origin": "timeline",
            "content": body,
            "path": comment["path"],
            "side": "proposed" if comment["position"] else "previous",
            "line": comment["position"] or comment["original_position"],
            "single_review": "true",
            "reply": comment["pull_request_review_id"],
            "latest_commit_id": comment["commit_id"],
        }
        with self.server.signed_in(who) as client:
            client.post(
                f"/{self._current_name}/pulls/{ref.number}/files/reviews/comments", data=form
            ).raise_for_status()

    def edit_reply(self, ref, words, body):
        """Only once for each reply, since the page must say which version it edits."""
        self._change_reply(ref, words, "", {"content": body, "content_version": 0})

    def delete_reply(self, ref, words):
        self._change_reply(ref, words, "/delete", {})

    def _change_reply(self, ref, words, route, form):
        reply = self._comment_with(ref, words, ours=False)
        with self.server.signed_in(reply["user"]["login"]) as client:
            client.post(f"/{self._current_name}/comments/{reply['id']}{route}", data=form).raise_for_status()

    def resolve_as_author(self, ref, to):
        form = {"origin": "timeline", "action": "Resolve", "comment_id": self._comment_with(ref, to)["id"]}
        with self.server.signed_in("author") as client:
            client.post(f"/{self._current_name}/issues/resolve_conversation", data=form).raise_for_status()

    def comment_as(self, who, ref, body):
        self.call("POST", f"/issues/{ref.number}/comments", {"body": body}, who=who)

    def add_webhook(self, url, secret):
        config = {"url": url, "content_type": "json", "secret": secret}
        self.call("POST", "/hooks", {"type": "gitea", "active": True, "events": ["pull_request"], "config": config})

    def rename(self, name):
        self._current_name = self.call("PATCH", "", {"name": name})["full_name"]

    def revoke_token(self):
        self.server.revoke_token(self._token_name)

    def archive(self, archived=True):
        self.call("PATCH", "", {"archived": archived})

    def delete(self):
        self.call("DELETE", "")

    def public(self, ref):
        found = []
        for review in self.call("GET", f"/pulls/{ref.number}/reviews", who="author"):
            if review["user"]["login"] == "bot" and review["state"] in ("COMMENT", *_VERDICTS):
                found += [Public(visible(review["body"]))] if visible(review["body"]) else []
                comments = self.call("GET", f"/pulls/{ref.number}/reviews/{review['id']}/comments", who="author")
                for comment in sorted(comments, key=lambda comment: comment["id"]):
                    at = (comment["position"], "new") if comment["position"] else (comment["original_position"], "old")
                    if comment["user"]["login"] == "bot":
                        found.append(Public(visible(comment["body"]), comment["path"], *at))
        return found
