"""Compares the hosts with the decisions. It uses none of the product's code: only SQL, git and Gitea's API."""

import re
from collections import Counter, defaultdict, namedtuple
from dataclasses import replace

from tests.faults.people import Verdict
from tests.faults.world import MARKER
from tests.support.forges import Public
from tests.support.stack import UNDER_WAY

RECOVERY_SECONDS = 60

Problem = namedtuple("Problem", "kind where detail")
Decision = namedtuple("Decision", "approval lead verdict path line")
_DECISIONS = """
SELECT approval.thread, approval.id::text, decision.decided_by,
       proposal.id::text, decision.type, coalesce(signed.content, ''), decision.redraft,
       proposal.details ->> 'path', (proposal.details ->> 'line')::int
FROM approvals_decision decision
JOIN approvals_proposal proposal ON proposal.id = decision.proposal_id
JOIN approvals_approval approval ON approval.id = proposal.approval_id
LEFT JOIN audit_text signed ON signed.id = decision.final_id
"""
_LOGGED_POSTS = "SELECT review, count(*) FROM audit_entry WHERE type = 'review.posted' GROUP BY review"


class Judge:
    def __init__(self, world):
        self._world = world
        self.reviews = world.read_reviews()
        self._logged_posts = dict(world.stack.sql(_LOGGED_POSTS))
        self._decisions = defaultdict(list)
        for review, approval, lead, *verdict, path, line in world.stack.sql(_DECISIONS):
            self._decisions[review].append(Decision(approval, lead, Verdict(*verdict), path, line))
        self.comments_read = 0

    def problems(self, pulls):
        checks = (self._check_endings, self._check_decisions, self._check_host)
        return [Problem(kind, str(pull), detail) for pull in pulls for check in checks for kind, detail in check(pull)]

    def _signed(self, review):
        decisions = self._decisions[review.id]
        return [Public(each.verdict.text, each.path, each.line) for each in decisions if each.verdict.text]

    def _check_endings(self, pull):
        """Only the author can excuse a review from ending as its decisions say."""
        if pull.stuck:
            yield "stuck", pull.stuck
        for review in self.reviews[pull.key]:
            is_overtaken = pull.closed or review.head != pull.heads[-1]
            if review.status in (*UNDER_WAY, "failed"):
                yield "stuck", f"{review}"
            elif review.status in ("stale", "cancelled") and is_overtaken:
                pass
            elif not any(each.approval == review.approval for each in self._decisions[review.id]):
                yield "lost", f"It ended undecided: {review}"
            elif review.status != ("posted" if self._signed(review) else "rejected"):
                yield "lost", f"It has {len(self._signed(review))} signed comments: {review}"
            if (logged := self._logged_posts.get(review.id, 0)) != (review.status == "posted"):
                yield "audit", f"{logged} posts are logged for {review}"
        if max(Counter(review.head for review in self.reviews[pull.key]).values(), default=0) > 1:
            yield "duplicated", f"One commit has several reviews: {self.reviews[pull.key]}"

    def _check_decisions(self, pull):
        """What is stored is what one lead sent, and each lead was told the truth about it."""
        stored = defaultdict(lambda: defaultdict(list))
        for review in self.reviews[pull.key]:
            for decision in self._decisions[review.id]:
                stored[decision.approval][decision.lead].append(decision.verdict)
        for approval in {*stored, *(attempt.approval for attempt in pull.attempts)}:
            attempts = {each.lead: each for each in pull.attempts if each.approval == approval}
            winners, answers = stored[approval], [each.answer for each in attempts.values()]
            if len(winners) > 1 or answers.count("accepted") > 1 or ("already_decided" in answers and not winners):
                yield "race", f"{approval} was decided by {list(winners)}, and the answers were {answers}"
            for lead, attempt in attempts.items():
                if attempt.answer == "accepted" and lead not in winners:
                    yield "lost", f"Accepted and not stored: {attempt}"
            for lead, verdicts in winners.items():
                attempt = attempts.get(lead)
                if attempt is None or sorted(verdicts) != sorted(attempt.verdicts):
                    yield "unsigned", f"{lead} sent {attempt}, and {verdicts} is stored"
                elif attempt.answer != "accepted" and not attempt.unanswered:
                    yield "unsigned", f"Refused and yet stored: {attempt}"

    def _check_host(self, pull):
        posted = [review for review in self.reviews[pull.key] if review.status == "posted"]
        comments, markers = _read_host(pull)
        self.comments_read += len(comments)
        signed = [comment for review in posted for comment in self._signed(review)]
        for public, owed in ((comments, signed), (markers, [review.id for review in posted])):
            yield from (("unsigned", f"{each}") for each in set(public) - set(owed))
            yield from (("lost", f"{each}") for each in set(owed) - set(public))
            yield from (("duplicated", f"{each} {n} times") for each, n in Counter(public).items() if n > 1)
        too_late = {attempt.approval for attempt in pull.attempts if attempt.outdated}
        for review in posted:
            if review.approval in too_late:
                yield "outdated", f"Posted though the author had moved on before the decision: {review}"


def _read_host(pull):
    """The public comments, and the id of the review that each post names."""
    if pull.is_local:
        return pull.repo.public(pull.branch), re.findall(MARKER, "".join(map(pull.repo.note, pull.heads)))
    posts = pull.repo.call("GET", f"/pulls/{pull.number}/reviews", who="author")
    comments = pull.repo.public(replace(pull.branch, number=pull.number))
    return comments, re.findall(MARKER, "".join(post["body"] for post in posts))


def recoveries(storm):
    """(seconds, pull, step) for each step that was still owed when the storm's last fault ended, or became so later."""
    steps = [(pull, step) for pull in storm.pulls for step in pull.steps if step.ended > storm.calm]
    return [(step.ended - max(step.began, storm.calm), pull, step) for pull, step in steps]


def slow_recoveries(storms):
    return [
        Problem("slow", str(pull), f"waited {seconds:.0f} s for {step.what}, with nothing wrong any more")
        for storm in storms
        for seconds, pull, step in recoveries(storm)
        if seconds > RECOVERY_SECONDS
    ]


def crashes(world):
    return [Problem("crash", *each) for each in world.exits if "The database cannot be used" not in each[1]]


def broken_log(world):
    done = world.stack.run("audit", "verify", check=False)
    return [Problem("audit", "verify", done.stdout + done.stderr)] if done.returncode else []
