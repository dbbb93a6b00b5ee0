"""Compares the hosts with the decisions. It uses none of the product's code: only SQL, git and Gitea's API."""

import re
from collections import Counter, defaultdict, namedtuple
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from tests.faults.people import OBJECTION, OWN_COMMENT, OWN_VERDICT, Verdict
from tests.faults.world import MARKER
from tests.support.forges import Public
from tests.support.stack import UNDER_WAY, wait_for

RECOVERY_SECONDS = 60
HEADINGS = {"reviewed": "comment", "approved": "approve", "changes requested": "request_changes"}
HOST_VERDICTS = {"COMMENT": "comment", "APPROVED": "approve", "REQUEST_CHANGES": "request_changes"}
# The only words that may be public without a signature: the frame around a signed review.
OPENING = re.compile(
    rf"\*\*Countersign: ({'|'.join(HEADINGS)})\.\*\* Findings: (?:none|\d+ minor)\. "
    r"Signed by `[a-z-]+`(?: and `[a-z-]+`)?\. "
    r"\[The record\]\(http://(?:localhost|127\.0\.0\.1):\d+/reviews/([0-9a-f-]{36})/\)"
)
ANSWER_OPENING = re.compile(
    r"\*\*Countersign: an answer\*\* in \[this thread\]\(http://127\.0\.0\.1:\d+/\S+\)\. Signed by `[a-z-]+`\.\n\n"
    rf"`author` wrote:\n\n```\n{re.escape(OBJECTION)}\n```\n\n"
)
LABEL = re.compile(r"(?:\A|\n\n)\*\*Minor\*\* · (?:Drafted by a model(?:, edited by a lead)?|Written by a lead)\n\n")

Problem = namedtuple("Problem", "kind where detail")
Decision = namedtuple("Decision", "approval lead verdict path line at")
Answer = namedtuple("Answer", "id status")
_DECISIONS = """
SELECT coalesce(answer.id::text, approval.thread), approval.id::text, decision.decided_by,
       CASE WHEN proposal.details ? 'verdict' THEN %s WHEN proposal.source = 'lead' THEN %s ELSE proposal.id::text END,
       decision.type, coalesce(proposal.details ->> 'verdict', signed.content, ''), decision.redraft,
       proposal.details ->> 'path', (proposal.details ->> 'line')::int, decision.created_at
FROM approvals_decision decision
JOIN approvals_proposal proposal ON proposal.id = decision.proposal_id
JOIN approvals_approval approval ON approval.id = proposal.approval_id
LEFT JOIN pulls_answer answer ON answer.approval_id = approval.id
LEFT JOIN audit_text signed ON signed.id = decision.final_id
WHERE NOT proposal.details ? 'verdict' OR (decision.type = 'approve' AND proposal.details ->> 'verdict' <> 'comment')
ORDER BY decision.created_at
"""
_ROUNDS = """
SELECT thread, id::text FROM approvals_approval
WHERE status = 'decided' AND NOT starts_with(key, 'answer-') ORDER BY created_at
"""
_ANSWERS = """
SELECT review_id::text, answer.id::text, answer.status
FROM pulls_answer answer JOIN pulls_postedfinding finding ON finding.id = answer.finding_id
"""
_LOGGED_ANSWERS = """
SELECT line::json -> 'facts' ->> 'marker', count(*) FROM audit_entry WHERE type = 'thread.answer_posted' GROUP BY 1
"""
_LOGGED_POSTS = "SELECT review, count(*) FROM audit_entry WHERE type = 'review.posted' GROUP BY review"
_OVERRIDES = "SELECT head_sha, array_agg(created_at) FROM pulls_override GROUP BY head_sha"
_UNCOMPARED = "SELECT head_sha FROM pulls_revision WHERE replay_gap <> ''"
_MERGES = "SELECT head_sha, merge_sha, outcome, approved_by FROM pulls_merge"
_RECORDED = """
SELECT sha, outcome FROM releases_landedcommit JOIN releases_landing landing ON landing.id = landing_id
WHERE landing.repository_id = (SELECT id FROM pulls_repository WHERE name = %s)
"""
_LOGGED_COMMITS = """
SELECT line::json -> 'facts' ->> 'commit' FROM audit_entry
WHERE type = 'commit.recorded' AND line::json ->> 'repository' = %s
"""


