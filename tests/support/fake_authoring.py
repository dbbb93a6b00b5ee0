"""The fake GitHub and GitLab, with the routes by which an author commits, opens, rebases and merges.

A token acts as someone with `user=USER_IDS[...]`, and `role` is theirs in the host's own word. Like the real hosts,
both work out a rebase, and whether a pull request can be merged, only after they have been asked.
"""

import re
from collections import Counter
from urllib.parse import unquote

from tests.support.fake_forge import USER_IDS, refusal, route
from tests.support.fake_github import FakeGitHub
from tests.support.fake_gitlab import FakeGitLab
from tests.support.wire import Response


class Authoring:
    def __init__(self, **options):
        self._looks = Counter()
        self.approvals_needed = 0
        self.needs_resolved_threads = False
        super().__init__(**options)

    def _is_checked(self, repo, pull):
        """False at the first look after each change of its head or its base."""
        self._looks[key := (repo.id, pull.head, pull.ref)] += 1
        return self._looks[key] > 1

    def _loose_commit(self, repo, files, **options):
        sha = repo.git.commit("loose", files, **options)
        repo.git.delete_branch("loose")
        return sha

    def _land(self, repo, pull, how, message):
        made = {"merge": pull.head} if how == "merge" else {}
        base, tree = pull.ref.base_ref, repo.git.merged_tree(pull.ref.base_ref, pull.head)
        sha = (
            self._loose_commit(repo, {}, parent=base, tree=tree, message=message, **made) if how != "ff" else pull.head
        )
        repo._mark_merged(pull, sha, how, "author")
        return repo._move(base, sha, "author", "pr_merge")

    def _history(self, repo, sha):
        return repo.commits(f"{sha}^{{tree}}", sha)[::-1]  # A tree stops nothing.

    def _lacks_approval(self, repo, pull):
        return self.approvals_needed > (repo.verdict(pull.ref) == "approve")


