"""A stateful GitLab on loopback, with its documented limits and refusals. It is driven as forges.py describes."""

import re
import time
from datetime import datetime
from urllib.parse import parse_qs, unquote

from reviews.hosts.protocol import CommitStatus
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

_STATES = {"passed": "success", "failed": "failed", "pending": "running"}
_SHOWN = {"failed": "failure", "running": "pending", "canceled": "pending"}
_QUICK_ACTION = re.compile(r"^/(approve|close|merge|assign|label)\b.*\n?", re.I | re.M)
_BAD_LINE = """400 Bad request - Note {:line_code=>["can't be blank", "must be a valid line code"]}"""


class GitLabRepo(FakeRepo):
    kind = "gitlab"

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.preparing = False  # While true, merge requests have no diff yet.
        self.has_raw_diffs = True  # False on older releases.
        self.max_files = 1000
        self.max_patch = 200_000  # A file with a longer diff takes no comments.
        self.notes_a_minute = 60
        self.note_times = []
        self.commands_run = []
        self.pipelines = {}  # Number -> head_pipeline.
        self.all_pipelines = []
        self.source_shas = {}  # Pipeline's id -> the head that it was made from, which REST does not show.
        self.is_paid = True
        self.approved = set()  # The numbers of those that the product's account approves.
        self.reviewer_states = {}  # Number -> its state, once it is a reviewer.
        self.reviewed_by_a_person = set()  # The numbers of those that have another reviewer.
        self.verdicts = {}  # Number -> other people's ids -> their verdict and its time.
        self.may_write_fork = True
        self.protected = set()  # The branches that the product's account may neither push nor merge to.
        self.skipped_pipelines_pass = False

    def land(self, ref, how, by="admin"):
        """GitLab rebases the source branch itself, so the merge request has a new head when it is merged."""
        with self.forge.lock:
            if how.startswith("rebase"):
                self.rebase(ref, by=by)
            return super().land(ref, {"rebase": "fast-forward", "rebase-merge": "merge"}.get(how, how), by)

    def _set_branch(self, name, sha):
        """GitLab makes a merge request's diff again when a push to its target branch would change it."""
        with self.forge.lock:
            for pull in self.pulls.values():
                is_into = (pull.state, pull.ref.base_ref) == ("open", name) and pull.base != sha
                if is_into and self.merge_base(sha, pull.head) != self.merge_base(pull.base, pull.head):
                    pull.base = sha
            return super()._set_branch(name, sha)

    def add_pipeline(self, sha, ref, status=None, project_id=None):
        """Makes the new head pipeline of the source branch's merge requests. Without `status`, its jobs give it."""
        pipeline = {"id": next(ids), "project_id": project_id or self.id, "sha": sha, "ref": ref, "status": status}
        self.all_pipelines.append(pipeline)
        for number, pull in self.pulls.items():
            source = self.fork_id if pull.fork else self.id
            if (pull.ref.head_ref, pull.head, source) == (ref, sha, pipeline["project_id"]):
                self.pipelines[number] = pipeline
        return pipeline

    def start_pipeline(self, ref, kind):
        """Makes the pipeline that a merge request starts: "head", "merge", or a "train" that squashes."""
        sha = head = self.head(ref)
        if kind != "head":
            sha = self.git.commit(f"trial-{next(ids)}", {}, parent="main", merge=head if kind == "merge" else None)
        self.pipelines[ref.number] = self.add_pipeline(sha, f"refs/merge-requests/{ref.number}/{kind}")
        self.source_shas[self.pipelines[ref.number]["id"]] = head
        return self.pipelines[ref.number]

    def diff_head_pipeline(self, number):
        """The head pipeline, unless it is that of an earlier push."""
        pipeline = self.head_pipeline(number)
        is_current = pipeline and self.pulls[number].head in (pipeline["sha"], self.source_shas.get(pipeline["id"]))
        return pipeline if is_current else None

    def gate(self, ref, context="countersign"):
        """A merge request shows only the jobs of its own pipeline."""
        pipeline = self.diff_head_pipeline(ref.number)
        jobs = self.jobs(pipeline_id=pipeline["id"], name=context) if pipeline else []
        return _SHOWN.get(jobs[0]["status"], jobs[0]["status"]) if jobs else None

    def find_pipeline(self, **wanted):
        return next((each for each in reversed(self.all_pipelines) if wanted.items() <= each.items()), None)

    def add_job(self, pipeline, name, status, **more):
        job = {"id": next(ids), "name": name, "status": status, "pipeline_id": pipeline["id"], **more}
        self.status_log.append(job | {name: pipeline[name] for name in ("sha", "ref", "project_id")})

    def jobs(self, **wanted):
        """The newest job of each name in each pipeline."""
        jobs = [job for job in list(self.status_log) if wanted.items() <= job.items()]
        return list({(job["pipeline_id"], job["name"]): job for job in jobs}.values())

    def head_pipeline(self, number):
        pipeline = self.pipelines.get(number)
        if pipeline is None or pipeline["status"]:
            return pipeline
        states = {job["status"] for job in self.jobs(pipeline_id=pipeline["id"])} or {"pending"}
        return {**pipeline, "status": min(states, key=["running", "pending", "failed", "canceled", "success"].index)}

    def set_status(self, ref, name, state):
        with self.forge.lock:
            at = {"sha": self.head(ref), "ref": self.pulls[ref.number].ref.head_ref}
            at["project_id"] = self.fork_id if self.pulls[ref.number].fork else self.id
            self.add_job(self.find_pipeline(**at) or self.add_pipeline(**at), name, _STATES[state])

    def statuses(self, sha):
        return {
            job["name"]: CommitStatus(
                _SHOWN.get(job["status"], job["status"]), job.get("description", ""), job.get("target_url", "")
            )
            for job in self.jobs(sha=sha)
        }

    def verdict(self, ref):
        if self.reviewer_states.get(ref.number) == "requested_changes":
            return "request_changes"
        return "approve" if ref.number in self.approved else None

    def review_as(self, who, ref, body, **more):
        return self.add_note(self.pulls[ref.number], USER_IDS[who], body, **more)

    def add_note(self, pull, user, body, **more):
        note = {"id": next(ids), "user": user, "body": body, "system": False, "created_at": now()}
        pull.posts.append({**note, "discussion": f"{note['id']:040x}", "resolvable": "position" in more, **more})
        pull.updated_at = now()
        return pull.posts[-1]

    def discussion(self, pull, key):
        notes = [note for note in pull.posts if note["discussion"] == key]
        if not notes:
            raise refusal(404, "404 Discussion Not Found")
        return notes

    def as_reply(self, first):
        """The fields of a reply to `first`, which it makes the start of a thread."""
        first["resolvable"] = True
        return {name: first[name] for name in ("discussion", "resolvable", "resolved", "position") if name in first}

    def _note_with(self, ref, words):
        return next(note for note in self.pulls[ref.number].posts if words in note["body"])

    def reply_as(self, who, ref, to, body, **more):
        self.review_as(who, ref, body, **self.as_reply(self._note_with(ref, to)), **more)

    def edit_reply(self, ref, words, body):
        self._note_with(ref, words)["body"] = body

    def delete_reply(self, ref, words):
        self.pulls[ref.number].posts.remove(self._note_with(ref, words))

    def comment_as(self, who, ref, body):
        self.review_as(who, ref, body)

    def comment_on_line_as(self, who, ref, body, path, line, side="new"):
        at = {"position_type": "text", "head_sha": self.head(ref), "old_path": path, "new_path": path}
        self.review_as(who, ref, body, type="DiffNote", position={**at, f"{side}_line": line})

    def decide_as(self, who, ref, verdict, body=""):
        """GitLab keeps a person's last verdict only, and their words as a note apart from it."""
        if body:
            self.comment_as(who, ref, body)
        words = "approved this merge request" if verdict == "approve" else "requested changes"
        note = self.review_as(who, ref, words, system=True)
        self.verdicts.setdefault(ref.number, {})[USER_IDS[who]] = verdict, note["created_at"]

    def resolve_as_author(self, ref, to):
        for note in self.discussion(self.pulls[ref.number], self._note_with(ref, to)["discussion"]):
            note["resolved"] = True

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
    updater_login = "renovate-bot"

    def respond_as_api(self, request):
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
        request.in_fork = name.isdecimal() and int(name) > FORK_OFFSET
        name = str(int(name) - FORK_OFFSET) if request.in_fork else name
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
        return {
            "id": repo.id,
            "path_with_namespace": repo.current_name,
            "archived": repo.archived,
            "default_branch": "main",
            "created_at": repo.created_at,
            "only_allow_merge_if_pipeline_succeeds": any(repo.protections.values()),
            "allow_merge_on_skipped_pipeline": repo.skipped_pipelines_pass,
        }

    @route("GET", "/groups/([^/]+)")
    def _group(self, request, group):
        return {"id": self.organisation_ids[unquote(group)], "full_path": unquote(group)}

    @route("GET", "/groups/([^/]+)/projects")
    def _group_projects(self, request, group):
        repos = self.repos_of(group := unquote(group))
        if request.query.get("include_subgroups") != "true":
            repos = [repo for repo in repos if repo.current_name.rpartition("/")[0] == group]
        return self._paged(request, [self._project(request, repo) for repo in repos])

    @route("GET", r"~/members/all/(\d+)")
    def _member(self, request, repo, user_id):
        return {**self._user(int(user_id)), "access_level": 30 if repo.may_write else 20}

    @route("GET", "~/repository/branches/([^/]+)")
    def _branch(self, request, repo, name):
        name = unquote(name)
        if name not in repo.branches:
            raise refusal(404, "404 Branch Not Found")
        is_protected = name in repo.protected or name in repo.protections
        return {"name": name, "commit": {"id": repo.branches[name]}, "protected": is_protected}

    @route("GET", "~/repository/branches")
    def _branches(self, request, repo):
        names = [name for name in sorted(repo.branches) if re.search(request.query.get("regex", ""), name)]
        return self._paged(request, [self._branch(request, repo, name) for name in names])

    @route("GET", r"~/issues/(\d+)")
    def _issue(self, request, repo, number):
        if int(number) not in repo.issues:
            raise refusal(404, "404 Not found")
        title, text, confidential = repo.issues[int(number)]
        return {"iid": int(number), "title": title, "description": text, "confidential": confidential}

    @route("GET", "~/protected_branches")
    def _protected_branches(self, request, repo):
        return self._paged(request, [{"name": name} for name in sorted({*repo.protected, *repo.protections})])

    @route("GET", "/users")
    def _users(self, request):
        return [self._user(user_id)] if (user_id := self.account_named(request.query["username"])) else []

    @route("GET", "~/repository/merge_base")
    def _merge_base(self, request, repo):
        if not (sha := repo.merge_base(*parse_qs(request.target.partition("?")[2])["refs[]"])):
            raise refusal(404, "404 Merge Base Not Found")
        return {"id": sha}

    @route("GET", "~/repository/commits")
    def _commits(self, request, repo):
        commits = [dict(vars(commit)) for commit in reversed(repo.commits(*request.query["ref_name"].split("..")))]
        for commit in commits:
            commit["id"], commit["parent_ids"] = commit.pop("sha"), commit.pop("parents").split()
        return self._paged(request, commits)

    @route("GET", "~/events")
    def _events(self, request, repo):
        if not repo.shows_pushes:
            raise refusal(404, "404 Project Not Found")
        events = [
            {
                "author": self._user(USER_IDS[push.by]),
                "push_data": {
                    "action": "created" if not push.before else "pushed" if push.after else "removed",
                    "ref_type": "branch",
                    "ref": push.branch,
                    "commit_from": push.before,
                    "commit_to": push.after,
                },
            }
            for push in reversed(repo.pushes)
            if push.fork == request.in_fork
        ]
        return self._paged(request, events)

    def _request_fields(self, repo, pull):
        return {
            "iid": pull.ref.number,
            "project_id": repo.id,
            "source_project_id": repo.fork_id if pull.fork else repo.id,
            "state": "opened" if pull.state == "open" else pull.state,
            "title": pull.title,
            "description": None,
            "draft": pull.draft,
            "author": self._user(USER_IDS[pull.author]),
            "assignees": [self._user(USER_IDS[who]) for who in pull.assignees],
            "labels": pull.labels,
            "web_url": f"{self.url}/{repo.current_name}/-/merge_requests/{pull.ref.number}",
            "created_at": pull.created_at,
            "sha": pull.head,
            "source_branch": pull.ref.head_ref,
            "target_branch": pull.ref.base_ref,
            "updated_at": pull.updated_at,
            "merged_at": pull.merged_at,
            "merge_user": self._user(USER_IDS[pull.merged_by]) if pull.merged_at else None,
            "merge_commit_sha": pull.merge_sha if pull.landed_as == "merge" else None,
            "squash_commit_sha": pull.merge_sha if pull.landed_as == "squash" else None,
        }

    @route("GET", "~/merge_requests")
    def _requests(self, request, repo):
        listed = [self._request_fields(repo, pull) for pull in repo.pulls.values()]
        for field in {"state", "source_branch"} & set(request.query):
            listed = [each for each in listed if each[field] == request.query[field]]
        if "updated_after" in request.query:
            after = datetime.fromisoformat(request.query["updated_after"])
            listed = [each for each in listed if datetime.fromisoformat(each["updated_at"]) >= after]
        listed.sort(key=lambda each: each[request.query.get("order_by", "created_at")])
        return self._paged(request, listed if request.query.get("sort") == "asc" else listed[::-1])

    @route("GET", r"~/merge_requests/(\d+)")
    def _request(self, request, repo, number):
        pull = repo.pull(number)
        fields = {**self._request_fields(repo, pull), "head_pipeline": repo.head_pipeline(pull.ref.number)}
        if repo.preparing:
            return {**fields, "diff_refs": None, "changes_count": None}
        count = len(repo.diff(pull.base, pull.head))
        refs = {"base_sha": repo.merge_base(pull.base, pull.head), "start_sha": pull.base, "head_sha": pull.head}
        return {
            **fields,
            "diff_refs": refs,
            "changes_count": f"{repo.max_files}+" if count > repo.max_files else str(count),
        }

    @route("GET", r"~/merge_requests/(\d+)/versions")
    def _versions(self, request, repo, number):
        base = repo.pull(number).base
        heads = [] if repo.preparing else repo.git.heads(repo.pull(number).ref)[::-1]
        versions = [{"head_commit_sha": head, "base_commit_sha": repo.merge_base(base, head)} for head in heads]
        return self._paged(request, [{**version, "start_commit_sha": base} for version in versions])

    def _changed(self, repo, number):
        return [] if repo.preparing else repo.diff(repo.pull(number).base, repo.pull(number).head)[: repo.max_files]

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
        return self._paged(request, repo.jobs(sha=sha, project_id=repo.fork_id if request.in_fork else repo.id))

    @route("POST", r"~/statuses/(\w+)")
    def _create_status(self, request, repo, sha):
        sent, project_id = request.json, repo.fork_id if request.in_fork else repo.id
        if not repo.may_write or (request.in_fork and not repo.may_write_fork):
            raise refusal(403, "403 Forbidden")
        if sent["state"] not in ("pending", "running", "success", "failed", "canceled", "skipped"):
            raise Response(400, {"error": "state does not have a valid value"})
        if not repo.has_commit(sha):
            raise refusal(404, "404 Commit Not Found")
        words = {name: sent[name] for name in ("description", "target_url") if name in sent}
        if any(len(text) > 255 for text in words.values()):
            raise refusal(400, {"description": ["is too long (maximum is 255 characters)"]})
        wanted = {name: sent[field] for name, field in (("ref", "ref"), ("id", "pipeline_id")) if field in sent}
        pipeline = repo.find_pipeline(sha=sha, project_id=project_id, **wanted)
        if pipeline is None:
            branches = repo.git.git("for-each-ref", "--format=%(refname:short)", "--contains", sha).split()
            pipeline = repo.add_pipeline(sha, sent.get("ref") or branches[0], project_id=project_id)
        if pipeline["ref"] in repo.protected and not request.in_fork:
            raise refusal(403, "403 Forbidden")
        jobs = repo.jobs(pipeline_id=pipeline["id"], name=sent["name"])
        was = jobs[0]["status"] if jobs else None
        if (was, sent["state"]) in (("pending", "pending"), ("running", "pending"), ("running", "running")):
            event = "enqueue" if sent["state"] == "pending" else "run"
            raise refusal(400, f"Cannot transition status via :{event} from :{was}")
        repo.add_job(pipeline, sent["name"], sent["state"], **words)
        return Response(201, repo.status_log[-1])

    @route("GET", r"~/merge_requests/(\d+)/approvals")
    def _approvals(self, request, repo, number):
        ours = [{"user": self._user(USER_IDS["bot"])}] if int(number) in repo.approved else []
        given = repo.verdicts.get(int(number), {}).items()
        others = [{"user": self._user(id), "approved_at": at} for id, (verdict, at) in given if verdict == "approve"]
        return {"approved_by": ours + others}

    @route("GET", r"~/merge_requests/(\d+)/reviewers")
    def _reviewers(self, request, repo, number):
        state = repo.reviewer_states.get(int(number))
        person = [{"user": self._user(USER_IDS["admin"]), "state": "unreviewed"}]
        ours = [{"user": self._user(USER_IDS["bot"]), "state": state}] if state else []
        others = [
            {"user": self._user(id), "state": "approved" if verdict == "approve" else "requested_changes"}
            for id, (verdict, _) in repo.verdicts.get(int(number), {}).items()
        ]
        return (person if int(number) in repo.reviewed_by_a_person else []) + ours + others

    @route("POST", r"~/merge_requests/(\d+)/approve")
    def _approve(self, request, repo, number):
        pull = repo.pull(number)
        if request.json.get("sha", pull.head) != pull.head:
            raise refusal(409, f"SHA does not match HEAD of source branch: {pull.head}")
        if not repo.may_write or pull.author == "bot" or pull.state == "merged" or int(number) in repo.approved:
            raise refusal(401, "401 Unauthorized")
        repo.approved.add(int(number))
        if int(number) in repo.reviewer_states:
            repo.reviewer_states[int(number)] = "approved"
        return Response(201, self._approvals(request, repo, number))

    @route("POST", r"~/merge_requests/(\d+)/unapprove")
    def _unapprove(self, request, repo, number):
        if int(number) not in repo.approved:
            raise refusal(404, "404 Not found")
        repo.approved.remove(int(number))
        return Response(201, self._approvals(request, repo, number))

    @route("POST", "/api/graphql")
    def _graphql(self, request):
        if "mergeRequests(iids: $iids)" in request.json["query"]:
            return self._head_pipelines(**request.json["variables"])
        found = re.fullmatch(
            r"mutation\(\$input: (\w+)!\) { (\w+)\(input: \$input\) { errors } }", request.json["query"]
        )
        input_type, name, sent = found[1], found[2], request.json["variables"]["input"]
        assert input_type == f"M{name[1:]}Input"
        assert isinstance(sent["iid"], str)
        repo = self.repos[sent["projectPath"]]
        if not repo.may_write:
            denied = "The resource that you are attempting to access does not exist or you don't have permission"
            return {"data": {name: None}, "errors": [{"message": denied}]}
        error = self._mutate(repo, int(sent["iid"]), name, sent)
        return {"data": {name: {"errors": [error] if error else []}}}

    def _head_pipelines(self, path, iids, job):
        repo, nodes = self.repos[path], []
        assert all(isinstance(iid, str) for iid in iids)
        for number in [number for number in repo.pulls if str(number) in iids][:100]:
            if pipeline := repo.diff_head_pipeline(number):
                jobs = [{"status": each["status"].upper()} for each in repo.jobs(pipeline_id=pipeline["id"], name=job)]
                pipeline = {"id": f"gid://gitlab/Ci::Pipeline/{pipeline['id']}", "job": jobs[0] if jobs else None}
            nodes.append({"iid": str(number), "diffHeadSha": repo.pulls[number].head, "headPipeline": pipeline})
        return {"data": {"project": {"mergeRequests": {"nodes": nodes}}}}

    def _mutate(self, repo, number, name, sent):
        states = repo.reviewer_states
        if name == "mergeRequestSetReviewers":
            assert (sent["operationMode"], sent["reviewerUsernames"]) == ("APPEND", [self.logins[USER_IDS["bot"]]])
            if repo.is_paid or number not in repo.reviewed_by_a_person:  # The Free tier silently keeps the first.
                states.setdefault(number, "unreviewed")
        elif number not in states:
            if name == "mergeRequestRequestChanges":  # GitLab writes this before it looks for the reviewer.
                repo.add_note(repo.pulls[number], USER_IDS["bot"], "requested changes", system=True)
            return "Reviewer not found"
        elif name == "mergeRequestRequestChanges":
            states[number] = "requested_changes"
            repo.approved.discard(number)
        elif name == "mergeRequestDestroyRequestedChanges":
            if not repo.is_paid:
                return "Invalid license"
            if states[number] != "requested_changes":
                return "User has not requested changes for this merge request"
            states[number] = "unreviewed"
        else:
            assert (name, sent["userId"]) == ("mergeRequestReviewerRereview", f"gid://gitlab/User/{USER_IDS['bot']}")
            states[number] = "unreviewed"
        return None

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
        return {
            **{name: value for name, value in note.items() if name not in ("user", "discussion")},
            "author": self._user(note["user"]),
        }

    @route("GET", r"~/merge_requests/(\d+)/notes")
    def _notes(self, request, repo, number):
        notes = [self._note_fields(note) for note in repo.pull(number).posts]
        notes = notes if request.query.get("sort") == "asc" else notes[::-1]
        return self._paged(request, notes, lambda note: not note.get("internal"))

    @route("GET", r"~/merge_requests/(\d+)/discussions")
    def _discussions(self, request, repo, number):
        discussions = {}
        for note in repo.pull(number).posts:
            discussions.setdefault(note["discussion"], []).append(self._note_fields(note))
        return self._paged(request, [{"id": key, "notes": notes} for key, notes in discussions.items()])

    @route("POST", r"~/merge_requests/(\d+)/discussions/(\w+)/notes")
    def _create_reply(self, request, repo, number, key):
        pull = repo.pull(number)
        return Response(
            201, self._write(repo, pull, request.json["body"], **repo.as_reply(repo.discussion(pull, key)[0]))
        )

    @route("PUT", r"~/merge_requests/(\d+)/discussions/(\w+)")
    def _resolve(self, request, repo, number, key):
        notes = repo.discussion(repo.pull(number), key)
        if not notes[0]["resolvable"]:
            raise refusal(403, "403 Forbidden")
        for note in notes:
            note["resolved"] = request.json["resolved"]
        return {"id": key, "notes": [self._note_fields(note) for note in notes]}

    @route("GET", "~/members/all")
    def _members(self, request, repo):
        members = [{**self._user(id), "access_level": 30 if name in WRITERS else 20} for name, id in USER_IDS.items()]
        wanted = request.query.get("query", "").lower()
        return self._paged(request, [each for each in members if wanted in each["username"]])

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
        at, base = request.json["position"], repo.pull(number).base
        assert at["position_type"] == "text"
        if (at["start_sha"], at["base_sha"]) != (base, repo.merge_base(base, at["head_sha"])):
            raise refusal(400, _BAD_LINE)
        files = [f for f in repo.diff(base, at["head_sha"]) if (f.old_path, f.path) == (at["old_path"], at["new_path"])]
        files = [file for file in files if len(file.patch) <= repo.max_patch]
        lines = {(line.old, line.new) for file in files for hunk in file.hunks for line in hunk.lines}
        if (at.get("old_line"), at.get("new_line")) not in lines:
            raise refusal(400, _BAD_LINE)
        for end in at.get("line_range", {}).values():
            if not re.fullmatch(r"[0-9a-f]{40}_\d+_\d+", end["line_code"]) or end["type"] not in ("old", "new"):
                raise refusal(400, {"position": ["must be a valid json schema"]})
        note = self._write(repo, repo.pull(number), request.json["body"], type="DiffNote", position=at)
        return Response(201, {"id": f"{note['id']:040x}", "notes": [note]})
