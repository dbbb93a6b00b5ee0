"""The state of each proposal, worked out from the stored proposals and decisions alone."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from reviews.approvals.models import Approval, Decision, DecisionType, Proposal
from reviews.audit.models import Text
from reviews.teams.models import Role

SIGNING = (DecisionType.APPROVE, DecisionType.EDIT)


@dataclass
class ProposalState:
    """A current proposal, with those that it superseded and every decision on any of them, oldest first."""

    versions: list[Proposal]
    decisions: list[Decision]

    @property
    def proposal(self) -> Proposal:
        return self.versions[-1]

    @property
    def original(self) -> Proposal:
        return self.versions[0]

    @property
    def signatures(self) -> list[Decision]:
        """The signatures on the newest text. An edit voids every signature before it."""
        signed = [decision for decision in self.decisions if decision.type in SIGNING]
        return [decision for decision in signed if decision.final_id == signed[-1].final_id]

    @property
    def voided(self) -> list[Decision]:
        signatures = self.signatures
        return [decision for decision in self.decisions if decision.type in SIGNING and decision not in signatures]

    @property
    def closed_by(self) -> list[Decision]:
        """The decisions that settled it; none while it is open."""
        if self.decisions and self.decisions[-1].type not in SIGNING:
            return self.decisions[-1:]
        signatures = self.signatures
        enough = len(signatures) >= self.proposal.signers_needed
        senior_enough = not self.proposal.needs_senior or any(each.role == Role.SENIOR for each in signatures)
        return signatures if enough and senior_enough else []

    @property
    def is_open(self) -> bool:
        return not self.closed_by

    @property
    def outcome(self) -> str | None:
        return None if self.is_open else self.closed_by[0].type

    @property
    def is_signed(self) -> bool:
        return self.outcome in SIGNING

    @property
    def final(self) -> Text | None:
        return self.closed_by[-1].final if self.is_signed else None

    @property
    def final_args(self) -> dict[str, Any]:
        return self.proposal.args_with(self.final or self.proposal.draft)

    @property
    def message(self) -> str:
        return next((each.message.body for each in self.closed_by if each.message), "")

    @property
    def sent_back(self) -> bool:
        return any(each.redraft for each in self.closed_by)


def proposal_states_by_approval(approval_ids: list[UUID]) -> dict[UUID, list[ProposalState]]:
    """The state of every proposal in these approvals, in two queries."""
    proposals = {
        each.pk: each
        for each in Proposal.objects.select_related("draft", "note", "citations").filter(approval__in=approval_ids)
    }
    successors = {each.supersedes_id: each for each in proposals.values() if each.supersedes_id}
    decisions = defaultdict(list)
    for decision in Decision.objects.select_related("final", "message").filter(proposal__approval__in=approval_ids):
        if proposal := proposals.get(decision.proposal_id):  # Otherwise both were added since the first query.
            decision.proposal = proposal
            decisions[proposal.pk].append(decision)

    found = defaultdict(list)
    for original in sorted((p for p in proposals.values() if not p.supersedes_id), key=lambda p: p.position):
        versions = [original]
        while versions[-1].pk in successors:
            versions.append(successors[versions[-1].pk])
        # On one version only the last decision can be anything but an approval, so no clock is trusted for that.
        history = [
            decision
            for version in versions
            for decision in sorted(decisions[version.pk], key=lambda d: (d.type != DecisionType.APPROVE, d.created_at))
        ]
        found[original.approval_id].append(ProposalState(versions, history))
    return found


def proposal_states(approval: Approval) -> list[ProposalState]:
    return proposal_states_by_approval([approval.pk])[approval.pk]


def digest_of(subject: str, proposals: Sequence[Proposal]) -> str:
    shown = [[str(each.pk), each.tool, each.source, each.draft_id, each.details] for each in proposals]
    return hashlib.sha256(json.dumps([subject, shown], sort_keys=True).encode()).hexdigest()


def deciders(states: Iterable[ProposalState]) -> list[str]:
    return list(dict.fromkeys(decision.decided_by for each in states for decision in each.closed_by))