class AuthoredGitHub(Authoring, FakeGitHub):
    allows = None  # The one flag for a way to merge that is set, if not all are.

    def _sees(self, request, repo):
        has_scope = "repo" in (request.grant or {}).get("scopes", "repo").split(", ")
        return super()._sees(request, repo) and (has_scope or not repo.is_private)

    def _check_permission(self, request, repo, path):
        super()._check_permission(request, repo, "/git" if path.endswith("/merge") else path)
        if (request.grant or {}).get("role") == "read" and request.method != "GET":
            raise refusal(404, "Not Found")

    @route("GET", "/user")
    def _whoami(self, request):
        return Response(200, super()._whoami(request), {"X-GitHub-Enterprise-Version": "3.17.4"})

    def _repository_fields(self, repo):
        flags = ("allow_merge_commit", "allow_squash_merge", "allow_rebase_merge")
        return super()._repository_fields(repo) | {flag: self.allows in (None, flag) for flag in flags}

    @route("GET", "~/commits")
    def _list_commits(self, request, repo):
        commits = self._history(repo, request.query.get("sha", repo.base))
        return self._listed(request, "Commit", [*map(self._commit_fields, commits)])

    @route("GET", r"~/git/commits/(\w+)")
    def _git_commit(self, request, repo, sha):
        return self._as("GitCommit", sha=sha, tree={"sha": repo.git.git("rev-parse", f"{sha}^{{tree}}")})

    @route("POST", "~/git/trees")
    def _create_tree(self, request, repo):
        sent = self._body(request, "ReposOwnerRepoGitTreesPostBody")
        files = {entry["path"]: entry["content"] for entry in sent["tree"]}
        sha = self._loose_commit(repo, files, parent="", tree=sent["base_tree"])
        return Response(201, self._as("GitTree", sha=repo.git.git("rev-parse", f"{sha}^{{tree}}")))

    @route("POST", "~/git/commits")
    def _create_commit(self, request, repo):
        sent = self._body(request, "ReposOwnerRepoGitCommitsPostBody")
        sha = self._loose_commit(repo, {}, parent=sent["parents"][0], tree=sent["tree"], message=sent["message"])
        return Response(201, self._as("GitCommit", sha=sha))

    @route("POST", "~/git/refs")
    def _create_ref(self, request, repo):
        sent = self._body(request, "ReposOwnerRepoGitRefsPostBody")
        repo._move(sent["ref"].removeprefix("refs/heads/"), sent["sha"], "author")
        return Response(201, self._as("GitRef", ref=sent["ref"], object={"sha": sent["sha"]}))

    @route("PATCH", "~/git/refs/heads/(.+)")
    def _update_ref(self, request, repo, name):
        sent = self._body(request, "ReposOwnerRepoGitRefsRefPatchBody")
        if not (sent.get("force") or repo.git.is_ancestor(repo.branches[name], sent["sha"])):
            raise refusal(422, "Update is not a fast forward")
        repo._move(name, sent["sha"], "author")
        return self._as("GitRef", ref=f"refs/heads/{name}", object={"sha": sent["sha"]})

    @route("DELETE", "~/git/refs/heads/(.+)")
    def _delete_ref(self, request, repo, name):
        if name not in repo.branches:
            raise refusal(422, "Reference does not exist")
        repo.delete_branch(name)
        return Response(204)

    @route("POST", "~/pulls")
    def _create_pull(self, request, repo):
        sent = self._body(request, "ReposOwnerRepoPullsPostBody")
        ref = repo.open_pull(title=sent["title"], base=sent["base"], branch=sent["head"])
        return Response(201, self._as("PullRequest", **self._pull_fields(repo, repo.pull(ref.number))))

    @route("GET", r"~/pulls/(\d+)")
    def _pull(self, request, repo, number):
        shown = super()._pull(request, repo, number)
        is_read = isinstance(shown, dict) and self._is_checked(repo, repo.pull(number))
        return {**shown, "mergeable": is_read or None} if isinstance(shown, dict) else shown

    @route("PATCH", r"~/pulls/(\d+)")
    def _update_pull(self, request, repo, number):
        pull, sent = repo.pull(number), self._body(request, "ReposOwnerRepoPullsPullNumberPatchBody")
        repo.retarget(pull.ref, sent["base"]) if "base" in sent else repo.close(pull.ref)
        return self._as("PullRequest", **self._pull_fields(repo, pull))

    @route("PUT", r"~/pulls/(\d+)/merge")
    def _merge(self, request, repo, number):
        pull, sent = repo.pull(number), self._body(request, "ReposOwnerRepoPullsPullNumberMergePutBody")
        if sent["sha"] != pull.head:
            raise refusal(409, "Head branch was modified. Review and try the merge again.")
        flag = {"merge": "allow_merge_commit"}.get(sent["merge_method"], f"allow_{sent['merge_method']}_merge")
        if self.allows not in (None, flag):
            raise refusal(405, "Such merges are not allowed on this repository.")
        base, shown = pull.ref.base_ref, repo.statuses(pull.head)
        classic = [] if request.grant.get("role") == "admin" else repo.protections.get(base, [])
        broken = [
            f'Required status check "{name}" is {"pending" if name in shown else "expected"}.'
            for name in (*classic, *repo.rulesets.get(base, []))
            if name not in shown or shown[name].state != "success"
        ]
        if self._lacks_approval(repo, pull):
            broken.append("At least 1 approving review is required by reviewers with write access.")
        if self.needs_resolved_threads and {each["id"] for each in repo.first_comments(pull)} - repo.resolved:
            broken.append("A conversation must be resolved before this pull request can be merged.")
        if broken:
            raise refusal(405, "\n\n".join(["Repository rule violations found"] * (base in repo.rulesets) + broken))
        sha = self._land(repo, pull, sent["merge_method"], sent["commit_title"])
        return self._as("PullRequestMergeResult", sha=sha, merged=True)


