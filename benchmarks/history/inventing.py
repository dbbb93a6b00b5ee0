"""Rows and log entries as the product writes them. `audit verify` holds them to that.

Each pull request has a clean review, a push, and a review with two comments: ten entries with its lead's sign-ins.
"""

import hashlib
import random
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from types import SimpleNamespace
from typing import Any, cast
from uuid import UUID

from django.db.models import Model

from agent.contract import COMMENT_TOOL, MODEL_SOURCE, SEVERITIES
from benchmarks.history import ENTRIES_PER_APPROVAL, TEAMS
from benchmarks.rig import python_source
from reviews.approvals.models import Approval, Decision, Proposal, Reason
from reviews.approvals.state import digest_of
from reviews.audit.events import Event
from reviews.audit.models import Mention, Text
from reviews.audit.texts import SALT_SIZE, salted_hash
from reviews.audit.words import vector
from reviews.pulls.drafts import NOT_TOO_LONG
from reviews.pulls.models import DiffFile, PullRequest, Review, StoredPatch
from reviews.repositories.models import Repository
from reviews.teams.models import User
from tests.support.long_log import WORDS

Row = dict[str, Any]

MODEL = {"model": "gemini-3.8-flash", "prompt_version": "3f9c2a71b0de"}
LINES = python_source(range(6)).splitlines(keepends=True)
HUNK = f"@@ -0,0 +1,{len(LINES)} @@\n" + "".join(f"+{line}" for line in LINES)
DECISION_WEIGHTS = {"approve": 6, "edit": 1, "reject": 3}


@dataclass
class Story:
    """One pull request, as far as it has been told."""

    chance: random.Random
    lead: User
    pull: Row
    about: Row
    now: datetime
    longest_pause: timedelta

    def later(self) -> datetime:
        self.now += self.longest_pause * self.chance.random()
        return self.now

    def new_id(self) -> str:
        return str(UUID(bytes=self.chance.randbytes(16), version=4))

    def new_commit(self) -> str:
        return self.chance.randbytes(20).hex()

    def words(self, count: int) -> str:
        return " ".join(self.chance.sample(WORDS, count))

    @property
    def as_lead(self) -> Row:
        who = {"actor": self.lead.username, "actor_id": self.lead.pk, "role": "approver"}
        return who | {"channel": "page", "address": f"192.0.2.{self.lead.pk}"}


