"""An author and two leads take one pull request from its opening to its end, and note what they were told."""

import itertools
import random
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import httpx

from tests.faults.world import LEADS
from tests.support.stack import UNDER_WAY

PATIENCE = 300  # For one step, faults included. Past it the review is stuck.
OWN_COMMENT, OWN_VERDICT = "own comment", "own verdict"  # In place of the ids of proposals that a lead makes.
OBJECTION = "This is wrong. Why?"
_opening = threading.Semaphore(2)  # Given many at once on a busy machine, Gitea takes minutes over each.


class Stuck(Exception):
    pass


@dataclass(frozen=True, order=True)
class Verdict:
    """On one proposal. `text` is what was signed, or empty. For the whole review's verdict, it is that verdict."""

    proposal: str
    type: str
    text: str
    redraft: bool


@dataclass
class Attempt:
    """One lead's decision on one approval."""

    approval: str
    lead: str
    verdicts: list[Verdict]
    outdated: bool  # The author had pushed or closed before it was sent.
    answer: str = ""  # "accepted", or the refusal's code.
    unanswered: int = 0  # Tries that may have been stored though no answer said so.


@dataclass(frozen=True)
class Step:
    """A wait for something that the product must do."""

    what: str
    began: float
    ended: float


@dataclass
class Pull:
    """What is planned for one pull request, and then what happened to it."""

    repo: object
    seed: str
    asks: bool = True  # Or else it is left to the webhook and the poll.
    races: bool = False
    signs_all: bool = False
    verdict: str = ""  # Or else each lead draws one.
    upset: str = ""  # "push", "rebase" or "close"
    upset_at: str = ""  # "before", "with" or "after" the first decision, or during the "post"
    # Once all is decided, in turn: "dispute", "rebase", "rebase and alter", "override" or "merge".
    sequel: tuple[str, ...] = ()
    is_left_undecided: bool = False
    mishap: object = None  # Called just before the last decision, or a dispute's answer, to lay a trap for the post.

    number: int = 0
    heads: list[str] = field(default_factory=list)
    replays: dict[str, str] = field(default_factory=dict)  # A head that is only a rebase -> the head before it.
    overridden: list[str] = field(default_factory=list)  # The heads that the senior let through.
    closed: bool = False
    merge_sha: str = ""
    shown: dict | None = None  # The head's statuses just before the story closed or merged it.
    attempts: list[Attempt] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    stuck: str = ""

    def __post_init__(self):
        self.random = random.Random(self.seed)
        self.is_local = self.repo.kind == "git"
        self.git = self.repo if self.is_local else self.repo.clone
        self.key = self.repo.name, self.seed
        # A base that moves is its own, since Gitea works every pull request out again after a push to their base.
        self.base = f"base-of-{self.seed}" if set(self.sequel) - {"dispute"} or self.upset == "rebase" else "main"
        if self.base != "main":
            self.git.git("branch", self.base, "main")
        if not self.is_local:
            self.commit()

    def commit(self):
        self.files = {f"{self.seed}-{index}.txt": f"Part {index}\n" for index in range(self.random.randint(1, 3))}
        self.branch = self.git.open_pull(self.files, base=self.base, branch=self.seed)
        self.heads.append(self.git.head(self.branch))

    def __str__(self):
        return " ".join(self.key)

    @property
    def ref(self):
        return replace(self.branch, number=self.number)

    @property
    def post_path(self):
        return f"{re.escape(self.repo.name)}/pulls/{self.number}/reviews$"


def push_branches(world):
    """All at once: each push costs Gitea more than a review costs the product."""
    for repo in world.hosted:
        repo.send("refs/heads/*:refs/heads/*")


def _drafts(approval):
    """A request for a sign-off is left out, since the verdict answers it."""
    return [proposal for proposal in approval["proposals"] if proposal["tool"] != "submit_verdict"]


def _decision(choice):
    decision = {"proposal": choice.proposal, "type": choice.type}
    if choice.type == "edit":
        decision["args"] = {"body": choice.text}
    if choice.redraft:
        decision |= {"redraft": True, "message": "Say what is wrong."}
    return decision


