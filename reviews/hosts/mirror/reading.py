"""Reads and searches the commits of a mirror or of a local repository."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache

from agent.files.encodings import decode, is_wide
from reviews.hosts import limits
from reviews.hosts.git.command import Git, text_of
from reviews.hosts.git.host import LocalGit
from reviews.hosts.mirror.replaying import Changes, Replay, changes_in, replay_in
from reviews.hosts.protocol import HostRefused, HostUnavailable, Location

MAX_BATCH_BYTES = 24 * 2**20
MAX_COMMIT_BYTES = 8 * 2**20  # Of one commit's diff.
MAX_MERGED_NAMES_BYTES = 100_000  # They go on a command line.


class CommitReader(LocalGit):
    def __init__(self, name: str, folder: str) -> None:
        super().__init__(Location("git", name, folder))
        self.listing = lru_cache(2)(self._listing)
        self._wide_texts = lru_cache(1)(self._read_wide_texts)

    @cached_property
    def _searching(self) -> Git:
        """With no work tree or index, no .gitattributes can mark a file as binary and so hide it from a search."""
        return Git(str(self._store()), GIT_DIR=".", GIT_INDEX_FILE="no-index", GIT_LITERAL_PATHSPECS="0")

    def read_file(self, sha: str, path: str) -> bytes | None:
        content = super().read_file(sha, path)
        if content is None:
            self._sizes(sha, [path])
        return content

    def read_blobs(self, sha: str, paths: Sequence[str]) -> dict[str, bytes]:
        """The contents of files, or the targets of links. What is too large, alone or in total, is left out."""
        wanted, room = [], MAX_BATCH_BYTES
        for path, size in self._sizes(sha, paths).items():
            if size <= min(limits.MAX_FILE_BYTES, room):
                wanted.append(path)
                room -= size
        found = self._git.objects(*(f"{sha}:{path}" for path in wanted))
        if None in found:
            raise HostUnavailable(f"Files of {sha[:12]} went missing while they were read.")
        return {path: blob.content for path, blob in zip(wanted, found, strict=True) if blob}

    def _sizes(self, sha: str, paths: Sequence[str]) -> dict[str, int]:
        """Raises HostError for a lost file, which git answers for as it does for one that the commit never had."""
        plain = list(dict.fromkeys(filter(_is_one_line, paths)))
        lines = self._git.headings(*(f"{limits.commit_id(sha)}:{path}" for path in plain))
        answers = {path: line.rstrip() for path, line in zip(plain, lines, strict=True)}
        missing = {path for path, answer in answers.items() if answer.endswith(b" missing")}
        if missing and any(not missing.isdisjoint(listed) for listed in self.listing(sha)):
            raise HostUnavailable(f"Files of {sha[:12]} went missing while they were read.")
        return {path: int(blob[1]) for path, each in answers.items() if (blob := re.fullmatch(rb"blob (\d+)", each))}

    def replay(self, *, merge_base: str, head: str, onto: str) -> Replay:
        if onto != merge_base:
            return replay_in(self._store(), merge_base=merge_base, head=head, onto=onto)
        (commit,) = self._git.objects(f"{limits.commit_id(head)}^{{commit}}")
        if commit is None:
            raise HostRefused(f"{self._name} no longer has the commit {head[:12]}.")
        return Replay(commit.content.split(maxsplit=2)[1].decode())

    def changes_since(self, *, merge_base: str, head: str, onto: str, new_head: str) -> Changes:
        return changes_in(self._store(), merge_base=merge_base, head=head, onto=onto, new_head=new_head)

    def message_of(self, sha: str) -> str:
        (commit,) = self._git.objects(limits.commit_id(sha))
        if commit is None:
            raise HostUnavailable(f"The commit {sha[:12]} went missing while it was read.")
        return text_of(commit.content).partition("\n\n")[2]

    def commits_between(self, base: str, head: str, most: int) -> dict[str, list[str]]:
        """The newest commits that only the head has, oldest first, each with those of its parents that are here."""
        between = limits.commit_id(head), f"^{limits.commit_id(base)}"
        listed = self._rev_list("--parents", "--topo-order", "--reverse", f"--max-count={most}", *between)
        return {sha: parents for sha, *parents in map(str.split, listed)}

    def share_history(self, base: str, head: str) -> bool:
        return bool(self._git.run("merge-base", limits.commit_id(base), limits.commit_id(head), may_find_nothing=True))

    def diff_from(self, old: str, new: str) -> str:
        return self.diff_between(old or self._empty_tree(), new)

    def _empty_tree(self) -> str:
        return self._git.run("hash-object", "-t", "tree", "--stdin").decode().strip()

    def diffs_of(self, sha: str, parents: Sequence[str]) -> dict[str, str]:
        """The commit's diff against each parent. For a merge, only in the files that differ from them all."""
        parents = parents or [self._empty_tree()]
        paths: list[str] = []
        if len(parents) > 1:
            command = ("diff-tree", "-r", "-c", "-z", "--name-only", "--no-commit-id", "--stdin")
            asked = f"{sha} {' '.join(parents)}\n".encode()
            names = self._git.run(*command, stdin=asked, limit=MAX_MERGED_NAMES_BYTES, what="The merge")
            if not (paths := [os.fsdecode(name) for name in names.split(b"\0") if name]):
                return dict.fromkeys(parents, "")
        return {parent: self.diff_between(parent, sha, paths, MAX_COMMIT_BYTES // len(parents)) for parent in parents}

    def files_containing(self, sha: str, text: str) -> list[str]:
        """The text files that hold one line of text, in any letter case."""
        # Git folds only ASCII letters here, so the usual cases of other letters are spelled out.
        spellings = [text] if text.isascii() else [text, text.lower(), text.upper(), text.title(), text.capitalize()]
        found = self._grep(sha, sorted(set(spellings)), "--ignore-case", "--files-with-matches")
        wide = (path for path, whole in self._wide_texts(sha).items() if text.casefold() in whole.casefold())
        return list(dict.fromkeys([*_paths_in(found, sha), *wide]))

    def _read_wide_texts(self, sha: str, seconds: float | None = None) -> dict[str, str]:
        """The UTF-16 files. Git takes them for binary, but can find their byte order mark."""
        marks = "^\udcff\udcfe", "^\udcfe\udcff"  # The bytes FF and FE.
        found = self._grep(sha, marks, "--text", "--basic-regexp", "--files-with-matches", seconds=seconds)
        blobs = self.read_blobs(sha, _paths_in(found, sha)) if found else {}
        return {path: decode(blob) or "" for path, blob in blobs.items() if is_wide(blob)}

    def files_naming(self, sha: str, words: Sequence[str], endings: Sequence[str] = ()) -> dict[str, list[str]]:
        """For each word, the text files that hold it as a whole word. `endings`, such as ".py", narrow the search."""
        globs = [f":(icase)*{ending}" for ending in endings]
        found = self._grep(sha, words, "--word-regexp", "--only-matching", globs=globs)
        files: dict[str, dict[str, None]] = defaultdict(dict)
        for name, word in re.findall(rb"([^\0]*)\0(.*)\n", found):
            files[text_of(word)][text_of(name[len(sha) + 1 :])] = None
        for path, whole in self._wide_texts(sha).items():
            if not endings or any(fnmatchcase(path.lower(), f"*{ending.lower()}") for ending in endings):
                for word in (word for word in words if _holds_word(whole, word)):
                    files[word][path] = None
        return {word: list(paths) for word, paths in files.items()}

    def files_with_word(self, sha: str, word: str, *, any_case: bool, seconds: float) -> list[str]:
        """As `files_naming`, for someone who is waiting: it leaves each file at its first match, and gives up early."""
        options = ["--word-regexp", "--files-with-matches", *(["--ignore-case"] if any_case else [])]
        found = self._grep(sha, [word], *options, seconds=seconds)
        wide = (path for path, whole in self._wide_texts(sha, seconds).items() if _holds_word(whole, word, any_case))
        return [*_paths_in(found, sha), *wide]

    def _grep(
        self, sha: str, patterns: Sequence[str], *options: str, globs: Sequence[str] = (), seconds: float | None = None
    ) -> bytes:
        # The `--no-` options undo whatever a local repository's configuration sets.
        plain = ("--no-color", "--no-line-number", "--no-column", "--no-textconv", "--no-recurse-submodules")
        command = ("grep", "-I", "-z", "--fixed-strings", *plain, *options, "-f", "-", limits.commit_id(sha), "--")
        asked = "\n".join(patterns).encode(errors="surrogateescape")
        return self._searching.run(
            *command, *globs, stdin=asked, what="The search's result", may_find_nothing=True, seconds=seconds
        )


def _paths_in(found: bytes, sha: str) -> list[str]:
    return [text_of(name[len(sha) + 1 :]) for name in found.split(b"\0")[:-1]]


def _holds_word(text: str, word: str, any_case: bool = False) -> bool:
    if any_case:
        text, word = text.casefold(), word.casefold()
    return word in text and bool(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text))


def _is_one_line(path: str) -> bool:
    return limits.is_plain_path(path) and not re.search("[\r\n]", path)
