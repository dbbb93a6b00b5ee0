"""Finds the files that an import means, from the repository's paths and its go.mod, package.json and tsconfig.json."""

import posixpath
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from agent.languages import language_of

MAX_MANIFESTS = 300
_MAX_MANIFEST_CHARS = 50_000
_SCRIPT_ENDINGS = (".ts", ".tsx", ".js", ".jsx", ".mts", ".cts", ".mjs", ".cjs", ".d.ts")
_SCRIPT_SETTINGS = ("tsconfig.json", "tsconfig.base.json", "tsconfig.app.json", "jsconfig.json")
# These files may hold comments, so they are not read as JSON.
_ALIAS = re.compile(r'"([^"*\n]{1,200})(\*?)"\s{0,9}:\s{0,9}\[\s{0,99}"([^"*\n]{0,200})\*?([^"\n]{0,200})"')
_BASE_URL = re.compile(r'"baseUrl"\s{0,9}:\s{0,9}"([^"\n]{0,200})"')
_MODULE_NAMES = {
    "go.mod": re.compile(r'(?m)^module[ \t]+"?([^\s"]+)'),
    "package.json": re.compile(r'"name"\s{0,9}:\s{0,9}"([^"\n]{1,214})"'),
}

Read = Callable[[Sequence[str]], Mapping[str, str]]


def _joined(*parts: str) -> str:
    path = posixpath.normpath(posixpath.join(*parts))
    return "" if path == "." else path


def _folders_above(path: str) -> Iterator[str]:
    while path:
        path = posixpath.dirname(path).lstrip("/")
        yield path


def nearness(path: str, other: str) -> tuple[int, str]:
    """A key that sorts paths by how near they are to `other`."""
    return -len(posixpath.commonprefix([path.split("/"), other.split("/")])), path


class Modules:
    """A module is a file in JavaScript, a folder in Go, and in Python either one without its ending."""

    def __init__(self, paths: Collection[str], read: Read) -> None:
        self.paths, self._read = set(paths), read
        self._in_folder: dict[str, list[str]] = defaultdict(list)
        self._python: dict[str, set[str]] = defaultdict(set)  # By the last part of their names.
        self._manifests: dict[str, dict[str, str]] = {}
        for path in sorted(paths):
            self._in_folder[posixpath.dirname(path)].append(path)
            if path.endswith((".py", ".pyi")):
                for module in (posixpath.splitext(path)[0], *_folders_above(path)):
                    self._python[posixpath.basename(module)].add(module)

    def find(self, importer: str, written: str) -> str | None:
        language = language_of(importer)
        if language == "python":
            return self._find_python(importer, written)
        if language == "go":
            return self._find_go(written)
        return next(filter(None, map(self._script_at, self._script_places(importer, written))), None)

    def files(self, language: str, module: str) -> list[str]:
        if language == "go":
            return [path for path in self._in_folder.get(module, ()) if path.endswith(".go")]
        if language != "python":
            return [module]
        paths = (_joined(module, "__init__.py"), f"{module}.py", _joined(module, "__init__.pyi"), f"{module}.pyi")
        return [path for path in paths if path in self.paths][:1]

    def submodule(self, module: str, name: str) -> str | None:
        return inner if (inner := _joined(module, name)) in self._python.get(name, ()) else None

    def _find_python(self, importer: str, written: str) -> str | None:
        names = written.lstrip(".").split(".")
        if dots := len(written) - len(written.lstrip(".")):
            return _joined(importer, *[".."] * dots, *names)
        above, tail = set(_folders_above(importer)), "/".join(names)
        for module in sorted(self._python.get(names[-1], ()), key=lambda each: nearness(each, importer)):
            root = module.removesuffix(tail).rstrip("/")
            if not f"/{module}".endswith(f"/{tail}") or (root and f"{root}/__init__.py" in self.paths):
                continue
            is_package = _joined(root, names[0], "__init__.py") in self.paths
            if names[0] in sys.stdlib_module_names and not (root in above and self.files("python", module)):
                continue
            if is_package or root in above or posixpath.basename(root) in ("src", "lib"):
                return module
        return None

    def _find_go(self, written: str) -> str | None:
        if modules := self._named_by("go.mod"):
            folders = [_joined(folder, rest) for folder, rest in self._within(modules, written)]
        else:  # Its last folders, unless it is of the standard library.
            parts = written.split("/")
            folders = ["/".join(parts[start:]) for start in range(1, len(parts))] if "." in parts[0] else []
        return next((folder for folder in folders if self.files("go", folder)), None)

    def _script_places(self, importer: str, written: str) -> Iterator[str]:
        if written.startswith(".") or not written:
            yield _joined(importer, "..", written) if written else importer
            return
        for folder in _folders_above(importer):
            settings = [path for name in _SCRIPT_SETTINGS if (path := _joined(folder, name)) in self.paths]
            for text in self._texts(settings).values():
                base = _BASE_URL.search(text)
                root = _joined(folder, base[1] if base else ".")
                for prefix, star, start, end in _ALIAS.findall(text.partition('"paths"')[2]):
                    if written.startswith(prefix) if star else written == prefix:
                        yield _joined(root, start + written.removeprefix(prefix) + end)
                if base:
                    yield _joined(root, written)
            if written.startswith(("@/", "~/")):  # Bundlers' usual aliases.
                yield from (_joined(folder, inner, written[2:]) for inner in ("src", "."))
        for folder, rest in self._within(self._named_by("package.json"), written):
            yield from (_joined(folder, inner, rest) for inner in ("src", ".", "lib"))

    def _script_at(self, place: str) -> str | None:
        # TypeScript imports `a.ts` as `a.js`.
        stems = (
            re.sub(r"\.[cm]?[jt]sx?$", "", place),
            *(_joined(place, each, "index") for each in (".", "src", "lib")),
        )
        paths = (place, *(stem + ending for stem in stems for ending in _SCRIPT_ENDINGS))
        return next((path for path in paths if path in self.paths and path.endswith(_SCRIPT_ENDINGS)), None)

    def _named_by(self, manifest: str) -> dict[str, str]:
        """The folder of each module that the repository declares."""
        if manifest not in self._manifests:
            paths = sorted(
                (path for path in self.paths if f"/{path}".endswith(f"/{manifest}")), key=lambda p: (len(p), p)
            )
            named = ((path, _MODULE_NAMES[manifest].search(text)) for path, text in self._texts(paths).items())
            self._manifests[manifest] = {name[1]: posixpath.dirname(path) for path, name in list(named)[::-1] if name}
        return self._manifests[manifest]

    def _texts(self, paths: Sequence[str]) -> dict[str, str]:
        return {path: text[:_MAX_MANIFEST_CHARS] for path, text in self._read(paths[:MAX_MANIFESTS]).items()}

    @staticmethod
    def _within(modules: Mapping[str, str], written: str) -> Iterator[tuple[str, str]]:
        """The folder of each module that the import starts with, longest first, and the rest of the import."""
        for name in (written, *_folders_above(written)):
            if name in modules:
                yield modules[name], written.removeprefix(name).lstrip("/")
