"""Tells the writer of a rule what it would do: on the team's past pull requests, or why it could never act."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from django.db.models import Exists, OuterRef

from agent.contract import MODEL_SOURCE, QUESTION_TOOL
from reviews.approvals import clauses, conditions
from reviews.approvals.models import LEAD_SOURCE, REPLY_TOOL, VERDICT_TOOL, Rule
from reviews.approvals.policy import SIGN_OFF, holds_back, is_about_whole_changes
from reviews.gate.coverage import protected_paths
from reviews.gate.rules import TeamRules, contributors_of, rules_in_force
from reviews.pulls.models import DiffFile, PullRequest, Review, Revision
from reviews.pulls.rounds import PORTAL_SOURCE

MOST_TRIED = 200
FOR_EXEMPTIONS = ("paths", "contributors", "lines", "ci", "repository")
ONLY_FOR_EXEMPTIONS = ("contributors", "lines")
ONE_WORD = ("tool", "source", "severity", "path", "author", "ci", "repository", "agent")
USE_AN_EXEMPTION = "To let such changes merge unsigned, choose the action “Let it merge”."


@dataclass(frozen=True)
class PullTrial:
    pull: PullRequest
    outcome: str  # "matches", "held", "fails" or "other".
    note: str = ""

    @property
    def contributors(self) -> list[str]:
        return contributors_of(self.pull)


def try_on_pulls(rule: Rule) -> list[PullTrial]:
    """On the newest pull requests whose files are known, each as it was last examined or reviewed."""
    examined = Revision.objects.filter(change__isnull=False)
    reviewed = Review.objects.filter(Exists(DiffFile.objects.filter(review=OuterRef("pk"))))
    is_known = Exists(examined.filter(pull=OuterRef("pk"))) | Exists(reviewed.filter(pull=OuterRef("pk")))
    newest = PullRequest.objects.filter(is_known, repository__team=rule.team_id).order_by("-pk")
    pulls = list(newest.select_related("repository").defer("description")[:MOST_TRIED])
    last = examined.filter(pull__in=pulls).order_by("pull", "-number").distinct("pull").defer("owned", "commits")
    revisions = {each.pull_id: each for each in last}
    older = reviewed.filter(pull__in=[pull for pull in pulls if pull.pk not in revisions])
    revisions |= _as_reviewed(older.order_by("pull", "-created_at").distinct("pull"))
    others = [each for each in rules_in_force(rule.team_id) if each.pk != rule.pk]
    return [_trial(rule, TeamRules(pull, revisions[pull.pk], others)) for pull in pulls]


def _as_reviewed(reviews: Iterable[Review]) -> dict[int, Revision]:
    """Unsaved revisions, for the pull requests that an earlier release reviewed."""
    found = {
        each.pk: Revision(pull_id=each.pull_id, change=1, checks=each.checks or [], unlisted_files=each.unlisted_files)
        for each in reviews
    }
    files = DiffFile.objects.filter(review__in=found).values_list("review", "path", "old_path", "added", "removed")
    for review_id, path, old_path, added, removed in files:
        found[review_id].paths += filter(None, dict.fromkeys((path, old_path)))
        found[review_id].lines += added + removed
    return {each.pull_id: each for each in found.values()}


def _trial(rule: Rule, rules: TeamRules) -> PullTrial:
    pull, revision = rules.pull, rules.revision
    assert revision is not None
    known = {"paths": revision.paths, "lines": revision.lines, "contributors": contributors_of(pull)}
    try:
        if not conditions.holds(rule.condition, SIGN_OFF | known | rules.facts | {"source": LEAD_SOURCE}):
            return PullTrial(pull, "other")
    except conditions.ConditionError as error:
        return PullTrial(pull, "fails", f"The rule fails: {error}.")
    if rule.action != Rule.Action.LET_MERGE:
        return PullTrial(pull, "matches")
    if protected := protected_paths(revision.paths):
        return PullTrial(pull, "held", f"It changes {protected[0]}, which always needs a person.")
    if hindrance := rules.hindrance(rule):
        return PullTrial(pull, "held", hindrance)
    is_guess = revision.pk is None and "contributors" in conditions.variables_in(rule.condition)
    return PullTrial(pull, "matches", "Only whoever opened it is on record." if is_guess else "")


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
