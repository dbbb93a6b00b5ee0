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
from dataclasses import replace
from functools import cache
from pathlib import Path
from urllib.parse import quote

import httpx

from portal.embedded.programs import install
from reviews.hosts.protocol import CommitStatus, PullRef, status_context
from tests.support.forges import HostedRepo, Public, fresh_name, visible
from tests.support.git_repo import GitRepo, address_of
from tests.support.ports import free_port

SCOPES = ("write:repository", "read:user")
LOGINS = {who: who for who in ("author", "bot", "stranger", "lead", "senior")} | {"updater": "renovate"}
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
    """Its people are `admin` and those of LOGINS. `stranger` may only read, and `bot` is the product's account."""

    updater_login = LOGINS["updater"]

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
            self.logins = dict(LOGINS)
            for who, login in LOGINS.items():
                person = {"username": login, "email": address_of(who), "password": self._password}
                self.call("POST", "/admin/users", {**person, "must_change_password": False})
                self._tokens[who] = self.issue_token(login, ["all"])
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

    def push_url(self, name, who="author"):
        return self.url.replace("://", f"://{who}:{self._tokens[who]}@") + f"/{name}.git"

    def rename_user(self, who, login):
        """Tests still call the account `who`. It has its own login again when the next repository is made."""
        if login != self.logins[who]:
            self.call("POST", f"/admin/users/{self.logins[who]}/rename", {"new_username": login})
            self.logins[who] = login

    def create_organisation(self):
        return self.call("POST", "/orgs", {"username": f"org-{secrets.token_hex(4)}"})["username"]

    def create_repo(self, files=None, *, name=None, bot_may="read"):
        for who, login in LOGINS.items():
            self.rename_user(who, login)
        return GiteaRepo(self, name or fresh_name(), files or {"README.md": "# App\n"}, bot_may)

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

    def __init__(self, server, name, files, bot_may):
        self.server = server
        owner, _, name = (name if "/" in name else f"acme/{name}").partition("/")
        self.name = self._current_name = f"{owner}/{name}"
        self.url, self.api_url = f"{server.url}/{self.name}", f"{server.url}/api/v1"
        self._token_name = secrets.token_hex(8)
        self.token = server.issue_token(name=self._token_name)
        self._branches = {}  # Number -> the repository that it comes from, and its branch there.
        server.call("POST", f"/orgs/{owner}/repos", {"name": name, "private": True, "default_branch": "main"})
        for who, login in LOGINS.items():
            if who != "bot":
                self.call("PUT", f"/collaborators/{login}", {"permission": "read" if who == "stranger" else "write"})
        self.clone = GitRepo(server.folder / "clones" / self._token_name, files, bare=True)
        self.send("main")
        wait_until(lambda: not self.call("GET", "")["empty"])
        self.call(
            "PUT", f"/collaborators/{LOGINS['bot']}", {"permission": bot_may}
        )  # Last, since a portal may be looking.

    def call(self, method, path, body=None, *, who="admin"):
        return self.server.call(method, f"/repos/{self._current_name}{path}", body, who=who)

    def send(self, branch, to=None, by="author"):
        self.clone.git("push", "--quiet", "--force", self.server.push_url(to or self._current_name, by), branch)

    def open_pull(self, files=None, *, title="Change things", draft=False, labels=(), fork=False, by="author", **where):
        local = self.clone.open_pull(files, title=title, by=by, **where)
        source = self.call("POST", "/forks", {"name": fresh_name()}, who="author")["full_name"] if fork else None
        self.send(local.head_ref, source, "author" if fork or by in ("bot", "stranger") else by)
        fields = {
            "base": local.base_ref,
            "head": f"{source.partition('/')[0]}:{local.head_ref}" if fork else local.head_ref,
            "title": f"WIP: {title}" if draft else title,
            "labels": [self._label(label) for label in labels],
        }
        number = self.call("POST", "/pulls", fields, who=by)["number"]
        self._branches[number] = source, local
        return PullRef(number, local.base_ref, local.head_ref)

    def _label(self, name):
        known = {label["name"]: label["id"] for label in self.call("GET", "/labels")}
        return known.get(name) or self.call("POST", "/labels", {"name": name, "color": "#00aabb"})["id"]

    def push(self, ref, files, by="author", coauthor=None):
        return self._push_with(self.clone.push, ref, files, by=by, coauthor=coauthor)

    def force_push(self, ref, sha, by="author"):
        return self._push_with(self.clone.force_push, ref, sha, by=by)

    def rebase(self, ref, by="author", since=None):
        return self._push_with(self.clone.rebase, ref, by=by, since=since)

    def update_branch(self, ref, by="author"):
        """With Gitea's own button."""
        self.call("POST", f"/pulls/{ref.number}/update", who=by)
        source, local = self._branches[ref.number]
        self._fetch(local.head_ref, source)
        return self.head(ref)

    def squash(self, ref, by="author"):
        return self._push_with(self.clone.squash, ref, by=by)

    def _push_with(self, act, ref, *arguments, by, **options):
        source, local = self._branches[ref.number]
        head = act(local, *arguments, by=by, **options)
        self.send(local.head_ref, source, by)
        return head

    def _fetch(self, branch, source=None):
        self.clone.git("fetch", "--quiet", self.server.push_url(source or self._current_name), f"+{branch}:{branch}")

    def commit_to_main(self, files):
        return self._send_main(self.clone.commit_to_main(files))

    def rewind_main(self, sha):
        self.clone.rewind_main(sha)
        self._send_main(sha)

    def _send_main(self, tip):
        self.send("main")
        wait_until(lambda: self.call("GET", "/branches/main")["commit"]["id"] == tip)
        return tip

    def head(self, ref):
        return self.clone.git("rev-parse", self._branches[ref.number][1].head_ref)

    def close(self, ref):
        self.call("PATCH", f"/pulls/{ref.number}", {"state": "closed"})

    def reopen(self, ref):
        self.call("PATCH", f"/pulls/{ref.number}", {"state": "open"})

    def merge(self, ref, lands=None):
        wait_until(lambda: not self.try_merge(ref, who="admin", lands=lands))
        return self.call("GET", f"/pulls/{ref.number}")["merge_commit_sha"]

    def try_merge(self, ref, who="author", lands=None):
        """Merges, and returns nothing, or returns why Gitea refused.

        If it `lands` as a "merge" or a "squash", its branch is deleted, and the pull requests into that one are moved.
        """
        reply = self._ask_to_merge(ref, who, Do=lands or "merge", delete_branch_after_merge=bool(lands))
        if reply.is_success and lands:
            base = self._branches[ref.number][1].base_ref
            self._fetch(base)
            for number, (_, local) in list(self._branches.items()):
                if local.base_ref == ref.head_ref:
                    wait_until(lambda number=number: self.call("GET", f"/pulls/{number}")["base"]["ref"] == base)
                    self._note_base(number, base)
        return "" if reply.is_success else reply.text

    def _ask_to_merge(self, ref, who, **fields):
        path = f"/repos/{self._current_name}/pulls/{ref.number}/merge"

        def answer():
            reply = self.server.request("POST", path, fields, who=who)
            return None if "try again later" in reply.text else reply  # Gitea is still checking for conflicts.

        return wait_until(answer)

    def land(self, ref, how, by="admin"):
        """Only `admin` gets past a failing gate. With a base that has not moved, a rebase copies nothing."""
        style = "fast-forward-only" if how == "fast-forward" else how
        reply = self._ask_to_merge(ref, by, Do=style, force_merge=by == "admin")
        assert reply.is_success, reply.text
        return self.whole_clone().tip(self._branches[ref.number][1].base_ref)

    def land_altered(self, ref, files, by="admin"):
        base = self._branches[ref.number][1].base_ref
        return self.move_branch(base, self.whole_clone().landing(self.head(ref), base, "merge", by, files), by)

    def push_to(self, branch, files, by="admin", message="Change things directly"):
        sha = self.whole_clone().push_to(branch, files, by, message)
        self.send(branch, by=by)
        return sha

    def move_branch(self, branch, sha, by="admin"):
        """Gitea notices a merge by hand only once it is told to look for them, and then a moment after the push."""
        pulls = [each for each in self.call("GET", "/pulls?state=open&limit=50") if each["base"]["ref"] == branch]
        clone = self.whole_clone()
        brought = [each["number"] for each in pulls if clone.is_ancestor(each["head"]["sha"], sha)]
        if brought:
            self.call("PATCH", "", {"has_pull_requests": True, "autodetect_manual_merge": True})
        clone.move_branch(branch, sha)
        self.send(branch, by=by)
        wait_until(lambda: all(self.call("GET", f"/pulls/{number}")["merged"] for number in brought))
        return sha

    def delete_branch(self, branch):
        """Gitea refuses while the branch is protected."""
        self.send(f":refs/heads/{branch}", by="admin")
        self.clone.delete_branch(branch)

    def tag(self, name, sha, annotated=False):
        self.whole_clone().tag(name, sha, annotated)
        self.send(f"refs/tags/{name}", by="admin")

    def whole_clone(self):
        self._fetch("refs/heads/*")
        return self.clone

    def protect(self, branch="main", contexts=None, *, status=None, **rules):
        """`status` is short for one context. `rules` are Gitea's, such as block_on_rejected_reviews."""
        contexts = [status or status_context(branch)] if contexts is None else list(contexts)
        fields = {"rule_name": branch, "enable_status_check": bool(contexts), "status_check_contexts": contexts}
        if "enable_push" not in rules:
            fields |= {"enable_push": True, "enable_push_whitelist": True, "push_whitelist_usernames": ["admin"]}
            fields |= {"enable_force_push": True}
        self.server.request("DELETE", f"/repos/{self._current_name}/branch_protections/{quote(branch, safe='')}")
        self.call("POST", "/branch_protections", fields | rules)

    def unprotect(self, branch):
        self.call("DELETE", f"/branch_protections/{quote(branch, safe='')}")

    def allow_statuses(self, allowed=True, *, permission="write"):
        self.call("PUT", "/collaborators/bot", {"permission": permission if allowed else "read"})

    def change_base(self, ref, files=None, branch="release"):
        self.clone.commit(branch, files or {}, parent="main")
        self.send(branch)
        self.retarget(ref, branch)

    def retarget(self, ref, branch, by="author"):
        path = f"/repos/{self._current_name}/pulls/{ref.number}"
        wait_until(lambda: self.server.request("PATCH", path, {"base": branch}, who=by).is_success)
        self._note_base(ref.number, branch)

    def _note_base(self, number, branch):
        source, local = self._branches[number]
        self._branches[number] = source, replace(local, base_ref=branch)

    def assign(self, ref, who):
        assigned = [each["login"] for each in self.call("GET", f"/pulls/{ref.number}")["assignees"] or ()]
        self.call("PATCH", f"/pulls/{ref.number}", {"assignees": [*assigned, self.server.logins[who]]})

    def rename_user(self, who, login):
        self.server.rename_user(who, login)

    def overwrite_status(self, ref, context, state):
        self.call("POST", f"/statuses/{self.head(ref)}", {"context": context, "state": state}, who="author")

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

    def mark_draft(self, ref):
        title = self.call("GET", f"/pulls/{ref.number}")["title"]
        self.call("PATCH", f"/pulls/{ref.number}", {"title": f"WIP: {title}"}, who="author")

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

    def open_issue(self, title, text):
        return self.call("POST", "/issues", {"title": title, "body": text}, who="author")["number"]

    def comment_as(self, who, ref, body):
        self.call("POST", f"/issues/{ref.number}/comments", {"body": body}, who=who)

    def comment_on_line_as(self, who, ref, body, path, line, side="new"):
        self.review_as(who, ref, "", comments=[{"path": path, "body": body, f"{side}_position": line}])

    def decide_as(self, who, ref, verdict, body=""):
        self.review_as(who, ref, body, next(event for event, means in _VERDICTS.items() if means == verdict))

    def add_webhook(self, url, secret, events=("pull_request",)):
        config = {"url": url, "content_type": "json", "secret": secret}
        self.call("POST", "/hooks", {"type": "gitea", "active": True, "events": list(events), "config": config})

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
