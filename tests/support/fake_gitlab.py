"""A stateful GitLab on loopback, with its documented limits and refusals. It is driven as forges.py describes."""

import re
import time
from urllib.parse import unquote

from tests.support.fake_forge import USER_IDS, FakeForge, FakeRepo, hunks_of, ids, refusal, route
from tests.support.forges import Public, visible
from tests.support.wire import Response

_STATES = {"passed": "success", "failed": "failed", "pending": "running"}
_QUICK_ACTION = re.compile(r"^/(approve|close|merge|assign|label)\b.*\n?", re.I | re.M)
_BAD_LINE = """400 Bad request - Note {:line_code=>["can't be blank", "must be a valid line code"]}"""


class GitLabRepo(FakeRepo):
    kind = "gitlab"

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.preparing = False  # While true, merge requests have no diff yet.
        self.has_raw_diffs = True  # False on older releases.
        self.max_files = 1000
        self.notes_a_minute = 60
        self.note_times = []
        self.commands_run = []
        self.pipelines = {}  # Number -> head_pipeline.

    def review_as(self, who, ref, body, **more):
        return self.add_note(self.pulls[ref.number], USER_IDS[who], body, **more)

    def add_note(self, pull, user, body, **more):
        pull.posts.append({"id": next(ids), "user": user, "body": body, "system": False, **more})
        return pull.posts[-1]

    def public(self, ref):
        found = []
        for note in list(self.pulls[ref.number].posts):
            if note["user"] == USER_IDS["bot"] and not note["system"]:
                at = note.get("position", {})
                side = "old" if at and "new_line" not in at else "new"
                found.append(Public(visible(note["body"]), at.get("new_path"), at.get(f"{side}_line"), side))
        return found


