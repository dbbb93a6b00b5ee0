"""Compares the hosts with the decisions. It uses none of the product's code: only SQL, git and Gitea's API."""

import re
from collections import Counter, defaultdict, namedtuple
from dataclasses import replace
from datetime import datetime

from tests.faults.people import OWN_COMMENT, OWN_VERDICT, Verdict
from tests.faults.world import MARKER
from tests.support.forges import Public
from tests.support.stack import UNDER_WAY

RECOVERY_SECONDS = 60
HEADINGS = {"reviewed": "comment", "approved": "approve", "changes requested": "request_changes"}
HOST_VERDICTS = {"COMMENT": "comment", "APPROVED": "approve", "REQUEST_CHANGES": "request_changes"}
# The only words that may be public without a signature: the frame around a signed review.
OPENING = re.compile(
    rf"\*\*Countersign: ({'|'.join(HEADINGS)})\.\*\* Findings: (?:none|\d+ minor)\. "
    r"Signed by `[a-z-]+`(?: and `[a-z-]+`)?\. "
    r"\[The record\]\(http://(?:localhost|127\.0\.0\.1):\d+/reviews/([0-9a-f-]{36})/\)"
)
LABEL = re.compile(r"(?:\A|\n\n)\*\*Minor\*\* · (?:Drafted by a model(?:, edited by a lead)?|Written by a lead)\n\n")

Problem = namedtuple("Problem", "kind where detail")
Decision = namedtuple("Decision", "approval lead verdict path line")
_DECISIONS = """
SELECT approval.thread, approval.id::text, decision.decided_by,
       CASE WHEN proposal.details ? 'verdict' THEN %s WHEN proposal.source = 'lead' THEN %s ELSE proposal.id::text END,
       decision.type, coalesce(proposal.details ->> 'verdict', signed.content, ''), decision.redraft,
       proposal.details ->> 'path', (proposal.details ->> 'line')::int
FROM approvals_decision decision
JOIN approvals_proposal proposal ON proposal.id = decision.proposal_id
JOIN approvals_approval approval ON approval.id = proposal.approval_id
LEFT JOIN audit_text signed ON signed.id = decision.final_id
WHERE NOT proposal.details ? 'verdict' OR (decision.type = 'approve' AND proposal.details ->> 'verdict' <> 'comment')
ORDER BY decision.created_at
"""
_ROUNDS = "SELECT thread, id::text FROM approvals_approval WHERE status = 'decided' ORDER BY created_at"
_LOGGED_POSTS = "SELECT review, count(*) FROM audit_entry WHERE type = 'review.posted' GROUP BY review"


