"""Runs our rules on changed files."""

from collections.abc import Sequence
from typing import cast

from agent.analysers.protocol import Outcome, Source, first_added, in_batches
from agent.analysers.rules.loading import RULE_FILES, rules_for
from agent.analysers.rules.matching import Hit, scan
from agent.contract import Finding, Severity
from agent.diff.model import FileDiff
from agent.diff.paths import is_test
from agent.files.sources import Sources
from agent.isolation import Allowance, isolated
from agent.languages import language_of

_SHELLS = ("sh", "bash", "dash")


class CodeRules:
    name = "code-rules"

    def reads(self, file: FileDiff) -> bool:
        return _language(file) in RULE_FILES

    def has_rule(self, rule: str) -> bool:
        return any(each.id == rule for language in RULE_FILES for each in rules_for(language).rules)

    def analyse(self, sources: Sequence[Source], repository: Sources) -> Outcome:
        return in_batches(self._check, sources, size=1)

    def _check(self, sources: Sequence[Source], seconds: float, allowance: Allowance) -> Outcome:
        ((file, text),) = sources
        hits, unparsed = isolated(scan, text, _language(file), seconds=seconds, within=allowance)
        outcome = self._outcome_of(file, hits)
        # The grammars stumble on some valid code and then recover, so a fault elsewhere in the file does not count.
        if first_added(file, unparsed):
            outcome.unchecked[file.path] = "it could not parse the new lines"
        return outcome

    def _outcome_of(self, file: FileDiff, hits: Sequence[Hit]) -> Outcome:
        outcome, rules = Outcome(), {rule.id: rule for rule in rules_for(_language(file)).rules}
        for rule, line in ((rules[name], first_added(file, lines)) for name, lines in hits):
            if line and rule.security and is_test(file.path):  # Tests do unsafe things on purpose.
                outcome.silenced.add((file.path, rule.id))
            elif line:
                body, severity = f"{rule.message} (`{rule.id}`)", cast(Severity, rule.severity)
                outcome.findings.append(Finding(body, self.name, file.path, line, severity=severity, category=rule.id))
        return outcome


def _language(file: FileDiff) -> str:
    """By the file's extension or, for a shell script that has none, by a `#!` line that the diff shows."""
    first = "".join(line.text for line in file.span("new", 1, 1))
    is_script = first.startswith("#!") and any(word.rpartition("/")[2] in _SHELLS for word in first.split()[:2])
    return language_of(file.path) or ("bash" if is_script else "")
