"""Asks the judge of a project's language, once for each release and version of the judge."""

import hashlib
import json
from pathlib import Path

from benchmarks.context.facts import Facts
from benchmarks.context.judges import python
from benchmarks.context.projects import Project, go_root
from benchmarks.context.tools import NODE_PACKAGES, cached, node_modules, run

JUDGES = {"Python": "python.py", "TypeScript": "typescript.cjs", "Go": "golang.go"}
PROGRAMS = {"Python": ("node", "npm"), "TypeScript": ("node", "npm"), "Go": ("go",)}


def facts_of(project: Project, version: str) -> Facts:
    tree, judge = project.tree(version), Path(__file__).with_name("judges") / JUDGES[project.language]

    def ask(folder: Path) -> None:
        if project.language == "Python":
            said = json.dumps(python.judge(tree, node_modules()) if version == project.new else python.outline(tree))
        elif project.language == "TypeScript":
            said = run("node", judge, node_modules(), cwd=tree)
        else:
            run("go", "build", "-o", "judge", judge, cwd=folder, GOTOOLCHAIN="local", GOPROXY="off", CGO_ENABLED="0")
            said = run(folder / "judge", go_root(version), cwd=tree)
            (folder / "judge").unlink()
        (folder / "facts.json").write_text(said)

    digest = hashlib.sha256(judge.read_bytes() + " ".join(NODE_PACKAGES).encode()).hexdigest()[:8]
    return Facts(json.loads((cached(f"{tree.name}+{digest}", ask) / "facts.json").read_text()))
