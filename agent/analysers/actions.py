"""zizmor's audits of GitHub Actions workflows and actions."""

import json
import re
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from agent.analysers.protocol import Outcome, Source, first_added, in_batches
from agent.contract import Finding, Severity
from agent.diff.model import FileDiff
from agent.files.sources import Sources
from agent.isolation import Allowance, GaveUp, run_program

_WORKFLOW = re.compile(r"\.(?:github|gitea)/workflows/[^/]+\.ya?ml")
_ACTION = re.compile(r"(?:.*/)?action\.ya?ml")
_SEVERITIES: dict[str, Severity] = {"High": "major", "Medium": "minor"}
_UNREADABLE = "it could not read this file"
_UNPARSED_EXPRESSION = re.compile(r"^ WARN .{0,200}?\(file://([\w./]+)\)\}: [\w:]+ couldn't parse", re.MULTILINE)
_MAX_LINES = 10  # A longer range is a whole job or step, and an edit inside it is not the fault.

# The audits that find a hole, with how to mend it. The others are about hardening, and fire on most workflows.
_AUDITS = {
    "template-injection": "An expression that an outsider may control is expanded into this script, where it can run "
    'as code. Pass it through `env:` and use the variable, as in `"$TITLE"`.',
    "dangerous-checkout": "This checks out a pull request's code in a workflow that has the repository's secrets. "
    "Use the `pull_request` trigger for any job that runs that code.",
    "dangerous-triggers": "This trigger gives a workflow that a fork can start the repository's secrets and a token "
    "that can write. Use `pull_request`, or make sure that no step runs or expands anything from the fork.",
    "excessive-permissions": "This gives every job a token that can write. Grant each job only what it needs.",
    "insecure-commands": "This lets any program's output set the job's environment. Remove it and use `$GITHUB_ENV`.",
    "hardcoded-container-credentials": "This registry password is in the workflow. Revoke it and use a secret.",
    "bot-conditions": "An outsider can make a bot the actor of a run. Test `github.event.pull_request.user.login`.",
    "unsound-condition": "This condition is always true, because text surrounds its `${{ }}`. Remove the braces.",
    "unsound-contains": "`contains` on a string also accepts any part of it. Give it a list, made with `fromJSON`.",
    "overprovisioned-secrets": "This hands every secret to the runner. Name only the secrets that the step needs.",
    "unredacted-secrets": "A field taken from a secret is not masked in the log. Store it as a secret of its own.",
}


class Zizmor:
    name = "zizmor"

    def reads(self, file: FileDiff) -> bool:
        return bool(_WORKFLOW.fullmatch(file.path) or _ACTION.fullmatch(file.path))

    def has_rule(self, rule: str) -> bool:
        return rule in _AUDITS

    def analyse(self, sources: Sequence[Source], repository: Sources) -> Outcome:
        return in_batches(self._audit, sources)

    def _audit(self, sources: Sequence[Source], seconds: float, allowance: Allowance) -> Outcome:
        # Copies are numbered, so no path from the diff touches the disk.
        copies = {
            f".github/workflows/{index}.yml" if _WORKFLOW.fullmatch(source[0].path) else f"{index}/action.yml": source
            for index, source in enumerate(sources)
        }
        done = _run(copies, seconds, allowance)
        if done.returncode:
            raise GaveUp(_UNREADABLE)
        outcome = Outcome()
        # zizmor passes over a file that it cannot parse, and only its log says which files it audited.
        audited = re.findall(r"completed (\S+)", done.stderr)
        in_part = _UNPARSED_EXPRESSION.findall(done.stderr)
        for name, (file, _) in copies.items():
            if name not in audited:
                outcome.unchecked[file.path] = _UNREADABLE
            elif name in in_part:
                outcome.unchecked[file.path] = "it could not parse an expression"
        for report in json.loads(done.stdout) if audited else ():
            if finding := self._finding(report, copies):
                outcome.findings.append(finding)
        return outcome

    def _finding(self, report: dict[str, Any], copies: dict[str, Source]) -> Finding | None:
        audit, judged = report["ident"], report["determinations"]
        if audit not in _AUDITS or judged["confidence"] == "Low" or judged["severity"] not in _SEVERITIES:
            return None
        if audit == "excessive-permissions" and judged["severity"] != "High":  # It merely has no `permissions:`.
            return None
        place = next(each for each in report["locations"] if each["symbolic"]["kind"] == "Primary")
        file = copies[place["symbolic"]["key"]["Local"]["verbatim_path"]][0]
        first, last = (place["concrete"]["location"][end]["row"] + 1 for end in ("start_point", "end_point"))
        line = first_added(file, range(first, last + 1) if last - first < _MAX_LINES else [first])
        if line is None:
            return None
        body, severity = f"{_AUDITS[audit]} (`{audit}`)", _SEVERITIES[judged["severity"]]
        return Finding(body, self.name, file.path, line, severity=severity, category=audit, why=report["url"])


def _run(copies: dict[str, Source], seconds: float, allowance: Allowance) -> subprocess.CompletedProcess[str]:
    program = shutil.which("zizmor", path=sysconfig.get_path("scripts")) or shutil.which("zizmor") or "zizmor"
    options = "--offline --no-config --no-exit-codes --no-progress --color=never --format=json-v1 --cache-dir=cache"
    with tempfile.TemporaryDirectory(prefix="countersign-zizmor-") as folder:
        for name, (_, text) in copies.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(text.encode())
        return run_program([program, *options.split(), *copies], Path(folder), seconds=seconds, within=allowance)
