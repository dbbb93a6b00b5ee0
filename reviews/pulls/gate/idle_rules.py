"""Tells why a rule could never act, or never do what its words seem to say."""

import re
from collections.abc import Collection, Sequence

from agent.contract import MODEL_SOURCE, QUESTION_TOOL
from reviews.approvals import clauses, conditions
from reviews.approvals.models import LEAD_SOURCE, REPLY_TOOL, VERDICT_TOOL, Rule
from reviews.approvals.policy import SIGN_OFF, holds_back, is_about_whole_changes
from reviews.pulls.gate.coverage import protected_paths
from reviews.pulls.signing.verdicts import PORTAL_SOURCE

FOR_EXEMPTIONS = ("paths", "contributors", "lines", "ci", "repository")
ONLY_FOR_EXEMPTIONS = ("contributors", "lines")
ONE_WORD = ("tool", "source", "severity", "path", "author", "ci", "repository", "agent")
USE_AN_EXEMPTION = "To let such changes merge unsigned, choose the action “Let it merge”."


def why_idle(rule: Rule, others: Sequence[Rule] = ()) -> str:
    """Empty if it can act, as far as can be told. `others` are the team's rules, which may always hold it back."""
    condition = rule.condition
    reads = conditions.variables_in(condition)
    if not all(clauses.can_hold(condition, name) for name in ONE_WORD):
        return "Its condition is never true. For either of two values, write || or use `in`."
    if rule.action == Rule.Action.LET_MERGE:
        return _why_exempts_nothing(condition, reads) or _why_always_held_back(rule, others)
    if unread := [name for name in ONLY_FOR_EXEMPTIONS if name in reads]:
        return f"Only a rule with the action “Let it merge” can read {unread[0]}."
    if rule.action in (Rule.Action.APPROVE, Rule.Action.REJECT):
        return _why_decides_nothing(rule, reads)
    return ""


def _why_decides_nothing(rule: Rule, reads: Collection[str]) -> str:
    condition, approves = rule.condition, rule.action == Rule.Action.APPROVE
    advice = f" {USE_AN_EXEMPTION}" if approves else ""
    reads_a_verdict = re.search(r"\bargs\.verdict\b", condition) and not {"tool", "source"} & set(reads)
    if "agent" not in reads and (
        reads_a_verdict
        or not clauses.can_hold(condition, "tool", unless=(VERDICT_TOOL, QUESTION_TOOL, REPLY_TOOL))
        or not clauses.can_hold(condition, "source", unless=(LEAD_SOURCE, PORTAL_SOURCE))
    ):
        return f"No rule decides a sign-off, a question, an answer in a thread or a lead's own words.{advice}"
    if approves and not clauses.can_hold(condition, "source", unless=(MODEL_SOURCE, LEAD_SOURCE, PORTAL_SOURCE)):
        return "No rule can approve what a model wrote."
    if approves and is_about_whole_changes(rule):
        return (
            f"“Approve” never signs off a pull request: it only posts an analyser's comments.{advice} "
            'If you mean those comments, begin with tool == "post_review_comment" &&.'
        )
    return ""


def _why_exempts_nothing(condition: str, reads: Collection[str]) -> str:
    if "author" in reads:
        return 'Anyone may push to an author\'s branch. In place of author, write contributors.all(c, c == "name").'
    if unknown := [name for name in conditions.VARIABLES if name in reads and name not in FOR_EXEMPTIONS]:
        return f"A whole change has no {unknown[0]}. This action can read: {', '.join(FOR_EXEMPTIONS)}."
    if clauses.outcome(condition, {"ci": "passed"}) is False:
        return "A rule that reads ci lets a change merge only when CI has passed, and this one is false then."
    if clauses.outcome(condition, {}, _without_protected_files) is False:
        return (
            "It matches only changes to review settings, CODEOWNERS or instruction files, which always need a person."
        )
    return ""


def _without_protected_files(clause: str) -> clauses.Answer:
    """What a clause that names only protected files says of a change that has none."""
    code, _ = conditions.without_strings(clause)
    names = [re.sub(r"\(\^\|/\)|\(/\|\$\)|[\\^$]", "", text) for text in conditions.texts_in(clause)]
    is_plain = conditions.variables_in(clause) == {"paths"} and not re.search(r"(?<![$\d])\d", code)
    if is_plain and names and protected_paths(names) == names and not any("|" in name for name in names):
        return clauses.outcome(clause, {"paths": ["any"]})
    return None


def _why_always_held_back(exemption: Rule, others: Sequence[Rule]) -> str:
    for rule in others:
        if rule.enabled and holds_back(rule, exemption) and _applies_to_every_sign_off(rule):
            return f"The rule “{rule}” matches every sign-off, or fails on it, and asks for a person."
    return ""


def _applies_to_every_sign_off(rule: Rule) -> bool:
    answer = clauses.outcome(rule.condition, SIGN_OFF)
    fails = answer is None and conditions.variables_in(rule.condition) <= SIGN_OFF.keys()
    return bool(answer) or fails
