"""The facts of a Python tree. Python's `ast` finds the definitions and names, and Pyright says what each refers to."""

import ast
import json
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from benchmarks.context.facts import Definition, Use

Function = ast.FunctionDef | ast.AsyncFunctionDef
Name = ast.Name | ast.Attribute | ast.alias
CONSTRUCTORS = ("__init__", "__new__")
_KEYWORD = re.compile(rb"(def|class)\s+")


class Pyright:
    """A client for its language server."""

    def __init__(self, process: subprocess.Popen[bytes], root: Path) -> None:
        self._process, self._root, self._asked = process, root, 0
        self._opened = ""
        folders = [{"uri": root.as_uri(), "name": "tree"}]
        self._ask("initialize", {"processId": None, "capabilities": {}, "workspaceFolders": folders})
        self._send(method="initialized", params={})
        settings = {"python": {"analysis": {"autoSearchPaths": True, "typeCheckingMode": "off"}}}
        self._send(method="workspace/didChangeConfiguration", params={"settings": settings})

    def _send(self, **message: Any) -> None:
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self._process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self._process.stdin.flush()

    def _ask(self, method: str, params: dict[str, Any]) -> Any:
        self._asked += 1
        self._send(id=self._asked, method=method, params=params)
        while header := self._process.stdout.readline():
            self._process.stdout.readline()
            message = json.loads(self._process.stdout.read(int(header.split()[1])))
            if "method" not in message and message["id"] == self._asked:
                if "error" in message:
                    raise SystemExit(f"Pyright failed: {message['error']['message']}")
                return message["result"]
        raise SystemExit("Pyright stopped before it had answered.")

    def _open(self, path: str) -> dict[str, str]:
        """Of a file that is not open it may answer that it knows nothing."""
        document = {"uri": (self._root / path).as_uri()}
        if path != self._opened:
            self._opened = path
            content = {"languageId": "python", "version": 1, "text": (self._root / path).read_text()}
            self._send(method="textDocument/didOpen", params={"textDocument": document | content})
        return document

    def declarations(self, path: str, line: int, column: int) -> list[str] | None:
        """The keys of those in the tree, or None if it knows of none anywhere."""
        position = {"line": line - 1, "character": column}
        document = self._open(path)
        if not (places := self._ask("textDocument/definition", {"textDocument": document, "position": position})):
            return None
        found = ((Path(url2pathname(urlsplit(each["uri"]).path)), each["range"]["start"]) for each in places)
        return [
            f"{file.relative_to(self._root)}:{start['line'] + 1}:{start['character']}"
            for file, start in found
            if file.is_relative_to(self._root)
        ]