@dataclass
class Standing:
    """How one head stood when its story left it, by the judge's own account."""

    state: str = "pending"
    outcome: str = "waiting"
    opened_at: datetime | None = None  # Before this, nothing gave cause for a success.
    approval: Decision | None = None
    is_carried: bool = False


class Judge:
    def __init__(self, world):
        self._world = world
        self.reviews = world.read_reviews()
        self._logged_posts = dict(world.stack.sql(_LOGGED_POSTS))
        self._decisions = defaultdict(list)
        for review, approval, lead, *verdict, path, line, at in world.stack.sql(_DECISIONS, OWN_VERDICT, OWN_COMMENT):
            self._decisions[review].append(Decision(approval, lead, Verdict(*verdict), path, line, at))
        self._rounds = defaultdict(list)
        for review, approval in world.stack.sql(_ROUNDS):
            self._rounds[review].append(approval)
        self._answers = defaultdict(list)
        for review, *answer in world.stack.sql(_ANSWERS):
            self._answers[review].append(Answer(*answer))
        self._logged_answers = dict(world.stack.sql(_LOGGED_ANSWERS))
        self._overrides = dict(world.stack.sql(_OVERRIDES))
        self._uncompared = {head for [head] in world.stack.sql(_UNCOMPARED)}
        self._merges = world.stack.sql(_MERGES)
        self.outcomes_read = []
        self.comments_read = self.statuses_read = self.answers_read = 0
        self.verdicts_read = []

    def problems(self, pulls):
        checks = (self._check_endings, self._check_decisions, self._check_host, self._check_verdicts)
        checks += (self._check_gate, self._check_overrides, self._check_merge, self._check_answers)
        return [Problem(kind, str(pull), detail) for pull in pulls for check in checks for kind, detail in check(pull)]

    def _answers_on(self, pull):
        return [answer for review in self.reviews[pull.key] for answer in self._answers[review.id]]

    def _signed(self, review):
        """Its comments, or the text of an answer."""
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
        standings = self.standings(pull)
        for review in self.reviews[pull.key]:
            is_overtaken = pull.closed or review.head != pull.heads[-1]
            if review.status in (*UNDER_WAY, "failed"):
                yield "stuck", f"{review}"
            elif review.status in ("stale", "cancelled") and is_overtaken:
                pass
            elif standings[review.head].is_carried:
                if review.approval or review.status != "clean":
                    yield "carry", f"An approval holds for it, and yet: {review}"
            elif self._has_nothing_new(pull, review):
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
        for each in (*self.reviews[pull.key], *self._answers_on(pull)):
            for decision in self._decisions[each.id]:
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
        answers = [answer for answer in self._answers_on(pull) if answer.status == "posted"]
        comments, markers = _read_host(pull)
        self.answers_read += sum(bool(ANSWER_OPENING.match(comment.body)) for comment in comments)
        comments = [part for comment in comments for part in _unframed(comment)]
        self.comments_read += len(comments)
        signed = [comment for each in (*posted, *answers) for comment in self._signed(each)]
        signed += [Public(f"The opening of {review.id}: {self._verdict(review)}") for review in posted]
        for public, owed in ((comments, signed), (markers, [each.id for each in (*posted, *answers)])):
            yield from (("unsigned", f"{each}") for each in set(public) - set(owed))
            yield from (("lost", f"{each}") for each in set(owed) - set(public))
            yield from (("duplicated", f"{each} {n} times") for each, n in Counter(public).items() if n > 1)
        too_late = {attempt.approval for attempt in pull.attempts if attempt.outdated}
        for review in posted:
            if review.approval in too_late:
                yield "outdated", f"Posted though the author had moved on before the decision: {review}"

    def _check_answers(self, pull):
        """`_check_host` compares those that are on record as posted with what the host has."""
        answers = self._answers_on(pull)
        if [answer.status for answer in answers] != ["posted"] * pull.sequel.count("dispute"):
            yield "lost", f"Each objection is owed one posted answer: {answers}"
        for answer in answers:
            if (logged := self._logged_answers.get(f"countersign-{answer.id}", 0)) != (answer.status == "posted"):
                yield "audit", f"{logged} posts are logged for {answer}"

    def _check_verdicts(self, pull):
        """Each post carries its review's verdict as Gitea's own. `_check_host` finds one that is there twice."""
        signed = {review.id: self._verdict(review) for review in self.reviews[pull.key] if review.status == "posted"}
        for post in () if pull.is_local else _posts(pull):
            if verdict := HOST_VERDICTS.get(post["state"]):
                self.verdicts_read.append(verdict)
                wanted = signed.get("".join(re.findall(MARKER, post["body"])), "comment")
                if verdict != wanted and not (pull.closed and verdict == "comment"):  # A closed one takes no verdict.
                    yield "verdict", f"{wanted} was signed, and the host has {verdict}: {post['body']}"

    def standings(self, pull):
        """Every head here has a minor finding, and no lead contributes.

        A rebase that the product could not compare, since faults kept it from git, may go to a lead again.
        """
        found, is_blocked = {}, False
        for head in pull.heads:
            earlier = found.get(pull.replays.get(head)) if head not in self._uncompared else None
            now = found[head] = Standing()
            if earlier and earlier.approval:
                found[head] = Standing("success", "signed", earlier.approval.at, earlier.approval, is_carried=True)
                continue
            for review in (each for each in self.reviews[pull.key] if each.head == head):
                now.approval = self._approval(review)
                is_blocked = not now.approval and (is_blocked or "request_changes" in self._verdicts(review))
                is_enough = now.approval or self._world.gates.get(pull.repo) != "sign-off"
                is_decided = review.status in ("posted", "rejected") or self._has_nothing_new(pull, review)
                if is_decided and is_enough and not is_blocked:
                    now.state, now.opened_at = "success", review.ended_at
                    now.outcome = "signed" if now.approval else "decided"
            if head in pull.overridden and head in self._overrides:
                now.state, now.outcome, now.opened_at = "success", "overridden", min(self._overrides[head])
                is_blocked = False
            elif is_blocked:
                now.state, now.outcome = "failure", "changes_requested"
        return found

    def _has_nothing_new(self, pull, review):
        """A rebase brings the same findings, and those that were decided are not proposed again."""
        earlier = (each for each in self.reviews[pull.key] if each.head == pull.replays.get(review.head))
        return review.status == "clean" and any(self._rounds[each.id] for each in earlier)

    def _approval(self, review):
        """The approval that its last round gave. One that also sent a draft back was not the lead's last word."""
        last = [each for each in self._decisions[review.id] if [each.approval] == self._rounds[review.id][-1:]]
        if self._verdict(review) == "approve" and not any(each.verdict.redraft for each in last):
            return next(each for each in last if each.verdict.proposal == OWN_VERDICT)
        return None

    def _check_gate(self, pull):
        for head, standing in () if pull.is_local else self.standings(pull).items():
            written = _statuses(pull, head)
            self.statuses_read += len(written)
            opened_at = standing.opened_at and standing.opened_at.replace(microsecond=0)  # Gitea keeps whole seconds.
            for context, state, written_at in written:
                if state == "success" and not (opened_at and opened_at <= written_at):
                    yield "open", f"{head[:8]} passed {context} at {written_at}: {self.reviews[pull.key]}"
            last = {context: state for context, state, _ in written}
            if head != pull.heads[-1]:
                if "success" in last.values():
                    yield "open", f"{head[:8]} is no longer the head, and still passes: {written}"
            elif pull.shown is not None or not pull.closed:
                last = last if pull.shown is None else {name: each.state for name, each in pull.shown.items()}
                if last != dict.fromkeys(["countersign", f"countersign/{pull.base}"], standing.state):
                    yield "gate", f"{head[:8]} ends on {last}, and not on {standing.state}: {written}"

    def _check_overrides(self, pull):
        for head in pull.heads:
            stored, sent = len(self._overrides.get(head, ())), pull.overridden.count(head)
            if stored != sent:
                yield "lost" if stored < sent else "unsigned", f"{head[:8]} has {stored} overrides, and not {sent}"

    def _check_merge(self, pull):
        standing = self.standings(pull)[pull.heads[-1]]
        approvers = [standing.approval.lead] if standing.approval else []
        right = [(pull.heads[-1], pull.merge_sha, standing.outcome, approvers)] if pull.merge_sha else []
        recorded = [each for each in self._merges if each[0] in pull.heads]
        self.outcomes_read += [outcome for _, _, outcome, _ in recorded]
        if recorded != right:
            yield "merge", f"The record has {recorded}, and not {right}"