class FakeGitLab(FakeForge):
    api_path = "/api/v4"
    repo_class = GitLabRepo

    def respond(self, request):
        token = request.headers.get("private-token") or request.headers.get("authorization", "").partition(" ")[2]
        if token not in self.tokens:
            raise refusal(401, "401 Unauthorized")
        request.scopes = self.tokens[token].get("scopes", ["api"])
        if request.method != "GET" and "api" not in request.scopes:
            raise Response(403, {"error": "insufficient_scope"})
        path = request.path.removeprefix(self.api_path)
        inside = re.fullmatch(r"/projects/([^/]+)(.*)", path)
        if not inside:
            return self.dispatch(request, path)
        name, rest = unquote(inside[1]), inside[2]
        repo = self.repos.get(name) or next((repo for repo in self.repos.values() if str(repo.id) == name), None)
        if repo is None:
            raise refusal(404, "404 Project Not Found")
        if name not in (repo.current_name, str(repo.id)):
            if request.method != "GET":
                raise refusal(405, "Non GET methods are not allowed for moved projects")
            moved = f"{repo.api_url}/projects/{repo.id}{rest}{request.target.removeprefix(request.path)}"
            return Response(301, b"This resource has been moved permanently", {"Location": moved})
        return self.dispatch(request, f"~{rest}", repo)

    def _paged(self, request, items, shown=lambda item: True):
        items, following = self.page(request, items, 20)
        return Response(200, list(filter(shown, items)), {"X-Next-Page": following or ""})

    def _user(self, user_id):
        return {"id": user_id, "username": self.logins[user_id]}

    @route("GET", "/user")
    def _whoami(self, request):
        return self._user(USER_IDS["bot"])

    @route("GET", "/personal_access_tokens/self")
    def _token(self, request):
        return {"scopes": request.scopes, "active": True}

    @route("GET", "~")
    def _project(self, request, repo):
        return {"id": repo.id, "path_with_namespace": repo.current_name, "archived": repo.archived}

    @route("GET", "~/repository/branches/main")
    def _branch(self, request, repo):
        return {"name": "main", "commit": {"id": repo.base}}

    def _request_fields(self, repo, pull):
        return {
            "iid": pull.ref.number,
            "project_id": repo.id,
            "source_project_id": repo.id + pull.fork,
            "state": "opened" if pull.state == "open" else pull.state,
            "title": pull.title,
            "description": None,
            "draft": pull.draft,
            "author": {"id": USER_IDS["author"], "username": pull.author},
            "labels": pull.labels,
            "web_url": f"{repo.url}/-/merge_requests/{pull.ref.number}",
            "created_at": pull.created_at,
            "sha": pull.head,
            "source_branch": pull.ref.head_ref,
            "target_branch": "main",
        }

    @route("GET", "~/merge_requests")
    def _requests(self, request, repo):
        return self._paged(request, [self._request_fields(repo, p) for p in repo.pulls.values() if p.state == "open"])

    @route("GET", r"~/merge_requests/(\d+)")
    def _request(self, request, repo, number):
        pull = repo.pull(number)
        fields = {**self._request_fields(repo, pull), "head_pipeline": repo.pipelines.get(pull.ref.number)}
        if repo.preparing:
            return {**fields, "diff_refs": None, "changes_count": None}
        count = len(repo.diff(repo.base, pull.head))
        refs = {"base_sha": repo.merge_base(repo.base, pull.head), "start_sha": repo.base, "head_sha": pull.head}
        return {
            **fields,
            "diff_refs": refs,
            "changes_count": f"{repo.max_files}+" if count > repo.max_files else str(count),
        }

    @route("GET", r"~/merge_requests/(\d+)/versions")
    def _versions(self, request, repo, number):
        heads = [] if repo.preparing else repo.git.heads(repo.pull(number).ref)[::-1]
        versions = [{"head_commit_sha": head, "base_commit_sha": repo.merge_base(repo.base, head)} for head in heads]
        return self._paged(request, [{**version, "start_commit_sha": repo.base} for version in versions])

    def _changed(self, repo, number):
        return [] if repo.preparing else repo.diff(repo.base, repo.pull(number).head)[: repo.max_files]

    @route("GET", r"~/merge_requests/(\d+)/diffs")
    def _diffs(self, request, repo, number):
        if int(request.query.get("per_page", 20)) > 30:
            raise refusal(500, "500 Internal Server Error")
        return self._paged(request, [self._diff_fields(file) for file in self._changed(repo, number)])

    def _diff_fields(self, file):
        hunks = hunks_of(file)
        if file.unreadable == "binary file":
            hunks = f"Binary files a/{file.old_path} and b/{file.path} differ\n"
        return {
            "old_path": file.old_path,
            "new_path": file.path,
            "a_mode": "0" if file.status == "added" else "100644",
            "b_mode": "0" if file.status == "deleted" else "100644",
            "new_file": file.status == "added",
            "renamed_file": file.status == "renamed",
            "deleted_file": file.status == "deleted",
            "collapsed": 20_000 < len(hunks) <= 200_000,
            "too_large": len(hunks) > 200_000,
            "diff": hunks if len(hunks) <= 20_000 else "",
        }

    @route("GET", r"~/merge_requests/(\d+)/raw_diffs")
    def _raw_diffs(self, request, repo, number):
        if not repo.has_raw_diffs:
            raise Response(404, {"error": "404 Not Found"})
        return "".join(file.patch for file in self._changed(repo, number)).encode()

    @route("GET", r"~/repository/commits/(\w+)/statuses")
    def _statuses(self, request, repo, sha):
        statuses = enumerate(repo.statuses.get(sha, {}).items())
        return self._paged(
            request, [{"id": id, "name": name, "status": _STATES[state]} for id, (name, state) in statuses]
        )

    @route("GET", "~/repository/files/([^/]+)/raw")
    def _file(self, request, repo, path):
        entry = repo.entry(request.query["ref"], unquote(path))
        if entry is None or entry.type != "blob":
            raise refusal(404, "404 File Not Found")
        return repo.blob(entry.sha)

    @route("GET", "~/repository/tree")
    def _tree(self, request, repo):
        entries = repo.entries(request.query["ref"], recursive=True)
        if "recursive" not in request.query:
            entries = [entry for entry in entries if entry.path.rpartition("/")[0] == request.query.get("path", "")]
        return self._paged(request, [vars(entry) for entry in entries])

    def _note_fields(self, note):
        return {**{name: value for name, value in note.items() if name != "user"}, "author": self._user(note["user"])}

    @route("GET", r"~/merge_requests/(\d+)/notes")
    def _notes(self, request, repo, number):
        notes = [self._note_fields(note) for note in repo.pull(number).posts]
        notes = notes if request.query.get("sort") == "asc" else notes[::-1]
        return self._paged(request, notes, lambda note: not note.get("internal"))

    def _write(self, repo, pull, body, **more):
        repo.note_times = [at for at in repo.note_times if at > time.monotonic() - 60]
        if len(repo.note_times) >= repo.notes_a_minute:
            raise Response(429, b"Retry later\n", {"Retry-After": 60})
        if len(body) > 1_000_000:
            raise refusal(400, "400 Bad request - Note is too long")
        repo.note_times.append(time.monotonic())
        prose, *rest = re.split(r"(?m)^(?=```)", body.replace("\r", ""), maxsplit=1)
        repo.commands_run += _QUICK_ACTION.findall(prose)
        body = (_QUICK_ACTION.sub("", prose) + "".join(rest)).rstrip()
        if not body:
            raise Response(202, {"commands_changes": {}})
        return self._note_fields(repo.add_note(pull, USER_IDS["bot"], body, **more))

    @route("POST", r"~/merge_requests/(\d+)/notes")
    def _create_note(self, request, repo, number):
        return Response(201, self._write(repo, repo.pull(number), request.json["body"]))

    @route("POST", r"~/merge_requests/(\d+)/discussions")
    def _create_discussion(self, request, repo, number):
        at = request.json["position"]
        assert at["position_type"] == "text"
        if (at["start_sha"], at["base_sha"]) != (repo.base, repo.merge_base(repo.base, at["head_sha"])):
            raise refusal(400, _BAD_LINE)
        files = [
            f for f in repo.diff(repo.base, at["head_sha"]) if (f.old_path, f.path) == (at["old_path"], at["new_path"])
        ]
        lines = {(line.old, line.new) for file in files for hunk in file.hunks for line in hunk.lines}
        if (at.get("old_line"), at.get("new_line")) not in lines:
            raise refusal(400, _BAD_LINE)
        for end in at.get("line_range", {}).values():
            if not re.fullmatch(r"[0-9a-f]{40}_\d+_\d+", end["line_code"]) or end["type"] not in ("old", "new"):
                raise refusal(400, {"position": ["must be a valid json schema"]})
        note = self._write(repo, repo.pull(number), request.json["body"], type="DiffNote", position=at)
        return Response(201, {"id": f"{note['id']:040x}", "notes": [note]})
