"""Prints the first message of each change on its input. It is run as a script, with the code under test on its path."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import agent
from agent.context import RunContext
from agent.contract import Brief, ModelSettings, Run
from agent.diff.parse import parse_diff
from agent.files.plan import make_plan
from agent.llm.capacity import capacity_of
from agent.llm.prompts import HEADINGS
from agent.opening import opening_message
from reviews.hosts.mirror.reading import CommitReader
from reviews.hosts.mirror.workspace import MirrorWorkspace


def write(repository: str, base: str, head: str) -> dict[str, Any]:
    reader = CommitReader("project", repository)
    workspace = MirrorWorkspace(lambda: reader, reader, None, head=head, base=base)
    brief = Brief("Change", "", parse_diff(reader.diff_from(base, head)))
    context = RunContext(Run(lambda: brief, workspace, ModelSettings("gemini"), lambda: None, mirror=workspace))
    began = time.perf_counter()
    plan = make_plan(brief, context.skipped, capacity_of(context.model).part_chars)
    withheld = [(brief.files[index].path, reason) for index, reason in plan.left_out.items()]
    text = "\n\n".join(opening_message(context, plan.parts, number, withheld) for number in range(len(plan.parts)))
    return {"text": text, "headings": HEADINGS, "seconds": time.perf_counter() - began}


if __name__ == "__main__":
    if Path(agent.__file__).resolve().parents[1] != Path.cwd():
        sys.exit(f"{Path.cwd()} has no agent/ folder.")
    json.dump([write(*change) for change in json.load(sys.stdin)], sys.stdout)