def _statuses(pull, head):
    """Every status that Gitea has ever had for the commit, as its name, state and time, oldest first."""
    written = []
    while page := pull.repo.call("GET", f"/statuses/{head}?limit=50&page={len(written) // 50 + 1}"):
        written += page
        if len(page) < 50:
            break
    written.sort(key=lambda each: each["id"])
    return [(each["context"], each["status"], datetime.fromisoformat(each["created_at"])) for each in written]


def _posts(pull):
    return pull.repo.call("GET", f"/pulls/{pull.number}/reviews", who="author")


def _unframed(public):
    """The signed texts in a comment or a summary, and what its opening says."""
    for text in filter(None, LABEL.split(ANSWER_OPENING.sub("", public.body))):
        if public.path is None and (opening := OPENING.fullmatch(text)):
            yield Public(f"The opening of {opening[2]}: {HEADINGS[opening[1]]}")
        else:
            yield Public(text, public.path, public.line, public.side)


def _read_host(pull):
    """The public comments, and the id of the review that each post names."""
    if pull.is_local:
        return pull.repo.public(pull.branch), re.findall(MARKER, "".join(map(pull.repo.note, pull.heads)))
    comments = pull.repo.public(pull.ref)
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


def misrecorded(stack, name, git, start):
    """Each first-parent commit of `main` after `start` has one row and one entry, and a merge is no direct push."""
    line = git.git("rev-list", "--first-parent", f"{start}..main").split()
    rows = stack.sql(_RECORDED, name)
    logged = Counter(commit for [commit] in stack.sql(_LOGGED_COMMITS, name))
    stored, merges = Counter(sha for sha, _ in rows), {merge for _, merge, _, _ in stack.sql(_MERGES)}
    counts = {sha: (stored[sha], logged[sha]) for sha in line if (stored[sha], logged[sha]) != (1, 1)}
    wrong = {sha: outcome for sha, outcome in rows if sha in merges and outcome in ("direct_push", "altered")}
    return [Problem("record", name, f"{sha}: {fault}") for sha, fault in (counts | wrong).items()]


def broken_record(world):
    problems = []
    for repo in world.hosted:
        git = repo.whole_clone()
        is_there = partial(world.stack.sql, "SELECT 1 FROM releases_recordedbranch WHERE tip = %s", git.tip("main"))
        with suppress(AssertionError):
            wait_for(is_there, seconds=RECOVERY_SECONDS)
        problems += misrecorded(world.stack, repo.name, git, git.git("rev-list", "--max-parents=0", "main"))
    return problems


def broken_log(world):
    done = world.stack.run("audit", "verify", check=False)
    return [Problem("audit", "verify", done.stdout + done.stderr)] if done.returncode else []
