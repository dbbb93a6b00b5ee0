"""Known faults, played through the machine: the gate must not have them, and the machine must see them if it does."""

import pytest

from reviews.gate.requirements import Requirement, Requirements
from reviews.reviewing import revisions
from reviews.web.inbox.tabs import Tabs
from tests.gate_machine.machine import GateMachine
from tests.gate_machine.stories import STORIES
from tests.gate_machine.world import Fault

pytestmark = pytest.mark.slow


def always_met(name):
    return Requirements, name, property(lambda self: Requirement(name, True, "It is met."))


# What is replaced, a story, and how the machine's complaint must begin.
MUTATIONS = {
    "a draft is ready": (always_met("ready"), "a_draft_is_asked_about", "green, but a draft"),
    "nothing blocks": (always_met("not_blocked"), "a_blocked_commit_is_opened_again", "green, but blocked"),
    "all is approved": (always_met("approved"), "vendored_code_changes", "green, but not approved"),
    "any change is the same": (
        (revisions, "_compare", lambda old, new, tip: revisions.Comparison(old)),
        "one_space_changes_after_an_approval",
        "green, but not approved",
    ),
    "no change is the same": (
        (revisions, "_compare", lambda old, new, tip: revisions.Comparison()),
        "an_approved_branch_is_updated",
        "shut, but the approved change was only replayed",
    ),
    "the inbox is empty": (
        (Tabs, "sources", lambda self, tab: []),
        "vendored_code_changes",
        "shut, and in no inbox",
    ),
}


@pytest.mark.parametrize("name", STORIES)
def test_a_known_fault_is_gone(stage, name):
    STORIES[name](GateMachine(stage))


@pytest.mark.parametrize("name", MUTATIONS)
def test_the_machine_sees_a_fault_that_is_put_in(stage, monkeypatch, name):
    replacement, story, complaint = MUTATIONS[name]
    monkeypatch.setattr(*replacement)
    with pytest.raises(Fault, match=f"^{complaint}"):
        STORIES[story](GateMachine(stage))
