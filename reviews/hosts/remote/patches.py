"""Builds a git diff from a host's list of changed files, which has hunks but no headers."""

from agent.diff.model import FileStatus
from reviews.hosts import limits
from reviews.hosts.protocol import HostDiff


def _quoted(path: str) -> str:
    if path.isprintable() and not {'"', "\\", " "} & set(path):
        return path
    escaped = (chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}" for byte in path.encode())
    return f'"{"".join(escaped)}"'


def file_patch(status: FileStatus, old_path: str, path: str, hunks: str, old_mode: str = "", mode: str = "") -> str:
    old, new = _quoted(f"a/{old_path}"), _quoted(f"b/{path}")
    lines = [f"diff --git {old} {new}"]
    if status == "added":
        old = "/dev/null"
        lines.append(f"new file mode {mode or 100644}")
    elif status == "deleted":
        new = "/dev/null"
        lines.append(f"deleted file mode {old_mode or 100644}")
    elif old_mode != mode:
        lines += [f"old mode {old_mode}", f"new mode {mode}"]
    elif mode:
        lines.append(f"index 0000000..0000000 {mode}")
    if status in ("renamed", "copied"):
        verb = "rename" if status == "renamed" else "copy"
        lines += [f"{verb} from {_quoted(old_path)}", f"{verb} to {_quoted(path)}"]
    if hunks.startswith("Binary files "):
        lines.append(f"Binary files {old} and {new} differ")
    elif hunks:
        lines += [f"--- {old}", f"+++ {new}", hunks.removesuffix("\n")]
    return "\n".join(lines) + "\n"


class DiffBuilder:
    def __init__(self) -> None:
        self._patches: dict[tuple[str, bool], str] = {}  # By path, and whether it is deleted.
        self._size = 0
        self.gaps: dict[str, str] = {}

    def add(self, path: str, patch: str, gap: str = "") -> None:
        """Adds a file's patch, in place of an earlier one. A file that changes its type is both deleted and added."""
        self._size += len(patch)
        if self._size > limits.MAX_DIFF_BYTES:
            raise limits.TooLarge("The diff", limits.MAX_DIFF_BYTES)
        self._patches[path, patch.startswith("deleted file mode", patch.find("\n") + 1)] = patch
        self.gaps.pop(path, None)
        if gap:
            self.gaps[path] = gap

    def build(self, changed_files: int) -> HostDiff:
        paths = dict.fromkeys(path for path, _ in self._patches)
        text = "".join(self._patches.get((path, is_deleted), "") for path in paths for is_deleted in (True, False))
        return HostDiff(text, self.gaps, max(changed_files - len(self._patches), 0))