class AuthoredGitLab(Authoring, FakeGitLab):
    merge_method = "merge"  # Or "ff".
    can_request_changes = True  # False on older releases.
    rebase_fails = False

    def __init__(self):
        self._rebasing, self._merge_errors = Counter(), {}
        super().__init__()

    def respond_as_api(self, request):
        request.grant = self.tokens.get(request.headers.get("authorization", "").partition(" ")[2], {})
        request.user = request.grant.get("user", USER_IDS["bot"])
        role, is_note = request.grant.get("role"), request.path.endswith("/notes")
        is_code = re.search(r"/(repository|merge_requests)\b", request.path)
        if (role == "guest" and is_code) or (role == "reporter" and request.method != "GET" and not is_note):
            raise refusal(403, "403 Forbidden")
        return super().respond_as_api(request)

    @route("GET", "/user")
    def _whoami(self, request):
        return self._user(request.user)

    @route("GET", "/version")
    def _version(self, request):
        return {"version": "18.4.1-ee", "revision": "0a1b2c3d"}

    def _mutate(self, repo, number, name, sent):
        if name == "mergeRequestRequestChanges" and not self.can_request_changes:
            raise Response(200, {"errors": [{"message": f"Field '{name}' doesn't exist on type 'Mutation'"}]})
        return super()._mutate(repo, number, name, sent)

    @route("GET", "~/repository/commits")
    def _commits(self, request, repo):
        if ".." in request.query["ref_name"]:
            return super()._commits(request, repo)
        commits = self._history(repo, request.query["ref_name"])
        return self._paged(
            request, [{"id": c.sha, "parent_ids": c.parents.split(), "message": c.message} for c in commits]
        )

    @route("POST", "~/repository/commits")
    def _create_commit(self, request, repo):
        sent = request.json
        files = {each["file_path"]: each["content"] for each in sent["actions"] if each["action"] == "create"}
        sha = self._loose_commit(repo, files, parent=sent["start_branch"], message=sent["commit_message"])
        return Response(201, {"id": repo._move(sent["branch"], sha, "author")})

    @route("DELETE", "~/repository/branches/([^/]+)")
    def _delete_branch(self, request, repo, name):
        repo.delete_branch(self._branch(request, repo, unquote(name))["name"])
        return Response(204)

    @route("POST", "~/merge_requests")
    def _create_request(self, request, repo):
        sent = request.json
        ref = repo.open_pull(title=sent["title"], base=sent["target_branch"], branch=sent["source_branch"])
        return Response(201, self._request_fields(repo, repo.pull(ref.number)))

    @route("PUT", r"~/merge_requests/(\d+)")
    def _update_request(self, request, repo, number):
        pull, sent = repo.pull(number), request.json
        repo.close(pull.ref) if sent.get("state_event") == "close" else repo.retarget(pull.ref, sent["target_branch"])
        return self._request_fields(repo, pull)

    @route("POST", r"~/merge_requests/(\d+)/discussions/(\w+)/notes")
    def _create_reply(self, request, repo, number, key):
        created = super()._create_reply(request, repo, number, key)
        repo.pull(number).posts[-1]["user"] = request.user
        return Response(201, {**created.body, "author": self._user(request.user)})

    @route("PUT", r"~/merge_requests/(\d+)/rebase")
    def _rebase(self, request, repo, number):
        self._rebasing[repo.id, int(number)] = 2
        return Response(202, {"rebase_in_progress": True})

    @route("GET", r"~/merge_requests/(\d+)")
    def _request(self, request, repo, number):
        pull, key = repo.pull(number), (repo.id, int(number))
        if self._rebasing[key] == 1 and self.rebase_fails:
            self._merge_errors[key] = "Rebase failed: Rebase locally, resolve all conflicts, then push the branch."
        elif self._rebasing[key] == 1:
            repo.rebase(pull.ref)
        self._rebasing -= Counter([key])
        status = self._merge_status(repo, pull) if self._is_checked(repo, pull) else "checking"
        more = {"detailed_merge_status": status, "merge_error": self._merge_errors.get(key)}
        if "include_rebase_in_progress" in request.query:
            more["rebase_in_progress"] = key in self._rebasing
        return super()._request(request, repo, number) | more

    def _merge_status(self, repo, pull):
        ci = (repo.diff_head_pipeline(pull.ref.number) or {}).get("status")
        is_unresolved = any(note["resolvable"] and not note.get("resolved") for note in pull.posts)
        reasons = {
            "not_open": pull.state != "open",
            "discussions_not_resolved": self.needs_resolved_threads and is_unresolved,
            "requested_changes": repo.is_paid and repo.verdict(pull.ref) == "request_changes",
            "not_approved": self._lacks_approval(repo, pull),
            "ci_still_running" if ci in ("pending", "running") else "ci_must_pass": (
                any(repo.protections.values()) and ci != "success"
            ),
        }
        return next((reason for reason, holds in reasons.items() if holds), "mergeable")

    @route("PUT", r"~/merge_requests/(\d+)/merge")
    def _merge(self, request, repo, number):
        pull, sent = repo.pull(number), request.json
        if pull.ref.base_ref in repo.protections and request.grant.get("role") == "developer":
            raise refusal(401, "401 Unauthorized")
        if sent["sha"] != pull.head:
            raise refusal(409, f"SHA does not match HEAD of source branch: {pull.head}")
        if not self._is_checked(repo, pull) or self._merge_status(repo, pull) != "mergeable":
            raise refusal(405, "405 Method Not Allowed")
        self._land(repo, pull, self.merge_method, sent["merge_commit_message"])
        return self._request_fields(repo, pull)