class Batch:
    def __init__(self, leads: list[User], repositories: list[Repository], first_seq: int) -> None:
        self.leads, self.repositories, self.first_seq = leads, repositories, first_seq
        self.rows: dict[type[Model], list[Row]] = defaultdict(list)
        self.entries: list[Row] = []

    def add_pull_request(self, number: int, start: datetime, span: timedelta) -> None:
        chance = random.Random(number)
        rounds, place = divmod(number, len(self.repositories))
        repository, lead = self.repositories[place], chance.choice(self.leads[place % TEAMS :: TEAMS])
        pull = self._add(PullRequest, id=number + 1, repository_id=repository.pk, number=rounds + 1, state="merged")
        about = {"team": repository.team.name, "repository": repository.name, "pull": pull["number"]}
        about |= {"team_id": repository.team_id, "repository_id": repository.pk}
        story = Story(chance, lead, pull, about, start, span / ENTRIES_PER_APPROVAL)
        pull |= {"base_ref": "main", "head_ref": f"topic-{number}", "author": f"author-{number % 400}"}
        pull |= {"title": f"Mend the {story.words(3)}", "description": f"The {story.words(10)}.", "seen_at": start}

        self._end(story, self._review(story), "clean", "Nothing was found to propose.")
        review = self._review(story, pushes=2)
        mistyped = {"outcome": "refused", "actor": None, "channel": "page"} if number % 50 == 0 else {}
        event = Event.SIGN_IN_FAILED if mistyped else Event.SIGNED_IN
        self._log(story, event, mistyped or story.as_lead, method="password")
        self._approval(story, review)
        self._log(story, Event.SIGNED_OUT, story.as_lead)
        self._log(story, Event.SIGNED_IN, story.as_lead, method="password")
        assert len(self.entries) % ENTRIES_PER_APPROVAL == 0

    def _add(self, model: type[Model], /, **values: Any) -> Row:
        self.rows[model].append(values)
        return values

    def _text(self, story: Story, body: str) -> str:
        salt = story.chance.randbytes(SALT_SIZE)
        return self._add(Text, id=salted_hash(salt, body), salt=salt, content=body, words=vector(body))["id"]

    def _log(self, story: Story, event: Event, fields: Row, **facts: Any) -> None:
        seq = self.first_seq + len(self.entries)
        entry = {"seq": seq, "time": story.later().isoformat(timespec="microseconds"), "type": event.value}
        entry |= {"outcome": "ok", "actor": None, "channel": "system", **fields}
        self.entries.append(entry | {"facts": facts} if facts else entry)
        for text in fields.get("texts", ()):
            self._add(Mention, seq=seq, text_id=text)

    def _review(self, story: Story, pushes: int = 1) -> Row:
        review = self._add(Review, id=story.new_id(), pull_id=story.pull["id"], base_sha=story.new_commit(), **MODEL)
        review |= {"created_at": story.now, "checks": [], "is_automatic": True}
        review |= {"input_tokens": story.chance.randrange(4000, 40_000), "output_tokens": story.chance.randrange(2000)}
        story.about["review"] = review["id"]
        for _ in range(pushes):
            review["head_sha"] = story.pull["head_sha"] = story.new_commit()
            self._log(story, Event.REVIEW_REQUESTED, story.about, commit=review["head_sha"], cause="new commit")
        path = f"src/{story.words(1)}_{pushes}.py"
        patch = f"diff --git a/{path} b/{path}\nnew file mode 100644\n--- /dev/null\n+++ b/{path}\n{HUNK}"
        file = {"path": path, "old_path": path, "status": "added", "added": len(LINES), "removed": 0}
        # The place in the log is unique, and a negative id leaves the table's sequence alone.
        stored = self._add(StoredPatch, id=-self.first_seq - len(self.entries), pull_id=story.pull["id"], text=patch)
        stored["digest"] = hashlib.sha256(patch.encode()).digest()
        self._add(DiffFile, review_id=review["id"], position=0, stored_id=stored["id"], reviewed=True, **file)
        return review

    def _end(self, story: Story, review: Row, status: str, note: str) -> None:
        self._log(story, Event.REVIEW_ENDED, story.about, status=status, cause=note, commit=review["head_sha"])
        review |= {"status": status, "note": note, "ended_at": story.now}

    def _approval(self, story: Story, review: Row) -> None:
        about, commit = story.about, review["head_sha"]
        about["approval"] = review["approval_id"] = story.new_id()
        proposals = [self._proposal(story, position) for position in range(2)]
        digest = digest_of(commit, cast(Any, [SimpleNamespace(pk=each["id"], **each) for each in proposals]))
        cited = [{"id": p["id"], "tool": p["tool"], "source": p["source"], "draft": p["draft_id"]} for p in proposals]
        opened = about | {"texts": [each["draft"] for each in cited]}
        expires_at = story.now + timedelta(hours=72)
        facts = {"digest": digest, "commit": commit}
        self._log(story, Event.APPROVAL_OPENED, opened, **facts, expires_at=expires_at.isoformat(), proposals=cited)

        context = {"repository": about["repository"], "repository_id": about["repository_id"], "number": about["pull"]}
        approval = self._add(Approval, id=about["approval"], team_id=about["team_id"], thread=review["id"])
        approval |= {"key": story.new_commit()[:32], "title": story.pull["title"], "subject": commit, "digest": digest}
        approval |= {"kind": "comment", "context": context | {"author": story.pull["author"], "ci": "none", **MODEL}}
        approval |= {"severities": {each["details"]["severity"]: 1 for each in proposals}, "on_settled": "review"}
        approval |= {"created_at": story.now, "expires_at": expires_at}

        if story.chance.random() < 0.03:
            self._log(story, Event.APPROVAL_EXPIRED, about, expires_at=expires_at.isoformat())
            approval |= {"status": "expired", "settled_at": story.now}
            self._end(story, review, "expired", "Nobody decided in time.")
        else:
            self._decide(story, review, proposals, facts)
            approval |= {"status": "decided", "settled_at": story.now}

    def _proposal(self, story: Story, position: int) -> Row:
        case = story.chance.randrange(10**6)
        body = f"The {story.words(4)} is never released in `case{case}`, so the {story.words(3)} will wait for ever."
        details = {"path": self.rows[DiffFile][-1]["path"], "line": 2 + 4 * position, "start_line": None, "side": "new"}
        return self._add(
            Proposal,
            id=story.new_id(),
            approval_id=story.about["approval"],
            position=position,
            tool=COMMENT_TOOL,
            source=MODEL_SOURCE if story.chance.random() < 0.8 else "ruff",
            text_arg="body",
            draft_id=self._text(story, body),
            details=details | {"severity": list(SEVERITIES)[case % 2 + 2 * position], "category": "bug"},
            fingerprint=story.new_commit(),
            schema={"properties": {"body": {"allOf": [NOT_TOO_LONG]}}},
            allowed_decisions=list(DECISION_WEIGHTS),
        )

    def _decide(self, story: Story, review: Row, proposals: list[Row], facts: Row) -> None:
        logged = []
        for proposal in proposals:
            (kind,) = story.chance.choices(list(DECISION_WEIGHTS), list(DECISION_WEIGHTS.values()))
            final = proposal["draft_id"] if kind == "approve" else None
            if kind == "edit":
                final = self._text(story, f"Please release the {story.words(4)} before returning.")
            reason = story.chance.choice(Reason.values) if kind == "reject" else ""
            logged.append(
                {"id": story.new_id(), "proposal": proposal["id"], "type": kind}
                | {name: proposal[name] for name in ("tool", "source", "details")}
                | {"draft": proposal["draft_id"], "final": final, "message": None, "reason": reason, "redraft": False}
            )
        texts = list(dict.fromkeys(each[name] for each in logged for name in ("draft", "final") if each[name]))
        fields = story.as_lead | story.about | {"texts": texts}
        self._log(story, Event.APPROVAL_DECIDED, fields, **facts, **MODEL, decisions=logged)
        for each in logged:
            row = self._add(Decision, id=each["id"], proposal_id=each["proposal"], type=each["type"], role="approver")
            row |= {"user_id": story.lead.pk, "decided_by": story.lead.username, "digest": facts["digest"]}
            row |= {"final_id": each["final"], "reason": each["reason"], "created_at": story.now}

        if signed := [each["id"] for each in logged if each["final"]]:
            posted: Row = {"host_review": f"{facts['commit'][:12]}/1", "marker": f"countersign-{review['id']}"}
            posted |= {"url": "", "comments": len(signed), "digests": [facts["digest"]], "decisions": signed}
            self._log(story, Event.REVIEW_POSTED, story.about, **posted, commit=facts["commit"], found_on_host=False)
            review |= {"status": "posted", "post_attempted": True, "posted_id": posted["host_review"]}
            review["ended_at"] = story.now
        else:
            self._end(story, review, "rejected", "No comment was approved.")
