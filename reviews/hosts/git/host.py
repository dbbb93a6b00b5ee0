"""Local git: a pair of revisions is the pull request, and a review is a note on its head commit."""

import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from agent.contract import Check, Issue
from agent.redaction import redact
from reviews.hosts import limits
from reviews.hosts.contributions import MAX_COMMITS, TOO_MANY_COMMITS, coauthors
from reviews.hosts.git import notes
from reviews.hosts.git.command import EMAIL, NAME, Git, Locked, Stored, text_of
from reviews.hosts.protocol import (
    STATUS_CONTEXT,
    Bookmark,
    Branch,
    BranchPush,
    CommitStatus,
    Contributions,
    Enforcement,
    HostDiff,
    HostRefused,
    HostUnavailable,
    ListedRepository,
    Location,
    Message,
    OutgoingReview,
    Person,
    PostedReview,
    Pull,
    PullCommit,
    PullRef,
    Remarks,
    SeenReview,
    Thread,
)
from reviews.hosts.visits import visit

NOTES_REF = "refs/notes/countersign"
ABANDONED_LOCK_SECONDS = 10  # A live git holds it for as long as it takes to write one line.
MAX_FOLDER_BYTES = 8 * 2**20
MAX_SUBJECTS = 100
NOTES_AT_ONCE = 200
_SIGNER = rb"([^<>\n\0]*[^<>\s\0]) <([^<>\n\0]*)> [\d +-]+\n"
# One parent, and no other header, such as an encoding. Git is asked about any commit that is less plain.
_PLAIN_COMMIT = re.compile(rb"tree \w+\nparent (\w+)\nauthor %bcommitter %b\n([^\0]*)" % (_SIGNER, _SIGNER))


class Listing(NamedTuple):
    files: Sequence[str]
    links: Sequence[str]


@lru_cache(maxsize=8)  # A commit's files never change, and reviews mostly share their base.
def _listing_of(folder: str, sha: str) -> Listing:
    entries = Git(folder).run("ls-tree", "-r", "-z", sha, what="The list of files").split(b"\0")
    files, links = (
        [text_of(entry.partition(b"\t")[2]) for entry in entries if entry.startswith(mode)]
        for mode in (b"100", b"120000")
    )
    return Listing(files, links)


def _parents(commit: Stored) -> list[str]:
    return re.findall(r"(?m)^parent (\w+)$", text_of(commit.content.partition(b"\n\n")[0]))


def _pull_commit(sha: str, author: str, author_email: str, by: str, by_email: str, message: str) -> PullCommit:
    authors = (Person(email=author_email, name=author), *coauthors(message))
    return PullCommit(sha, authors, Person(email=by_email, name=by), message.strip())