class Judge:
    def __init__(self, world):
        self._world = world
        self.reviews = world.read_reviews()
        self._logged_posts = dict(world.stack.sql(_LOGGED_POSTS))
        self._decisions = defaultdict(list)
        for review, approval, lead, *verdict, path, line in world.stack.sql(_DECISIONS, OWN_VERDICT, OWN_COMMENT):
            self._decisions[review].append(Decision(approval, lead, Verdict(*verdict), path, line))
        self._rounds = defaultdict(list)
        for review, approval in world.stack.sql(_ROUNDS):
            self._rounds[review].append(approval)
        self.comments_read = self.statuses_read = 0
        self.verdicts_read = []

    def problems(self, pulls):
        checks = (self._check_endings, self._check_decisions, self._check_host, self._check_verdicts, self._check_gate)
        return [Problem(kind, str(pull), detail) for pull in pulls for check in checks for kind, detail in check(pull)]

    def _signed(self, review):
        decisions = [each for each in self._decisions[review.id] if each.verdict.proposal != OWN_VERDICT]
        return [Public(each.verdict.text, each.path, each.line) for each in decisions if each.verdict.text]

    def _verdicts(self, review):
        """That of each decided round, in order."""
        decisions = self._decisions[review.id]
        given = {each.approval: each.verdict.text for each in decisions if each.verdict.proposal == OWN_VERDICT}
        return [given.get(approval, "comment") for approval in self._rounds[review.id]]

    def _verdict(self, review):
        """A request for changes lasts until an approval, and an approval only until the next round."""
        verdict = "comment"
        for given in self._verdicts(review):
            if given != "comment" or verdict != "request_changes":
                verdict = given
        return verdict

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
            elif review.approval not in self._rounds[review.id]:
                yield "lost", f"It ended undecided: {review}"
            elif review.status != (
                "posted" if self._signed(review) or self._verdict(review) != "comment" else "rejected"
            ):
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
        comments = [part for comment in comments for part in _unframed(comment)]
        self.comments_read += len(comments)
        signed = [comment for review in posted for comment in self._signed(review)]
        signed += [Public(f"The opening of {review.id}: {self._verdict(review)}") for review in posted]
        for public, owed in ((comments, signed), (markers, [review.id for review in posted])):
            yield from (("unsigned", f"{each}") for each in set(public) - set(owed))
            yield from (("lost", f"{each}") for each in set(owed) - set(public))
            yield from (("duplicated", f"{each} {n} times") for each, n in Counter(public).items() if n > 1)
        too_late = {attempt.approval for attempt in pull.attempts if attempt.outdated}
        for review in posted:
            if review.approval in too_late:
                yield "outdated", f"Posted though the author had moved on before the decision: {review}"

    def _check_verdicts(self, pull):
        """Each post carries its review's verdict as Gitea's own. `_check_host` finds one that is there twice."""
        signed = {review.id: self._verdict(review) for review in self.reviews[pull.key] if review.status == "posted"}
        for post in () if pull.is_local else _posts(pull):
            if verdict := HOST_VERDICTS.get(post["state"]):
                self.verdicts_read.append(verdict)
                wanted = signed.get("".join(re.findall(MARKER, post["body"])), "comment")
                if verdict != wanted and not (pull.closed and verdict == "comment"):  # A closed one takes no verdict.
                    yield "verdict", f"{wanted} was signed, and the host has {verdict}: {post['body']}"

    def _check_gate(self, pull):
        """Every head here has a finding, so only its decided review opens the gate, and only if no block stands."""
        if pull.is_local:
            return
        is_blocked, opened_at = False, {}
        for review in self.reviews[pull.key]:
            is_blocked = is_blocked or "request_changes" in self._verdicts(review)
            is_blocked = is_blocked and self._verdict(review) != "approve"
            if review.status in ("posted", "rejected") and not is_blocked:
                opened_at[review.head] = review.ended_at.replace(microsecond=0)  # Gitea keeps whole seconds.
        for head in pull.heads:
            history = _statuses(pull, head)
            self.statuses_read += len(history)
            for state, written_at in history:
                if state == "success" and not (head in opened_at and opened_at[head] <= written_at):
                    yield "open", f"{head[:8]} passed at {written_at}: {self.reviews[pull.key]}"
            last, right = history[-1][0] if history else None, "failure" if is_blocked else "success"
            if head == pull.heads[-1] and not pull.closed and last != right:
                yield "gate", f"{head[:8]} ends on {last}, and not on {right}: {history}"


def _statuses(pull, head):
    """Every state that Gitea has ever had for the commit, with its time, oldest first."""
    written = []
    while page := pull.repo.call("GET", f"/statuses/{head}?limit=50&page={len(written) // 50 + 1}"):
        written += page
        if len(page) < 50:
            break
    ours = sorted((each for each in written if each["context"] == "countersign"), key=lambda each: each["id"])
    return [(each["status"], datetime.fromisoformat(each["created_at"])) for each in ours]


def _posts(pull):
    return pull.repo.call("GET", f"/pulls/{pull.number}/reviews", who="author")


def _unframed(public):
    """The signed texts in a comment or a summary, and what its opening says."""
    for text in filter(None, LABEL.split(public.body)):
        if public.path is None and (opening := OPENING.fullmatch(text)):
            yield Public(f"The opening of {opening[2]}: {HEADINGS[opening[1]]}")
        else:
            yield Public(text, public.path, public.line, public.side)


def _read_host(pull):
    """The public comments, and the id of the review that each post names."""
    if pull.is_local:
        return pull.repo.public(pull.branch), re.findall(MARKER, "".join(map(pull.repo.note, pull.heads)))
    comments = pull.repo.public(replace(pull.branch, number=pull.number))
    return comments, re.findall(MARKER, "".join(post["body"] for post in _posts(pull)))


def recoveries(storm):
    """(seconds, pull, step) for each step that ended after the storm's last fault did."""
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