@contextmanager
def _pyright(modules: Path, root: Path) -> Iterator[Pyright]:
    command = [shutil.which("node"), modules / "pyright" / "langserver.index.js", "--stdio"]
    # With no PATH it finds no Python, so what is installed on this machine changes nothing.
    with subprocess.Popen(
        command, cwd=root, env={"PATH": ""}, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        try:
            yield Pyright(process, root)
        finally:
            process.kill()


class _File:
    def __init__(self, root: Path, path: Path) -> None:
        self.path = str(path.relative_to(root))
        self.module = ast.parse(content := path.read_bytes())
        self._lines = content.splitlines()

    def place_of(self, node: Name | Function | ast.ClassDef) -> tuple[str, int, int]:
        """Where its name begins. `ast` counts bytes, and Pyright the units of UTF-16."""
        line, offset = node.lineno, node.col_offset
        if isinstance(node, ast.Attribute):
            line, offset = node.end_lineno, node.end_col_offset - len(node.attr.encode())
        elif isinstance(node, Function | ast.ClassDef):
            offset = _KEYWORD.search(self._lines[line - 1], offset).end()
        return self.path, line, len(self._lines[line - 1][:offset].decode().encode("utf-16-le")) // 2

    def definitions(self, scope: ast.AST, owner: str = "", is_local: bool = False) -> Iterator[tuple[Definition, Any]]:
        for node in ast.iter_child_nodes(scope):
            if isinstance(node, Function | ast.ClassDef):
                is_function = isinstance(node, Function)
                yield self._definition(node, node, owner, is_function and not is_local), node
                yield from self.definitions(node, node.name, is_local or is_function)
            elif isinstance(node, ast.Assign | ast.AnnAssign):
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                names = (each for each in targets if isinstance(each, ast.Name) and not owner)
                yield from ((self._definition(each, node, "", False), node) for each in names)
            else:
                yield from self.definitions(node, owner, is_local)

    def _definition(self, named: Any, node: ast.stmt, owner: str, is_function: bool) -> Definition:
        key = ":".join(map(str, self.place_of(named)))
        return Definition(key, self.path, _name(named), owner, named.lineno, node.lineno, node.end_lineno, is_function)


def _name(node: Any) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else node.name


def _unsubscripted(node: ast.expr) -> ast.expr:
    return node.value if isinstance(node, ast.Subscript) else node


class _Classes:
    """Which methods override which, and which constructor a class has."""

    def __init__(self, pyright: Pyright, found: list[tuple[_File, Definition, Any]]) -> None:
        keys = {node: definition.key for _, definition, node in found}
        self._bases: dict[str, list[str]] = {}
        self._methods: dict[str, list[tuple[str, str]]] = {}
        self._class_of: dict[str, str] = {}
        for file, definition, node in found:
            if isinstance(node, ast.ClassDef):
                bases = (each for each in map(_unsubscripted, node.bases) if isinstance(each, Name))
                declared = (pyright.declarations(*file.place_of(each)) or () for each in bases)
                self._bases[definition.key] = [key for each in declared for key in each]
                methods = [(each.name, keys[each]) for each in node.body if isinstance(each, Function)]
                self._methods[definition.key] = methods
                self._class_of |= {key: definition.key for _, key in methods}

    def _lineage(self, key: str) -> list[str]:
        lineage = [key]
        for each in lineage:
            lineage += [base for base in self._bases.get(each, ()) if base not in lineage]
        return lineage

    def _named(self, owner: str, *names: str) -> list[str]:
        return [key for name, key in self._methods.get(owner, ()) if name in names]

    def constructors(self, key: str) -> list[str]:
        return next(filter(None, (self._named(each, *CONSTRUCTORS) for each in self._lineage(key))), [])

    def overridden(self, method: Definition) -> list[str]:
        if method.key not in self._class_of or method.name in CONSTRUCTORS:
            return []
        return [key for base in self._lineage(self._class_of[method.key])[1:] for key in self._named(base, method.name)]


def _uses(file: _File, pyright: Pyright, classes: _Classes, defined: set[str]) -> Iterator[Use]:
    """To save time, Pyright is asked only about the names that could be among those `defined` in the tree."""
    nodes = list(ast.walk(file.module))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    called |= {each for node in nodes if isinstance(node, Function | ast.ClassDef) for each in node.decorator_list}
    bound = {node.name for node in nodes if isinstance(node, Function | ast.ClassDef)}
    bound |= {node.asname or node.name for node in nodes if isinstance(node, ast.alias) and node.name in defined}
    for node in (each for each in nodes if isinstance(each, Name)):
        name, is_call = _name(node), node in called
        path, line, column = file.place_of(node)
        if name in bound or (name in defined and (is_call or not isinstance(node, ast.Name))):
            if targets := pyright.declarations(path, line, column):
                targets += [constructor for key in targets for constructor in classes.constructors(key)]
            yield Use(path, line, name, is_call, targets)
        elif is_call:
            yield Use(path, line, name, is_call, [])


def _read(root: Path) -> tuple[list[_File], list[tuple[_File, Definition, Any]]]:
    files = [_File(root, path) for path in sorted(root.rglob("*.py"))]
    return files, [(file, *each) for file in files for each in file.definitions(file.module)]


def outline(root: Path) -> dict[str, Any]:
    """The definitions alone, which need no Pyright."""
    files, found = _read(root)
    return {"paths": [file.path for file in files], "definitions": [asdict(each) for _, each, _ in found], "uses": []}


def judge(root: Path, modules: Path) -> dict[str, Any]:
    files, found = _read(root)
    defined = {each.name for _, each, _ in found}
    with _pyright(modules, root) as pyright:
        classes = _Classes(pyright, found)
        return {
            "paths": [file.path for file in files],
            "definitions": [asdict(replace(each, overrides=classes.overridden(each))) for _, each, _ in found],
            "uses": [asdict(use) for file in files for use in _uses(file, pyright, classes, defined)],
        }
