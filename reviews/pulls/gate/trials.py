"""Tries a rule on a team's past pull requests, and changes nothing."""

from collections.abc import Iterable
from dataclasses import dataclass

from django.db.models import Exists, OuterRef

from reviews.approvals import conditions
from reviews.approvals.models import LEAD_SOURCE, Rule
from reviews.approvals.policy import SIGN_OFF
from reviews.pulls.gate.coverage import protected_paths
from reviews.pulls.gate.rules import TeamRules, contributors_of, rules_in_force
from reviews.pulls.models import DiffFile, PullRequest, Review, Revision

MOST_TRIED = 200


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
