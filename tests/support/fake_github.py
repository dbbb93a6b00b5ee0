"""A stateful GitHub Enterprise Server on loopback, with GitHub's documented limits and refusals.

    with FakeGitHub() as github:
        repo = github.create_repo({"app.py": "x = 1\\n"})     # See forges.py.

With `strict`, every reply and every request's body is also checked against GitHub's OpenAPI description.
"""

import base64
import hashlib
import json
import re
import secrets
import time
from collections import Counter
from ipaddress import ip_address
from urllib.parse import parse_qs, quote, unquote, urlsplit

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from reviews.hosts.protocol import CommitStatus, Credential
from tests.support.fake_forge import (
    FORK_OFFSET,
    USER_IDS,
    WRITERS,
    FakeForge,
    FakeRepo,
    hunks_of,
    ids,
    now,
    refusal,
    route,
)
from tests.support.forges import Public, visible
from tests.support.wire import Response

APP_ID, APP_SLUG, APP_USER_ID = "77", "review-app", 13
ALL_PERMISSIONS = {"pull_requests": "write", "contents": "read", "checks": "read", "statuses": "read"}
_STATES = {"passed": "success", "failed": "failure", "pending": "pending"}
_EVENTS = {"COMMENT": "COMMENTED", "APPROVE": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED"}
_VERDICTS = {"APPROVED": "approve", "CHANGES_REQUESTED": "request_changes", "DISMISSED": None}


class GitHubRepo(FakeRepo):
    kind = "github"

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.check_runs = {}  # Commit -> its runs, oldest first.
        self.workflow_runs = {}  # Commit -> suite -> the run that made it.
        self.moved_issues = {}  # Number -> the repository that a redirect would lead to.
        self.installation = None  # The App's permissions, once it is installed.
        self.keeps_on_422 = None  # How many comments the next review is published with, in spite of its 422.
        self.max_patch = 500_000  # A file with a longer diff takes no comments.
        self.resolved = set()  # The ids of resolved threads' first comments.
        self.tree_limit = 100_000
        self.is_private = True
        self.queue = []  # The merge queue's entries, first to last: (pull request's number, commit below, commit).
        self.rulesets = {}  # Branch -> the statuses that active rulesets require. `protections` are the classic ones.
        self.has_rulesets = True  # False for a private repository on the free plan.

    def set_check_run(self, ref, name, status, conclusion=None, suite=1):
        run = {"id": next(ids), "name": name, "status": status, "conclusion": conclusion, "check_suite": {"id": suite}}
        self.check_runs.setdefault(self.head(ref), []).append(run)

    def set_workflow_run(self, ref, name, status, conclusion=None, suite=1, workflow=1):
        run = {"id": next(ids), "name": name, "status": status, "conclusion": conclusion}
        runs = self.workflow_runs.setdefault(self.head(ref), {})
        runs[suite] = {**run, "check_suite_id": suite, "workflow_id": workflow}

    def set_status(self, ref, name, state):
        self.status_log.append((self.head(ref), {"context": name, "state": _STATES[state]}))

    def latest_statuses(self, sha):
        return list({status["context"].lower(): status for at, status in list(self.status_log) if at == sha}.values())

    def statuses(self, sha):
        return {
            each["context"]: CommitStatus(each["state"], each.get("description", ""), each.get("target_url", ""))
            for each in self.latest_statuses(sha)
        }

    def verdict(self, ref):
        """An App's counts only if the App may write to the repository's contents."""
        posts = [post for post in self.pulls[ref.number].posts if post["user"] != USER_IDS["author"]]
        if (self.app_permissions() or {}).get("contents") != "write":
            posts = [post for post in posts if post["user"] != APP_USER_ID]
        return next((_VERDICTS[post["state"]] for post in reversed(posts) if post["state"] in _VERDICTS), None)

    def app_permissions(self):
        return self.installation or self.forge.installations.get(self.current_name.partition("/")[0])

    def offers_app_as_source(self):
        """Whether a ruleset can name the App as the source of a required status."""
        has_run = any("app" in run for runs in self.check_runs.values() for run in runs)
        return has_run and self.app_permissions().get("statuses") == "write"

    def enqueue(self, ref):
        """Adds the pull request to the merge queue, and returns the commit that the queue makes for it."""
        below = self.queue[-1][2] if self.queue else self.base
        tree = self.git.merged_tree(below, self.head(ref))
        sha = self.git.commit(f"queued-{next(ids)}", {}, parent=below, merge=self.head(ref), tree=tree)
        self.queue.append((ref.number, below, sha))
        return sha

    def land_queue(self):
        """Moves `main` to the queue's last commit in one step, which merges every entry."""
        entries, self.queue = self.queue, []
        for number, _, sha in entries:
            self._mark_merged(self.pulls[number], sha, "merge", "admin")
        return self._move("main", entries[-1][2], "admin", "merge_queue_merge")

    def queue_would_merge(self):
        """With "Only merge non-failing pull requests" off, an entry that passes takes along all those ahead of it."""
        states = [getattr(self.statuses(sha).get("countersign"), "state", None) for _, _, sha in self.queue]
        passing = [place for place, state in enumerate(states, 1) if state == "success"]
        return [number for number, _, _ in self.queue[: max(passing, default=0)]]

    def install_app(self, permissions=ALL_PERMISSIONS):
        self.installation = permissions
        return self.forge.app_credential()

    def review_as(self, who, ref, body, state="COMMENTED"):
        self.add_review(self.pulls[ref.number], USER_IDS[who], body, [], state)

    def comment_as(self, who, ref, body):
        self.add_review(self.pulls[ref.number], USER_IDS[who], body, [], "PLAIN")

    def comment_on_line_as(self, who, ref, body, path, line, side="new", **more):
        comment = {"body": body, "path": path, "line": line, "side": "RIGHT" if side == "new" else "LEFT", **more}
        return self.add_review(self.pulls[ref.number], USER_IDS[who], "", [comment])["comments"][0]

    def decide_as(self, who, ref, verdict, body=""):
        self.review_as(who, ref, body, _EVENTS[verdict.upper()])

    def add_review(self, pull, user, body, comments, state="COMMENTED"):
        commits = {"commit_id": pull.head, "original_commit_id": pull.head}
        comments = [{**commits, **comment, "id": next(ids), "created_at": now()} for comment in comments]
        post = {"id": next(ids), "user": user, "body": body, "comments": comments, "state": state}
        pull.posts.append({**post, "at": now(), "commit": pull.head})
        pull.updated_at = now()
        return pull.posts[-1]

    def first_comments(self, pull):
        return [comment for post in pull.posts for comment in post["comments"] if "in_reply_to_id" not in comment]

    def add_reply(self, pull, user, first, body):
        place = {name: first[name] for name in ("path", "line", "side", "commit_id", "original_commit_id")}
        return self.add_review(pull, user, "", [{**place, "body": body, "in_reply_to_id": first["id"]}])

    def _comment_with(self, ref, words):
        return next(comment for comment in self.first_comments(self.pulls[ref.number]) if words in comment["body"])

    def reply_as(self, who, ref, to, body):
        self.add_reply(self.pulls[ref.number], USER_IDS[who], self._comment_with(ref, to), body)

    def _post_of_reply(self, ref, words):
        posts = (post for post in self.pulls[ref.number].posts if len(post["comments"]) == 1)
        return next(p for p in posts if "in_reply_to_id" in p["comments"][0] and words in p["comments"][0]["body"])

    def edit_reply(self, ref, words, body):
        self._post_of_reply(ref, words)["comments"][0]["body"] = body

    def delete_reply(self, ref, words):
        self.pulls[ref.number].posts.remove(self._post_of_reply(ref, words))

    def resolve_as_author(self, ref, to):
        self.resolved.add(self._comment_with(ref, to)["id"])

    def public(self, ref):
        found = []
        for review in list(self.pulls[ref.number].posts):
            if review["user"] in (USER_IDS["bot"], APP_USER_ID) and review["state"] != "PENDING":
                found += [Public(visible(review["body"]))] if visible(review["body"]) else []
                for comment in review["comments"]:
                    side = "old" if comment.get("side") == "LEFT" else "new"
                    found.append(Public(visible(comment["body"]), comment["path"], comment["line"], side))
        return found


class FakeGitHub(FakeForge):
    """A token is classic, with `scopes` (by default `repo`), or fine-grained, with `permissions`.

    A fine-grained one may have `repositories`, a list of repos. It can then only read the public ones among the rest.
    """

    api_path = "/api/v3"
    repo_class = GitHubRepo
    updater_login = "dependabot[bot]"

    def __init__(self, *, strict=False):
        self._schema = None
        if strict:
            from tests.support import github_schema

            self._schema = github_schema
        self._app_key = None
        self.manifest = None  # Of the App that was last made from one.
        self.app_webhook_secret = secrets.token_hex(20)
        self.installations = {}  # Organisation -> the App's permissions there.
        self._codes = set()
        self.quota = None  # Requests an hour for each token. Enterprise Server has no limit until one is set.
        self.spent = Counter()  # By token.
        self.resets_at = int(time.time()) + 3600
        super().__init__()
        self.logins[APP_USER_ID] = f"{APP_SLUG}[bot]"

    def issue_token(self, **grant):
        prefix = "ghs_" if grant.get("user") == APP_USER_ID else "github_pat_" if "permissions" in grant else "ghp_"
        token = prefix + secrets.token_hex(8)
        self.tokens[token] = grant
        return token

    def app_credential(self):
        self._app_key = self._app_key or rsa.generate_private_key(65537, 2048)
        form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
        return Credential(self._app_key.private_bytes(*form).decode(), APP_ID)

    def answer(self, request):
        """Adds ETags and the primary rate limit. As GitHub documents, a 304 is not counted against it."""
        token = request.headers.get("authorization", "").partition(" ")[2]
        if self.quota and self.spent[token] >= self.quota:
            self.requests.append(request)
            response = refusal(403, "API rate limit exceeded")
        else:
            response = super().answer(request)
            if response and request.method == "GET" and response.status == 200:
                etag = f'W/"{hashlib.sha256(repr((token, response.body)).encode()).hexdigest()}"'
                if request.headers.get("if-none-match") == etag:
                    response = Response(304)
                response.headers["ETag"] = etag
            if response and response.status != 304:
                with self.lock:
                    self.spent[token] += 1
        if response and self.quota:
            limit = {"Limit": self.quota, "Remaining": max(self.quota - self.spent[token], 0), "Reset": self.resets_at}
            response.headers |= {f"X-RateLimit-{name}": value for name, value in limit.items()}
        return response

    def respond_as_api(self, request):
        if request.headers.get("x-github-api-version", "2022-11-28") != "2022-11-28":
            raise refusal(400, "Unsupported API version")
        path = request.path.removeprefix(self.api_path)
        request.token = request.headers.get("authorization", "").partition(" ")[2]
        request.grant = self.tokens.get(request.token)
        if re.match(r"/(organizations|github-apps|app-manifests)/", path):
            return self.dispatch(request, path)
        if re.search(r"/installation$|^/app/", path):
            self._check_app_signature(request.token)
        elif request.grant is None:
            raise refusal(401, "Bad credentials")
        else:
            request.user = request.grant.get("user", USER_IDS["bot"])
        inside = re.fullmatch(r"/(?:repos/([^/]+/[^/]+)|repositories/(\d+))(.*)", path)
        if not inside:
            return self.dispatch(request, path)
        name, repo_id, rest = inside.groups()
        request.in_fork = int(repo_id or 0) > FORK_OFFSET
        repo_id = str(int(repo_id) - FORK_OFFSET) if request.in_fork else repo_id
        repo = self.repos.get(name) or next((repo for repo in self.repos.values() if str(repo.id) == repo_id), None)
        if repo is None or not self._sees(request, repo):
            raise refusal(404, "Not Found")
        if name and name != repo.current_name:
            moved = f"{repo.api_url}/repositories/{repo.id}{rest}{request.target.removeprefix(request.path)}"
            return Response(301 if request.method == "GET" else 307, {"message": "Moved"}, {"Location": moved})
        self._check_permission(request, repo, rest)
        return self.dispatch(request, f"~{rest}", repo)

    def _check_app_signature(self, token):
        try:
            claims = jwt.decode(token, self._app_key.public_key(), ["RS256"], issuer=APP_ID)
        except jwt.InvalidTokenError:
            raise refusal(401, "A JSON web token could not be decoded") from None
        if claims["exp"] > time.time() + 600:
            raise refusal(401, "'Expiration time' claim ('exp') is too far in the future")

    def _is_given(self, request, repo):
        return repo in (request.grant or {}).get("repositories", [repo])

    def _sees(self, request, repo):
        return not repo.is_private or self._is_given(request, repo)

    def _check_permission(self, request, repo, path):
        needs = {"/pulls": "pull_requests", r"/commits/\w+/status": "statuses", r"/commits/\w+/check-runs": "checks"}
        needs |= {"/statuses": "statuses", r"/commits/\w+/check-suites": "checks", "/actions": "actions"}
        needs |= {"/check-runs": "checks", "/(contents|git|commits|branches|compare|activity)": "contents"}
        needed = next((permission for pattern, permission in needs.items() if re.match(pattern, path)), None)
        if needed and "permissions" in request.grant:
            held = request.grant["permissions"].get(needed) if self._is_given(request, repo) else "read"
            if held != "write" and (held != "read" or request.method != "GET"):
                raise refusal(403, "Resource not accessible by personal access token")

    def _as(self, model, **fields):
        return self._schema.reply(model, fields) if self._schema else fields

    def _body(self, request, model):
        if self._schema:
            self._schema.check_request(model, request.json)
        return request.json

    def _user(self, user_id):
        login = self.logins[user_id]
        return {"id": user_id, "login": login, "type": "Bot" if login.endswith("[bot]") else "User"}

    def _paged(self, request, items, show):
        items, following = self.page(request, items, 30)
        link = {"Link": f'<{self.url}{request.path}?page={following}>; rel="next"'} if following else {}
        return Response(200, show(items), link)

    def _listed(self, request, model, items):
        return self._paged(request, items, lambda page: [self._as(model, **item) for item in page])

    @route("GET", "/user")
    def _whoami(self, request):
        if request.user == APP_USER_ID:
            raise refusal(403, "Resource not accessible by integration")
        return self._as("PublicUser", **self._user(request.user))

    @route("GET", "/users/([^/]+)")
    def _named_user(self, request, login):
        if not (user_id := self.account_named(unquote(login))):
            raise refusal(404, "Not Found")
        return self._as("PublicUser", **self._user(user_id))

    def _people(self, request, model, names):
        return self._listed(request, model, [self._user(USER_IDS[who]) for who in names])

    @route("GET", "~/assignees")
    def _assignable(self, request, repo):
        return self._people(request, "SimpleUser", WRITERS)

    @route("GET", "~/collaborators")
    def _collaborators(self, request, repo):
        if request.user != APP_USER_ID and not repo.may_write:
            raise refusal(403, "Must have push access to view repository collaborators.")
        return self._people(request, "Collaborator", [*WRITERS, "bot", "stranger"])

    @route("GET", "/orgs/([^/]+)/members")
    def _members(self, request, organisation):
        """Without the permission, only those who have made their membership public."""
        is_shown = "members" in request.grant.get("permissions", ["members"])
        return self._people(request, "SimpleUser", [*WRITERS, "bot"] if is_shown else [])

    def _commit_fields(self, commit):
        fields = {"sha": commit.sha, "parents": [{"sha": sha} for sha in commit.parents.split()]}
        fields["commit"] = {"message": commit.message.rstrip()}
        for role in ("author", "committer"):
            name, email = getattr(commit, f"{role}_name"), getattr(commit, f"{role}_email")
            fields["commit"][role] = {"name": name, "email": email}
            fields[role] = self._user(user_id) if (user_id := self.account_of(email)) else None
        return fields

    @route("GET", r"~/compare/(.+)\.\.\.(\w+)")
    def _compare(self, request, repo, base, head):
        base = repo.branches.get(unquote(base), base)
        if not (re.fullmatch("[0-9a-f]{40}", base) and (start := repo.merge_base(base, head))):
            raise refusal(404, "Not Found")
        if "diff" in request.headers["accept"]:
            return self._diff_text(repo.diff(base, head))
        commits = repo.commits(base, head)
        whole = {"base_commit": {"sha": base}, "merge_base_commit": {"sha": start}, "total_commits": len(commits)}
        if request.query.get("page", "1") == "1":
            whole["files"] = [*map(self._file_fields, repo.diff(base, head)[:300])]
        return self._paged(
            request,
            commits,
            lambda page: self._as("CommitComparison", **whole, commits=[*map(self._commit_fields, page)]),
        )

    @route("GET", "~/activity")
    def _activity(self, request, repo):
        if not repo.shows_pushes:
            raise refusal(404, "Not Found")
        source = request.query["ref"].removeprefix("refs/heads/"), request.in_fork
        pushes = [push for push in reversed(repo.pushes) if (push.branch, push.fork) == source]
        start = int(base64.b64decode(request.query.get("after", "MA==")))
        end = start + min(int(request.query.get("per_page", 30)), 100)
        cursor = quote(base64.b64encode(b"%d " % end))
        link = {"Link": f'<{self.url}{request.path}?after={cursor}>; rel="next"'} if end < len(pushes) else {}
        page = [
            self._as(
                "Activity",
                ref=f"refs/heads/{push.branch}",
                before=push.before or "0" * 40,
                after=push.after or "0" * 40,
                activity_type="branch_creation" if not push.before else push.kind if push.after else "branch_deletion",
                actor=self._user(USER_IDS[push.by]),
            )
            for push in pushes[start:end]
        ]
        return Response(200, page, link)

    @route("GET", "~/installation")
    def _installation(self, request, repo):
        if repo.installation is None:
            raise refusal(404, "Not Found")
        return self._as("Installation", id=repo.id, app_slug=APP_SLUG, permissions=repo.installation)

    @route("POST", r"/app/installations/(\d+)/access_tokens")
    def _installation_token(self, request, installation):
        if int(installation) < len(self.installations):
            organisation, permissions = list(self.installations.items())[int(installation)]
        else:
            repo = next(repo for repo in self.repos.values() if repo.id == int(installation))
            organisation, permissions = None, repo.installation
        token = self.issue_token(user=APP_USER_ID, permissions=permissions, organisation=organisation)
        expiry = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 3600))
        return Response(201, self._as("InstallationToken", token=token, expires_at=expiry, permissions=permissions))

    @route("GET", "~")
    def _repository(self, request, repo):
        scopes = {} if "permissions" in request.grant else {"X-OAuth-Scopes": request.grant.get("scopes", "repo")}
        return Response(200, self._as("FullRepository", **self._repository_fields(repo)), scopes)

    def _repository_fields(self, repo):
        fields = {"id": repo.id, "full_name": repo.current_name, "private": repo.is_private, "archived": repo.archived}
        fields["pushed_at"] = repo.pushed_at
        permissions = {"pull": True, "push": repo.may_write, "admin": False}
        return {**fields, "created_at": repo.created_at, "default_branch": "main", "permissions": permissions}

    @route("GET", "~/branches/(.+)")
    def _branch(self, request, repo, name):
        if unquote(name) not in repo.branches:
            raise refusal(404, "Branch not found")
        return self._as("BranchWithProtection", **self._branch_fields(repo, unquote(name)))

    def _branch_fields(self, repo, name):
        contexts = repo.protections.get(name, [])
        required = {"enforcement_level": "non_admins" if contexts else "off", "contexts": contexts}
        required["checks"] = [{"context": context, "app_id": None} for context in contexts]
        return {
            "name": name,
            "commit": {"sha": repo.branches[name]},
            "protected": name in repo.protections or name in repo.rulesets,
            "protection": {"enabled": name in repo.protections, "required_status_checks": required},
        }

    @route("GET", "~/branches")
    def _branches(self, request, repo):
        listed = [self._branch_fields(repo, name) for name in sorted(repo.branches)]
        wanted = request.query.get("protected")
        return self._listed(
            request, "ShortBranch", [each for each in listed if wanted in (None, str(each["protected"]).lower())]
        )

    @route("GET", "~/rules/branches/(.+)")
    def _rules(self, request, repo, name):
        if not repo.has_rulesets:
            raise refusal(403, "Upgrade to GitHub Pro or make this repository public to enable this feature.")
        rules = [self._as("RepositoryRuleDetailedOneof2", type="deletion")] if unquote(name) in repo.rulesets else []
        if checks := [{"context": context} for context in repo.rulesets.get(unquote(name), ())]:
            fields = {"type": "required_status_checks", "parameters": {"required_status_checks": checks}}
            rules.append(self._as("RepositoryRuleDetailedOneof8", **fields))
        return self._paged(request, rules, list)

    @route("GET", "/orgs/([^/]+)")
    def _organisation(self, request, organisation):
        return self._as("OrganizationFull", id=self.organisation_ids[organisation], login=organisation)

    @route("GET", "/orgs/([^/]+)/repos")
    def _organisation_repositories(self, request, organisation):
        seen = [repo for repo in self.repos_of(organisation) if self._sees(request, repo)]
        return self._listed(request, "MinimalRepository", [*map(self._repository_fields, seen)])

    @route("GET", "/installation/repositories")
    def _installed_repositories(self, request):
        repos = [*map(self._repository_fields, self.repos_of(request.grant["organisation"]))]
        model = "InstallationRepositoriesGetResponse200"
        return self._paged(request, repos, lambda page: self._as(model, total_count=len(repos), repositories=page))

    @route("GET", "/orgs/([^/]+)/installation")
    def _organisation_installation(self, request, organisation):
        if organisation not in self.installations:
            raise refusal(404, "Not Found")
        number, permissions = list(self.installations).index(organisation), self.installations[organisation]
        return self._as("Installation", id=number, app_slug=APP_SLUG, permissions=permissions)

    @route("POST", "/organizations/([^/]+)/settings/apps/new")
    def _register_app(self, request, organisation):
        """The page that takes a manifest. Its owner agrees at once."""
        self.manifest = json.loads(parse_qs(request.body.decode())["manifest"][0])
        assert self.manifest["url"] and len(self.manifest["name"]) <= 34
        if "hook_attributes" in self.manifest or "default_events" in self.manifest:
            host = urlsplit(self.manifest.get("hook_attributes", {}).get("url", "")).hostname
            if host in (None, "localhost") or (re.fullmatch(r"[\d.]+|.*:.*", host) and ip_address(host).is_loopback):
                raise refusal(422, "Hook url is not supported because it isn't reachable over the public Internet")
        self._app_owner = organisation
        self._codes.add(code := secrets.token_hex(20))
        back = f"{self.manifest['redirect_url']}?code={code}&state={request.query['state']}"
        return Response(302, headers={"Location": back})

    @route("POST", r"/app-manifests/(\w+)/conversions")
    def _convert_manifest(self, request, code):
        if code not in self._codes or "authorization" in request.headers:
            raise refusal(404, "Not Found")
        self._codes.remove(code)
        app = {"id": int(APP_ID), "slug": APP_SLUG, "html_url": f"{self.url}/github-apps/{APP_SLUG}"}
        webhook_secret = self.app_webhook_secret if "hook_attributes" in self.manifest else None
        app |= {"pem": self.app_credential().secret, "webhook_secret": webhook_secret}
        return Response(201, self._as("AppManifestsCodeConversionsPostResponse201", **app))

    @route("GET", f"/github-apps/{APP_SLUG}/installations/new")
    def _install_app(self, request):
        self.installations[self._app_owner] = self.manifest["default_permissions"]
        return Response(302, headers={"Location": f"{self.manifest['setup_url']}?setup_action=install"})

    def _pull_fields(self, repo, pull):
        return {
            "number": pull.ref.number,
            "state": "open" if pull.state == "open" else "closed",
            "merged_at": pull.merged_at,
            "updated_at": pull.updated_at,
            "title": pull.title,
            "body": None,
            "draft": pull.draft,
            "user": self._user(USER_IDS[pull.author]),
            "assignees": [self._user(USER_IDS[who]) for who in pull.assignees],
            "labels": [{"name": label} for label in pull.labels],
            "html_url": f"{self.url}/{repo.current_name}/pull/{pull.ref.number}",
            "created_at": pull.created_at,
            "head": {
                "sha": pull.head,
                "ref": pull.ref.head_ref,
                "repo": {"id": repo.fork_id if pull.fork else repo.id},
            },
            "base": {"sha": pull.base, "ref": pull.ref.base_ref, "repo": {"id": repo.id}},
        }

    @route("GET", "~/pulls")
    def _pulls(self, request, repo):
        pulls = [self._pull_fields(repo, pull) for pull in repo.pulls.values()]
        pulls = [pull for pull in pulls if request.query.get("state", "open") in ("all", pull["state"])]
        if request.query.get("sort") == "updated":
            pulls.sort(key=lambda pull: pull["updated_at"])
        return self._listed(
            request, "PullRequestSimple", pulls if request.query.get("direction") == "asc" else pulls[::-1]
        )

    @route("GET", r"~/pulls/(\d+)")
    def _pull(self, request, repo, number):
        pull = repo.pull(number)
        files = repo.diff(pull.base, pull.head)
        if "diff" not in request.headers["accept"]:
            fields = self._pull_fields(repo, pull)
            fields["merged_by"] = self._user(USER_IDS[pull.merged_by]) if pull.merged_at else None
            shown = self._as("PullRequest", **fields, merged=pull.state == "merged", changed_files=len(files))
            # The description is of a later API version than ours, which dropped this. Before a merge, it is a trial's.
            return {**shown, "merge_commit_sha": pull.merge_sha or "7" * 40}
        return self._diff_text(files)

    def _diff_text(self, files):
        text = "".join(file.patch for file in files)
        if len(files) > 300 or text.count("\n") > 20_000:
            raise refusal(406, "Sorry, the diff exceeded the maximum size.", errors=[{"code": "too_large"}])
        return text.encode()

    @route("GET", r"~/pulls/(\d+)/files")
    def _files(self, request, repo, number):
        files = repo.diff(repo.pull(number).base, repo.pull(number).head)[:3000]
        return self._listed(request, "DiffEntry", [*map(self._file_fields, files)])

    def _file_fields(self, file):
        status = "removed" if file.status == "deleted" else file.status
        entry = {"filename": file.path, "status": status, "changes": file.added + file.removed}
        if file.old_path != file.path:
            entry["previous_filename"] = file.old_path
        if 0 < entry["changes"] <= 3000:  # GitHub does not say where it stops sending a patch.
            entry["patch"] = hunks_of(file).removesuffix("\n")
        return entry

    @route("GET", r"~/commits/(\w+)/status")
    def _status(self, request, repo, sha):
        statuses = repo.latest_statuses(sha)
        states = {status["state"] for status in statuses} or {"pending"}
        whole = {"state": min(states), "total_count": len(statuses)}
        return self._paged(request, statuses, lambda page: self._as("CombinedCommitStatus", **whole, statuses=page))

    @route("POST", r"~/statuses/(\w+)")
    def _create_status(self, request, repo, sha):
        if request.user != APP_USER_ID and not repo.may_write:
            raise refusal(404, "Not Found")
        if not repo.has_commit(sha):
            raise refusal(422, f"No commit found for SHA: {sha}")
        sent = self._body(request, "ReposOwnerRepoStatusesShaPostBody")
        if len(sent.get("description", "")) > 140:
            raise refusal(422, "Validation Failed", errors=["description is too long (maximum is 140 characters)"])
        if len(sent["context"]) > 255:
            raise refusal(422, "Validation Failed", errors=["context is too long (maximum is 255 characters)"])
        if not re.match("https?://", sent.get("target_url", "http://")):
            raise refusal(422, "Validation Failed", errors=["target_url must use http(s) scheme"])
        if sum((at, status["context"]) == (sha, sent["context"]) for at, status in repo.status_log) >= 1000:
            raise refusal(422, "Validation Failed", errors=["This SHA and context has reached the maximum"])
        repo.status_log.append((sha, sent))
        return Response(201, self._as("Status", **sent))

    @route("GET", "~/actions/runs")
    def _workflow_runs(self, request, repo):
        runs = list(repo.workflow_runs.get(request.query["head_sha"], {}).values())[::-1]
        model = "ReposOwnerRepoActionsRunsGetResponse200"
        return self._paged(request, runs, lambda page: self._as(model, total_count=len(runs), workflow_runs=page))

    @route("GET", r"~/commits/(\w+)/check-suites")
    def _check_suites(self, request, repo, sha):
        suites = [{"status": "queued", "latest_check_runs_count": 0}]  # That of an App which runs no checks.
        for suite, workflow in repo.workflow_runs.get(sha, {}).items():
            count = sum(run["check_suite"]["id"] == suite for run in repo.check_runs.get(sha, []))
            suites.append({"id": suite, "status": workflow["status"], "latest_check_runs_count": count})
        model = "ReposOwnerRepoCommitsRefCheckSuitesGetResponse200"
        return self._paged(request, suites, lambda page: self._as(model, total_count=len(suites), check_suites=page))

    @route("GET", r"~/commits/(\w+)/check-runs")
    def _check_runs(self, request, repo, sha):
        # GitHub leaves out an older run of the same name only within one suite.
        runs = list({(run["check_suite"]["id"], run["name"]): run for run in repo.check_runs.get(sha, [])}.values())[
            ::-1
        ]
        model = "ReposOwnerRepoCommitsRefCheckRunsGetResponse200"
        return self._paged(request, runs, lambda page: self._as(model, total_count=len(runs), check_runs=page))

    @route("POST", "~/check-runs")
    def _create_check_run(self, request, repo):
        if request.user != APP_USER_ID:
            raise refusal(403, "You must authenticate via a GitHub App.")
        sent = self._body(request, "ReposOwnerRepoCheckRunsPostBodyOneof0")
        if not repo.has_commit(sent["head_sha"]):
            raise refusal(422, f"No commit found for SHA: {sent['head_sha']}")
        run = {name: sent[name] for name in ("name", "status", "conclusion")}
        run |= {"id": next(ids), "check_suite": {"id": 0}, "app": {"id": int(APP_ID)}}
        repo.check_runs.setdefault(sent["head_sha"], []).append(run)
        return Response(201, self._as("CheckRun", **run))

    @route("GET", "~/git/matching-refs/(.*)")
    def _matching_refs(self, request, repo, start):
        heads = repo.branches | {
            f"gh-readonly-queue/main/pr-{number}-{below}": sha for number, below, sha in repo.queue
        }
        refs = [{"ref": f"refs/heads/{name}", "object": {"sha": sha}} for name, sha in sorted(heads.items())]
        return self._listed(request, "GitRef", [ref for ref in refs if ref["ref"].startswith(f"refs/{start}")])

    @route("GET", "~/contents/(.+)")
    def _contents(self, request, repo, path):
        entry = repo.entry(request.query["ref"], unquote(path))
        if entry and entry.mode == "120000":
            target = repo.blob(entry.sha).decode()
            entry = repo.entry(request.query["ref"], target)
            if entry is None:
                return self._as("ContentSymlink", type="symlink", path=unquote(path), target=target)
        if entry is None:
            raise refusal(404, "Not Found")
        if entry.type == "tree":
            return [{"name": inner.path} for inner in repo.entries(entry.sha, recursive=False)]
        content = repo.blob(entry.sha)
        encoding, text = ("base64", base64.encodebytes(content).decode()) if len(content) <= 2**20 else ("none", "")
        fields = {"path": entry.path, "sha": entry.sha, "size": len(content), "encoding": encoding, "content": text}
        return self._as("ContentFile", type="file", **fields)

    @route("GET", r"~/git/blobs/(\w+)")
    def _blob(self, request, repo, sha):
        return self._as("Blob", sha=sha, encoding="base64", content=base64.encodebytes(repo.blob(sha)).decode())

    @route("GET", r"~/git/trees/(\w+)")
    def _tree(self, request, repo, sha):
        tree = [vars(entry) for entry in repo.entries(sha, recursive="recursive" in request.query)]
        return self._as("GitTree", sha=sha, truncated=len(tree) > repo.tree_limit, tree=tree[: repo.tree_limit])

    def _post_fields(self, repo, pull, post):
        url = f"{self.url}/{repo.current_name}/pull/{pull.ref.number}#pullrequestreview-{post['id']}"
        return {"id": post["id"], "user": self._user(post["user"]), "body": post["body"], "html_url": url}

    @route("GET", r"~/issues/(\d+)")
    def _issue(self, request, repo, number):
        if int(number) not in repo.issues:
            links = dict.fromkeys(("url", "html_url", "diff_url", "patch_url"))
            return self._as("Issue", number=int(number), title=repo.pull(number).title, pull_request=links)
        title, text, _ = repo.issues[int(number)]
        page = f"{self.url}/{repo.moved_issues.get(int(number), repo.current_name)}/issues/{number}"
        return self._as("Issue", number=int(number), title=title, body=text, html_url=page)

    @route("GET", r"~/issues/(\d+)/comments")
    def _plain_comments(self, request, repo, number):
        pull = repo.pull(number)
        posts = [
            post for post in pull.posts if post["state"] == "PLAIN" and post["at"] >= request.query.get("since", "")
        ]
        plain = [{**self._post_fields(repo, pull, post), "created_at": post["at"]} for post in posts]
        return self._listed(request, "IssueComment", plain)

    @route("POST", r"~/issues/(\d+)/comments")
    def _create_plain_comment(self, request, repo, number):
        pull, sent = repo.pull(number), self._body(request, "ReposOwnerRepoIssuesIssueNumberCommentsPostBody")
        self._check_comments(repo, pull, pull.head, sent["body"], [])
        post = repo.add_review(pull, request.user, sent["body"], [], "PLAIN")
        return Response(201, self._as("IssueComment", **self._post_fields(repo, pull, post)))

    @route("GET", r"~/pulls/(\d+)/reviews")
    def _reviews(self, request, repo, number):
        pull = repo.pull(number)
        shown = [
            p
            for p in pull.posts
            if p["state"] in ("COMMENTED", *_VERDICTS) or (p["state"], p["user"]) == ("PENDING", request.user)
        ]
        reviews = [
            self._post_fields(repo, pull, post)
            | {"state": post["state"], "commit_id": post["commit"], "submitted_at": post["at"]}
            for post in shown
        ]
        return self._listed(request, "PullRequestReview", reviews)

    def _comment_fields(self, review, comment):
        own = {"pull_request_review_id": review["id"], "user": self._user(review["user"])}
        own["html_url"] = f"{self.url}/pull#discussion_r{comment['id']}"
        return {"original_line": comment["line"], **comment, **own, "node_id": f"PRRC_{comment['id']}"}

    @route("POST", r"~/pulls/(\d+)/comments/(\d+)/replies")
    def _create_reply(self, request, repo, number, comment_id):
        pull = repo.pull(number)
        sent = self._body(request, "ReposOwnerRepoPullsPullNumberCommentsCommentIdRepliesPostBody")
        first = next((comment for comment in repo.first_comments(pull) if comment["id"] == int(comment_id)), None)
        if first is None:
            raise refusal(404, "Parent comment not found")
        self._check_comments(repo, pull, pull.head, sent["body"], [])
        review = repo.add_reply(pull, request.user, first, sent["body"])
        return Response(
            201, self._as("PullRequestReviewComment", **self._comment_fields(review, review["comments"][0]))
        )

    @route("GET", "~/collaborators/([^/]+)/permission")
    def _permission(self, request, repo, login):
        if not (user_id := self.account_named(unquote(login))):
            raise refusal(404, f"{login} is not a user")
        permission = "write" if user_id in map(USER_IDS.get, WRITERS) else "read"
        return self._as("RepositoryCollaboratorPermission", permission=permission)

    @route("POST", "/api/graphql")
    def _graphql(self, request):
        query, given = request.json["query"], request.json["variables"]
        if mutation := re.search(r"((un)?resolveReviewThread)\(input: {threadId: \$id}\)", query):
            _, repo_id, comment_id = given["id"].split("_")
            repo = next(repo for repo in self.repos.values() if repo.id == int(repo_id))
            if not repo.may_write or request.grant.get("permissions", {"contents": "write"})["contents"] != "write":
                error = {"type": "FORBIDDEN", "message": "Resource not accessible by integration"}
                return {"data": {mutation[1]: None}, "errors": [error]}
            (repo.resolved.discard if mutation[2] else repo.resolved.add)(int(comment_id))
            return {"data": {mutation[1]: {"thread": {"isResolved": not mutation[2]}}}}
        size, start = (
            int(re.search(r"reviewThreads\(first: (\d+), after: \$after\)", query)[1]),
            int(given["after"] or 0),
        )
        assert size <= 100
        repo = self.repos[f"{given['owner']}/{given['name']}"]
        firsts = [comment["id"] for comment in repo.first_comments(repo.pull(given["number"]))]
        nodes = [
            {
                "id": f"PRRT_{repo.id}_{id}",
                "isResolved": id in repo.resolved,
                "comments": {"nodes": [{"id": f"PRRC_{id}"}]},
            }
            for id in firsts[start : start + size]
        ]
        more = {"hasNextPage": start + size < len(firsts), "endCursor": str(start + size)}
        return {"data": {"repository": {"pullRequest": {"reviewThreads": {"nodes": nodes, "pageInfo": more}}}}}

    @route("GET", r"~/pulls/(\d+)/comments")
    def _comments(self, request, repo, number):
        comments = [self._comment_fields(post, inner) for post in repo.pull(number).posts for inner in post["comments"]]
        is_newest_first = (request.query.get("sort"), request.query.get("direction")) == ("created", "desc")
        return self._listed(request, "PullRequestReviewComment", comments[::-1] if is_newest_first else comments)

    @route("GET", r"~/pulls/(\d+)/reviews/(\d+)/comments")
    def _review_comments(self, request, repo, number, review_id):
        review = next(post for post in repo.pull(number).posts if post["id"] == int(review_id))
        return self._listed(request, "ReviewComment", [self._comment_fields(review, c) for c in review["comments"]])

    def _check_comments(self, repo, pull, commit, body, comments):
        if any(len(text) > 65_536 for text in (body, *(comment["body"] for comment in comments))):
            raise refusal(422, "Unprocessable Entity", errors=["Body is too long (maximum is 65536 characters)"])
        files = {file.path: file for file in repo.diff(pull.base, commit)}
        for comment in comments:
            side, end = "old" if comment.get("side") == "LEFT" else "new", comment["line"]
            if comment["path"] not in files:
                raise refusal(422, "Unprocessable Entity", errors=["Path could not be resolved"])
            if len(files[comment["path"]].patch) > repo.max_patch:
                raise refusal(422, "Validation Failed", errors=[{"field": "path", "message": "path diff too large"}])
            if comment.get("start_line") == end or not files[comment["path"]].span(
                side, comment.get("start_line", end), end
            ):
                raise refusal(422, "Unprocessable Entity", errors=["Line could not be resolved"])

    @route("POST", r"~/pulls/(\d+)/reviews")
    def _create_review(self, request, repo, number):
        pull, sent = repo.pull(number), self._body(request, "ReposOwnerRepoPullsPullNumberReviewsPostBody")
        state = _EVENTS[sent["event"]]
        if state != "COMMENTED" and request.user == USER_IDS[pull.author]:
            act = "approve" if state == "APPROVED" else "request changes on"
            raise refusal(422, "Unprocessable Entity", errors=[f"Review Can not {act} your own pull request"])
        if not sent.get("body") and state != "APPROVED":
            raise refusal(422, "Unprocessable Entity", errors=["Body is required"])
        if any(post["state"] == "PENDING" and post["user"] == request.user for post in pull.posts):
            raise refusal(
                422, "Unprocessable Entity", errors=["User can only have one pending review per pull request"]
            )
        if repo.keeps_on_422 is not None:
            repo.add_review(pull, request.user, sent["body"], sent["comments"][: repo.keeps_on_422], state)
            repo.keeps_on_422 = None
            raise refusal(422, "Unprocessable Entity", errors=["An internal error occurred, please try again."])
        self._check_comments(repo, pull, sent.get("commit_id", pull.head), sent["body"], sent["comments"])
        review = repo.add_review(pull, request.user, sent["body"], sent["comments"], state)
        return self._as("PullRequestReview", **self._post_fields(repo, pull, review), state=state)

    @route("PUT", r"~/pulls/(\d+)/reviews/(\d+)/dismissals")
    def _dismiss_review(self, request, repo, number, review_id):
        pull = repo.pull(number)
        self._body(request, "ReposOwnerRepoPullsPullNumberReviewsReviewIdDismissalsPutBody")
        review = next(post for post in pull.posts if post["id"] == int(review_id))
        if request.user != APP_USER_ID and not repo.may_write:
            raise refusal(404, "Not Found")
        if not _VERDICTS.get(review["state"]):
            raise refusal(422, f"Can not dismiss a {review['state'].lower()} pull request review")
        review["state"] = "DISMISSED"
        return self._as("PullRequestReview", **self._post_fields(repo, pull, review), state="DISMISSED")

    @route("POST", r"~/pulls/(\d+)/comments")
    def _create_comment(self, request, repo, number):
        sent = self._body(request, "ReposOwnerRepoPullsPullNumberCommentsPostBody")
        self._check_comments(repo, repo.pull(number), sent["commit_id"], "", [sent])
        review = repo.add_review(repo.pull(number), request.user, "", [sent])
        return Response(
            201, self._as("PullRequestReviewComment", **self._comment_fields(review, review["comments"][0]))
        )

    @route("DELETE", r"~/pulls/(\d+)/reviews/(\d+)")
    def _delete_review(self, request, repo, number, review_id):
        pull = repo.pull(number)
        review = next(post for post in pull.posts if post["id"] == int(review_id))
        if review["state"] != "PENDING":
            raise refusal(422, "Can not delete a non-pending pull request review")
        pull.posts.remove(review)
        return self._as("PullRequestReview", **self._post_fields(repo, pull, review), state="PENDING")