class Story:
    def __init__(self, world, pull):
        self.world, self.pull = world, pull
        self._upset_is_due = bool(pull.upset)
        self._asked_about = None

    def play(self):
        try:
            self.open()
            self._settle()
            for act in self.pull.sequel:
                self.act(act)
                self._settle()
            self.wait_for_last_status()
        except Stuck as stuck:
            self.pull.stuck = str(stuck)
        if not (self.pull.is_local or self.pull.closed or self.pull.stuck):
            self._note_statuses()
            self._close()  # Or listing hundreds of open pull requests, at every poll, would be most of Gitea's work.

    def _settle(self):
        while (review := self.wait()) and not self.pull.is_left_undecided:
            self.decide(review)

    def act(self, what):
        pull = self.pull
        if what == "merge":
            self.wait_for_last_status()
            self._note_statuses()
            pull.merge_sha, pull.closed = pull.repo.merge(pull.ref), True
        elif what == "override":
            path = f"reviews/{self.world.reviews_of(pull)[-1].id}/override/"
            reply, unanswered = self._insist("senior", "POST", path, {"reason": "It cannot wait."})
            assert reply.status_code == 201 or (unanswered and reply.json()["code"] == "already_open"), reply.text
            pull.overridden.append(pull.heads[-1])
            self.world.look_again()
        elif what == "dispute":
            self._dispute()
        else:
            self._rebase(alters=what == "rebase and alter")

    def _dispute(self):
        """The author objects to a posted finding, and whoever signed it signs an answer."""
        pull = self.pull
        pull.repo.reply_as("author", pull.ref, "", OBJECTION)
        approval_id = self._wait_for_answer("an answer's draft", lambda status: status == "waiting")
        approval = self._insist(LEADS[0], "GET", f"approvals/{approval_id}/")[0].raise_for_status().json()
        choice = Verdict(approval["proposals"][0]["id"], "edit", f"Because of {pull.seed}.", False)
        pull.attempts.append(Attempt(approval_id, approval["assignee"], [choice], False))
        if pull.mishap:
            pull.mishap(pull)
        self._send(pull.attempts[-1], approval)
        self._wait_for_answer("an answer's post", lambda status: status != "waiting")

    def _wait_for_answer(self, what, has_come):
        began = time.monotonic()
        while time.monotonic() < began + PATIENCE and not self.world.closing.wait(0.2):
            for review in self.world.reviews_of(self.pull):
                for approval_id, status in review.answers.items():
                    if has_come(status):
                        self.pull.steps.append(Step(what, began, time.monotonic()))
                        return approval_id
        raise Stuck(f"waited {PATIENCE} s for {what}: {self.world.reviews_of(self.pull)}")

    def _rebase(self, *, alters):
        pull = self.pull
        tip = pull.git.commit(pull.base, {f"base-{len(pull.heads)}.txt": "The base moves on.\n"})
        pull.repo.send(pull.base)
        if alters:
            pull.files = pull.files | {f"{pull.seed}-0.txt": f" {pull.files[f'{pull.seed}-0.txt']}"}
        head = pull.git.commit(pull.branch.head_ref, pull.files, parent=tip)
        pull.repo.send(pull.branch.head_ref)
        if not alters:
            pull.replays[head] = pull.heads[-1]
        pull.heads.append(head)

    def _note_statuses(self):
        self.pull.shown = self.pull.repo.statuses(self.pull.heads[-1])

    def open(self):
        pull = self.pull
        if pull.is_local:
            pull.commit()
        else:
            fields = {"base": pull.base, "head": pull.branch.head_ref, "title": "Change things"}
            with _opening:
                pull.number = pull.repo.call("POST", "/pulls", fields, who="author")["number"]
        if pull.upset_at == "post":
            self.world.proxy.before(self._upset, method="POST", path=pull.post_path)

    def wait(self):
        """The review that is to be decided next, or None once everything has ended."""
        pull, began = self.pull, time.monotonic()
        decided = {attempt.approval for attempt in pull.attempts}
        while time.monotonic() < began + PATIENCE and not self.world.closing.is_set():
            reviews, head = self.world.reviews_of(pull), pull.heads[-1]
            current = [] if pull.closed else [each for each in reviews if each.head == head]
            if not current and not pull.closed:
                self._ask(head)
            ready = [each for each in current if each.approval_status == "pending" and each.approval not in decided]
            is_busy = any(each.status in UNDER_WAY or not each.gate_written for each in reviews)
            is_busy = is_busy or (pull.merge_sha and not any(each.is_merge_recorded for each in reviews))
            if ready or ((current or pull.closed) and not is_busy):
                pull.steps.append(Step("a draft" if ready else "its end", began, time.monotonic()))
                return ready[0] if ready else None
            time.sleep(0.2)
        raise Stuck(f"waited {PATIENCE} s at {pull.heads[-1][:8]}: {self.world.reviews_of(pull)}")

    def wait_for_last_status(self):
        """After a write that went unanswered, the product writes the status once more, up to 30 s later."""
        deadline = time.monotonic() + PATIENCE
        while any(review.gate_due for review in self.world.reviews_of(self.pull)):
            if time.monotonic() > deadline or self.world.closing.wait(0.2):
                raise Stuck(f"its gate is still due: {self.world.reviews_of(self.pull)}")

    def _ask(self, head):
        pull = self.pull
        if pull.asks and self._asked_about != head and head not in pull.replays:  # Asking would call the model.
            which = {"base": "main", "head": pull.branch.head_ref} if pull.is_local else {"number": pull.number}
            reply, _ = self._insist(LEADS[0], "POST", "reviews/", {"repository": pull.repo.name, **which})
            assert reply.status_code == 202, reply.text
            self._asked_about = head

    def _insist(self, lead, method, path, body=None):
        """The first real answer, and how many tries had none."""
        deadline = time.monotonic() + PATIENCE
        for unanswered in itertools.count():
            try:
                reply = self.world.leads[lead].request(method, path, json=body)
                if reply.status_code < 500:
                    return reply, unanswered
            except httpx.TransportError:
                pass
            if time.monotonic() > deadline or self.world.closing.wait(1):
                raise Stuck(f"{method} {path} was never answered")

    def decide(self, review):
        pull = self.pull
        approval = self._insist(LEADS[0], "GET", f"approvals/{review.approval}/")[0].raise_for_status().json()
        self._upset_if("before")
        leads = pull.random.sample(LEADS, 2 if pull.races else 1)
        choices = [self._finish(lead, approval) for lead in leads]
        while pull.races and choices[0] == choices[1]:
            choices[1] = self._finish(leads[1], approval)
        outdated = pull.closed or review.head != pull.heads[-1]
        attempts = [Attempt(approval["id"], *each, outdated) for each in zip(leads, choices, strict=True)]
        pull.attempts += attempts
        if pull.mishap and "dispute" not in pull.sequel:
            pull.mishap(pull)
        with ThreadPoolExecutor() as pool:
            sending = [pool.submit(self._send, attempt, approval) for attempt in attempts]
            self._upset_if("with")
            for each in sending:
                each.result()
        self._upset_if("after")

    def _finish(self, lead, approval):
        """A choice for each draft, perhaps a comment of the lead's own, and a verdict."""
        dice = self.pull.random
        choices = [self._choose(lead, draft) for draft in _drafts(approval)]
        if dice.random() < 0.4:
            where = dice.choice(["the summary", "a line"])
            choices.append(Verdict(OWN_COMMENT, "approve", f"{lead} adds to {approval['id']}, on {where}", False))
        verdicts = ["approve", "request_changes", *(["comment"] if _drafts(approval) else [])]
        verdict = self.pull.verdict or dice.choice(verdicts)
        if verdict != "comment":
            choices.append(Verdict(OWN_VERDICT, "approve", verdict, False))
        return choices

    def _choose(self, lead, proposal):
        odds = {"approve": 5, "edit": 3}
        if not self.pull.signs_all:
            odds |= {"reject": 2, "send back": int(proposal["can_redraft"])}
        [choice] = self.pull.random.choices(list(odds), list(odds.values()))
        body = proposal["args"]["body"]
        text = {"approve": body, "edit": f"{body} Reworded by {lead}."}.get(choice, "")
        return Verdict(proposal["id"], choice if text else "reject", text, choice == "send back")

    def _send(self, attempt, approval):
        body = {"digest": approval["digest"], "decisions": []}
        if approval["proposals"][0]["tool"] != "reply_to_thread":
            body |= {"comments": [], "verdict": "comment"}
        for choice in attempt.verdicts:
            if choice.proposal == OWN_VERDICT:
                body["verdict"] = choice.text
            elif choice.proposal == OWN_COMMENT:
                place = {"path": f"{self.pull.seed}-0.txt", "line": 1} if choice.text.endswith("a line") else {}
                body["comments"].append({"body": choice.text, **place})
            else:
                body["decisions"].append(_decision(choice))
        path = f"approvals/{attempt.approval}/decisions/"
        reply, attempt.unanswered = self._insist(attempt.lead, "POST", path, body)
        assert reply.status_code in (201, 409), reply.text
        attempt.answer = "accepted" if reply.status_code == 201 else reply.json()["code"]

    def _close(self):
        self.pull.repo.close(self.pull.ref)

    def _upset_if(self, moment):
        if self.pull.upset_at == moment:
            self._upset()

    def _upset(self):
        pull = self.pull
        if not self._upset_is_due:
            return
        self._upset_is_due = False
        if pull.upset == "close":
            self._close()
            pull.closed = True
        elif pull.upset == "rebase":
            self._rebase(alters=False)
        else:
            head = pull.git.push(pull.branch, {f"{pull.seed}-pushed.txt": "More\n"})
            if not pull.is_local:
                pull.repo.send(pull.branch.head_ref)
            pull.heads.append(head)