class LocalGit:
    def __init__(self, location: Location) -> None:
        self._name = location.name
        self._folder = location.url
        self._git = Git(location.url)
        self.merge_base = lru_cache(maxsize=256)(self._find_merge_base)  # Commits never change.

    def check_access(self) -> str:
        store = self._store()
        if not all(os.access(store / part, os.W_OK) for part in ("objects", "refs")):
            raise HostRefused(f"The portal's user cannot write to {store}, where reviews are stored as notes.")
        return "Countersign"

    def describe(self) -> ListedRepository:
        raise HostRefused(f"{self._name} is a folder, and has no id on a host.")

    def default_branch(self) -> Branch | None:
        """A bare repository's HEAD names it. A checkout's HEAD may be the very branch under review, so it does not."""
        is_bare = self._git.layout().is_bare
        pointer, prefix = ("HEAD", "refs/heads/") if is_bare else ("refs/remotes/origin/HEAD", "refs/remotes/origin/")
        named = text_of(self._git.run("symbolic-ref", "--quiet", pointer, may_find_nothing=True)).strip()
        names = filter(None, [named.removeprefix(prefix), "main", "master"])
        refs = [(name, f"{at}{name}^{{commit}}") for name in names for at in ("refs/heads/", "refs/remotes/origin/")]
        found = zip(refs, self._git.objects(*(ref for _, ref in refs)), strict=True)
        return next((Branch(name, commit.id) for (name, _), commit in found if commit), None)

    def branch_tip(self, name: str) -> str:
        (tip,) = self._commits(name)
        return tip.id if tip else ""

    def protected_branches(self) -> Sequence[Branch]:
        return ()

    def enforcement(self, branch: str) -> Enforcement:
        return Enforcement(None, "Git has no protected branches. Only the command `countersign gate` can hold a merge.")

    def pushes_to(self, branch: str) -> Iterator[BranchPush]:
        return iter(())

    def members(self) -> Sequence[Person]:
        return ()

    def person(self, login: str) -> Person | None:
        return None

    def _store(self) -> Path:
        return self._git.layout().store

    @property
    def _without_checkout(self) -> Git:
        """A git that sees no files and no index, whose .gitattributes could mark a branch's own code as binary."""
        return Git(str(self._store()), GIT_DIR=".", GIT_INDEX_FILE="no-index")

    @visit()
    def fetch_pull(self, ref: PullRef) -> Pull:
        """Reads a pair of revisions. A head that does not exist gives a closed pull request with no `head_sha`."""
        base, head = self._commits(ref.base_ref, ref.head_ref)
        if head is None:
            missing = f"{self._name} has no branch or revision {ref.head_ref!r}"
            return Pull(ref, "closed", "", base.id if base else "", missing)
        if base is None:
            raise HostRefused(f"{self._name} has no branch or revision {ref.base_ref!r}.")
        base_sha, head_sha = base.id, head.id
        headers, _, message = text_of(head.content).partition("\n\n")
        title, _, description = redact(message).strip().partition("\n")
        author = re.search(r"^author (.*?) ?<.*> (\d{1,10}) ", headers, re.M)
        pull = Pull(
            ref,
            state="open",
            head_sha=head_sha,
            base_sha=base_sha,
            title=title.strip() or ref.head_ref,
            description=description.strip(),
            author=author[1] if author else "",
            author_is_bot=bool(author and author[1].endswith("[bot]")),
            created_at=datetime.fromtimestamp(int(author[2]), UTC) if author else None,
        )
        merge_base = self.merge_base(base_sha, head_sha)
        if merge_base == head_sha:
            return self._as_merged(pull)
        pull = replace(pull, merge_base=merge_base)
        if _parents(head) == [merge_base]:
            return pull
        return self._with_all_subjects(pull)

    def _with_all_subjects(self, pull: Pull) -> Pull:
        """Describes a branch of several commits by all their subjects. The last is often only "fix lint"."""
        listed = self._rev_list(
            "--no-merges", "--reverse", "--topo-order", "--format=%s", pull.head_sha, f"^{pull.base_sha}"
        )
        subjects = [redact(subject).strip() for subject in listed if subject.strip()]
        if not subjects:
            return pull
        if len(subjects) == 1:
            return replace(pull, title=subjects[0])
        lines = [f"- {subject}" for subject in subjects[:MAX_SUBJECTS]]
        if len(subjects) > MAX_SUBJECTS:
            lines.append(f"- and {len(subjects) - MAX_SUBJECTS} more")
        description = "\n".join([*lines, "", pull.description]).strip()
        return replace(pull, title=f"{subjects[0]} (first of {len(subjects)} commits)", description=description)

    def _as_merged(self, pull: Pull) -> Pull:
        """Finds the commit that brought the head into the base. A fast-forward leaves no trace of who or when."""
        since_head = pull.base_sha, f"^{pull.head_sha}"
        descendants = set(self._rev_list("--ancestry-path", "--format=%H", *since_head))
        for line in self._rev_list("--first-parent", "--reverse", "--format=%H:%P:%ct:%cn", *since_head):
            sha, parents, seconds, name = line.split(":", 3)
            if sha in descendants:
                if parents.startswith(pull.head_sha):
                    break
                merged_at = datetime.fromtimestamp(int(seconds), UTC) if 0 < len(seconds) <= 10 else None
                return replace(pull, state="merged", merge_sha=sha, merged_by=name, merged_at=merged_at)
        return replace(pull, state="merged", merge_sha=pull.head_sha)

    def _rev_list(self, *arguments: str) -> list[str]:
        """Returns one line for each commit, as a `--format` among the arguments gives it."""
        lines = text_of(self._git.run("rev-list", *arguments, "--", what="The list of commits")).split("\n")
        return [line for line in lines if line and not re.fullmatch(r"commit [0-9a-f]{40,64}", line)]

    def _commits(self, *names: str) -> list[Stored | None]:
        for name in names:
            # A colon would make the name that of a file, or a search of every commit's message.
            if not name.strip() or len(name) > 1000 or not name.isprintable() or ":" in name:
                raise HostRefused(f"{name[:80]!r} is not a branch or revision.")
        # The branch is asked for first, because git would prefer a tag of the same name.
        found = self._git.objects(*(f"{at}{name.strip()}^{{commit}}" for name in names for at in ("refs/heads/", "")))
        return [branch or revision for branch, revision in zip(found[::2], found[1::2], strict=True)]

    def parents_of(self, sha: str) -> list[str]:
        """As the commit itself names them, whether or not they were fetched."""
        (commit,) = self._git.objects(limits.commit_id(sha))
        if commit is None:
            raise HostUnavailable(f"The commit {sha[:12]} went missing while it was read.")
        return _parents(commit)

    def _find_merge_base(self, base_sha: str, head_sha: str) -> str:
        ids = limits.commit_id(base_sha), limits.commit_id(head_sha)
        base, head = self._git.objects(*ids)
        if base and head and _parents(head) == [base_sha]:
            return base_sha
        if found := self._git.run("merge-base", *ids, may_find_nothing=True).strip():
            return found.decode()
        raise HostRefused(f"The base and the head share no history in {self._name}. Is it a shallow clone?")

    def open_pulls(self) -> Sequence[Pull]:
        return ()

    def merged_pulls(self, since: datetime) -> list[Pull]:
        return []

    def can_write_statuses(self) -> bool:
        return False

    def set_status(
        self, sha: str, status: CommitStatus, ref: str = "", context: str = STATUS_CONTEXT, *, is_new: bool = False
    ) -> None:
        raise HostRefused("A local repository has no commit statuses.")

    def own_statuses(self, sha: str, ref: str = "") -> Mapping[str, CommitStatus]:
        return {}

    def lift_verdict(self, pull: Pull, review_id: str, message: str) -> None:
        """Does nothing: a note has a review's words, and git has no verdicts of its own."""

    def threads(self, pull: Pull, bookmark: Bookmark | None = None) -> Sequence[Thread]:
        return ()

    def find_reply(self, pull: Pull, marker: str) -> Message | None:
        return None

    def reply(self, pull: Pull, thread: Thread, body: str, marker: str) -> Message:
        raise HostRefused("A local repository has no threads.")

    def resolve(self, pull: Pull, thread: Thread, *, undo: bool = False) -> bool:
        return False

    def comments(self, pull: Pull, since: datetime) -> Sequence[Message]:
        return ()

    def remarks(self, pull: Pull) -> Remarks:
        return Remarks(())

    def fetch_issue(self, number: int) -> Issue:
        raise HostRefused("Local git has no issues.")

    def may_push(self, login: str) -> bool:
        return False

    def fetch_diff(self, pull: Pull) -> HostDiff:
        start = pull.merge_base or self.merge_base(pull.base_sha, pull.head_sha)
        return HostDiff(self.diff_between(start, pull.head_sha))

    def diff_between(self, old_sha: str, new_sha: str, paths: Sequence[str] = (), limit: int | None = None) -> str:
        options = ("-r", "-p", "--find-renames", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none")
        command = ("diff-tree", *options, limits.commit_id(old_sha), limits.commit_id(new_sha), "--", *paths)
        return text_of(self._without_checkout.run(*command, limit=limit or limits.MAX_DIFF_BYTES, what="The diff"))

    def fetch_contributions(self, pull: Pull) -> Contributions:
        """Git keeps no record of who pushed. People are as the commits name them, whatever a .mailmap says."""
        head, start = limits.commit_id(pull.head_sha), limits.commit_id(pull.merge_base or pull.base_sha)
        (stored,) = self._git.objects(head)
        if stored and (only := _PLAIN_COMMIT.fullmatch(stored.content)) and only[1].decode() == start:
            return Contributions([_pull_commit(head, *map(text_of, only.groups()[1:]))])
        options = ("--topo-order", f"--max-count={MAX_COMMITS + 1}", "--encoding=UTF-8")
        layout = "--format=%x00%an%x00%ae%x00%cn%x00%ce%x00%B%x00"  # After git's own line, which names the commit.
        listed = self._git.run("rev-list", *options, layout, head, f"^{start}", "--", what="The list of commits")
        fields = [text_of(field) for field in listed.split(b"\0")[:-1]]
        commits = [_pull_commit(fields[at].split()[1], *fields[at + 1 : at + 6]) for at in range(0, len(fields), 6)]
        return Contributions(commits[:MAX_COMMITS][::-1], gap=TOO_MANY_COMMITS if len(commits) > MAX_COMMITS else "")

    def fetch_checks(self, pull: Pull) -> Sequence[Check]:
        return ()

    def read_file(self, sha: str, path: str) -> bytes | None:
        if not limits.is_plain_path(path) or re.search("[\r\n]", path):
            return None
        folder, _, name = path.rpartition("/")
        names = limits.commit_id(sha), f"{sha}:{folder}", f"{sha}:{path}"
        try:
            commit, tree, file = self._git.objects(*names, limit=limits.MAX_FILE_BYTES + MAX_FOLDER_BYTES)
        except limits.TooLarge:
            return None
        if commit is None:
            raise HostRefused(f"{self._name} no longer has the commit {sha[:12]}.")
        # Only its folder's entry tells a file from a symbolic link.
        if tree and file and re.search(rb"100[0-7]{3} %s\0" % re.escape(name.encode()), tree.content):
            return file.content if len(file.content) <= limits.MAX_FILE_BYTES else None
        return None

    def git_remote(self) -> None:
        return None

    def list_files(self, sha: str) -> Sequence[str]:
        if self._git.objects(limits.commit_id(sha)) == [None]:
            raise HostRefused(f"{self._name} no longer has the commit {sha[:12]}.")
        return self._listing(sha).files

    def _listing(self, sha: str) -> Listing:
        return _listing_of(self._folder, limits.commit_id(sha))

    def find_review(self, pull: Pull, marker: str) -> PostedReview | None:
        return next((PostedReview(seen.id, "") for seen in self.own_reviews(pull) if seen.marker == marker), None)

    def post_review(self, pull: Pull, review: OutgoingReview) -> PostedReview:
        """Appends to the head's note. `git notes` would overwrite what another writer has stored since it began."""
        (tip,) = self._git.objects(NOTES_REF)
        place, note = self._note(pull.head_sha, tip.id if tip else NOTES_REF)
        text = b"\n".join(filter(None, [note, notes.write(review).encode()]))
        lines = (
            f"commit {NOTES_REF}",
            f"committer {NAME} <{EMAIL}> now",
            "data <<END\nAdd a signed review\nEND",
            *([f"from {tip.id}"] if tip else []),
            f"M 100644 inline {place}",
            f"data {len(text)}\n",
        )
        store = partial(self._git.run, "fast-import", "--quiet", "--date-format=now")
        commit = "\n".join(lines).encode() + text
        try:
            store(stdin=commit)
        except Locked:
            if not self._remove_abandoned_lock():
                raise
            store(stdin=commit)
        if posted := self.find_review(pull, review.marker):
            return posted
        raise HostUnavailable(f"Another program overwrote {NOTES_REF} in {self._name}.", retry_after=1)

    def _note(self, sha: str, notes_commit: str = NOTES_REF) -> tuple[str, bytes]:
        """The path and text of a commit's note. Git splits its id into more folders as notes grow in number."""
        sha = limits.commit_id(sha)
        places = ["".join(f"{sha[at : at + 2]}/" for at in range(0, cut, 2)) + sha[cut:] for cut in range(0, 10, 2)]
        found = zip(places, self._git.objects(*(f"{notes_commit}:{place}" for place in places)), strict=True)
        return next(((place, note.content) for place, note in found if note), (places[1], b""))

    def _remove_abandoned_lock(self) -> bool:
        """Removes the lock that a killed git left on the notes ref, which no git ever does. Tells whether it did."""
        lock = self._store() / f"{NOTES_REF}.lock"
        with suppress(OSError):
            if time.time() - lock.stat().st_mtime > ABANDONED_LOCK_SECONDS:
                lock.unlink()
                return True
        return False

    def own_reviews(self, pull: Pull) -> Sequence[SeenReview]:
        """Lists the reviews on `pull.head_sha`: a note belongs to a commit, not to a pair of branches."""
        return notes.read(text_of(self._note(pull.head_sha)[1]), pull.head_sha) if pull.head_sha else ()

    def all_reviews(self) -> dict[str, Sequence[SeenReview]]:
        """Reads every note under our ref, by the id of the commit that it is on."""
        listed = [line.split() for line in self._git.run("notes", "--ref", NOTES_REF, "list").decode().splitlines()]
        found: dict[str, Sequence[SeenReview]] = {}
        for start in range(0, len(listed), NOTES_AT_ONCE):
            blobs, commits = zip(*listed[start : start + NOTES_AT_ONCE], strict=True)
            for commit, note in zip(commits, self._git.objects(*blobs), strict=True):
                if note is None:
                    raise HostRefused(f"{self._name} has lost the text of the note on {commit[:12]}.")
                found[commit] = notes.read(text_of(note.content), commit)
        return found
