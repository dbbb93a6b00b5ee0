"""When a gate may be green, worked out from an account of what everyone did. It imports nothing of the portal's.

Where the rules leave room, `why_shut` gives the portal the benefit of the doubt, and `must_be_green` asks nothing.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from tests.gate_machine import history
from tests.gate_machine.history import BILLING, DOCS, LOCK_FILE, OWNER, Commit

BOT = "updater"
STEERING = {history.SETTINGS, history.OWNERS, history.INSTRUCTIONS}


@dataclass(frozen=True)
class Revision:
    head: Commit
    base: str
    merge_base: Commit
    tip: Commit = field(compare=False)  # Of the base branch.

    @property
    def change(self):
        return history.difference(self.merge_base.tree, self.head.tree)

    @property
    def lines(self):
        """Those that it would bring. A diff can also show some that the base has, as after a squash below it."""
        return set(self.change.values()) - set(self.tip.tree.values())

    @property
    def commits(self):
        return set(history.commits_between(self.merge_base, self.head))

    def edits_to(self, paths):
        edits = ((place, self.merge_base.tree[place], line) for place, line in self.change.items())
        return {edit for edit in edits if edit[0].path in paths}

    def holds_a_copy_of(self, other):
        paths = {place.path for place in other.change}
        return bool(paths) and self.edits_to(paths) == other.edits_to(paths)

    def replayed(self, onto):
        return history.merged(self.merge_base.tree, self.head.tree, onto.tree)

    def replays_to(self, other):
        return self.replayed(other.merge_base) == other.head.tree

    def lands_as(self, other):
        """Also true where the base has since taken its first commits, or the squashed pull request below it."""
        if self.replays_to(other) or (self.head == other.head and other.merge_base in self.commits):
            return True
        landed = self.replayed(other.tip)
        return self.base != other.base and landed is not None and landed == other.replayed(other.tip)

    def __str__(self):
        return f"{self.merge_base}..{self.head} into {self.base}"


@dataclass(frozen=True)
class View:
    """A pull request at one moment."""

    number: int
    branch: str
    opener: str
    revision: Revision
    state: str
    is_draft: bool
    is_labelled: bool
    assignees: frozenset


@dataclass
class Signature:
    """A verdict of approval, or an override."""

    person: str
    is_senior: bool
    revision: Revision
    review: object
    is_withdrawn: bool = False


@dataclass
class Block:
    origin: View
    review: object
    followed_to: set = field(default_factory=set)
    answers: list = field(default_factory=list)  # (Number, Signature), for each that was given later.
    is_withdrawn: bool = False


@dataclass
class Finding:
    """A critical or major finding on one line."""

    origin: View
    line: str
    followed_to: set = field(default_factory=set)
    is_decided: bool = False
    signed_in: object = None  # The review that is to post it.


@dataclass
class Story:
    """What happened to one pull request."""

    views: list = field(default_factory=list)  # The last that the portal must have taken in, and any shown since.
    revisions: list = field(default_factory=list)  # All that it was shown, in order.
    approvals: list = field(default_factory=list)
    overrides: list = field(default_factory=list)
    writers: dict = field(default_factory=lambda: defaultdict(set))  # By line, as far as the portal could tell.
    suspects: set = field(default_factory=set)  # Whoever opened it, was assigned it or pushed to it.
    lines_read: set = field(default_factory=set)
    words_decided: set = field(default_factory=set)  # Of findings, which a forerunner may be given again.
    answered: Revision | None = None  # The last on which a lead did anything but approve.
    was_asked_for: bool = False
    is_plain: bool = True  # Nothing has happened to it that could leave a doubt.

    @property
    def work(self):
        """Each commit and each changed line that it has had."""
        return {part for each in self.revisions for part in (each.head, *each.commits, *each.change.items())}


@dataclass
class Settings:
    gate: str
    mode: str = "every"
    authors_may_decide: bool = False
    require_owners: bool = False
    skip_drafts: bool = True
    skip_bots: bool = False
    max_findings: int = 20


class Oracle:
    def __init__(self, gate, roles):
        self.settings = Settings(gate)
        self.roles = dict(roles)
        self.rules = set()  # The names of those in force.
        self.stories = defaultdict(Story)
        self.blocks = []
        self.findings = {}  # By the pull request's number and the finding's words.
        self.pushers = defaultdict(set)  # By branch and line.
        self.merged_into = set()  # Pairs of branches.
        self.merged = {}  # By number, the branch that it was merged into.
        self.passing = set()  # The commits whose CI the portal may take to have passed.

    # What the portal has been able to learn.

    def shown(self, view):
        story = self.stories[view.number]
        if not any(each == view and each.revision.tip == view.revision.tip for each in story.views):
            story.views.append(view)
        if story.revisions[-1:] != [view.revision]:
            story.revisions.append(view.revision)

    def taken_in(self, view):
        """From here on the portal has no excuse for acting on an earlier view."""
        self.shown(view)
        self.stories[view.number].views = [view]

    def settled(self, view):
        """The portal has had time to look into this view, so what it holds may not be forgotten."""
        self.taken_in(view)
        for line, people in self._writers(view).items():
            self.stories[view.number].writers[line] |= people
        for each in [*self.blocks, *self.findings.values()]:
            if self._follows(each, view):
                each.followed_to.add(view.number)

    # What people did.

    def may_decide(self, person, view):
        return self.roles.get(person) in ("approver", "senior") and not self._is_barred(person, view)

    def approved(self, person, view, review):
        self._sign(self.stories[view.number].approvals, person, view, review)

    def overrode(self, person, view):
        if self.roles.get(person) == "senior":
            self._sign(self.stories[view.number].overrides, person, view, None)

    def _sign(self, signatures, person, view, review):
        if self.may_decide(person, view):
            signatures.append(Signature(person, self.roles[person] == "senior", view.revision, review))
            for block in self.blocks:
                block.answers.append((view.number, signatures[-1]))

    def blocked(self, view, review):
        self.blocks.append(Block(view, review))

    def withdrew(self, person, view, review):
        for each in self.stories[view.number].approvals:
            each.is_withdrawn |= each.review == review
        if self.may_decide(person, view):
            for each in self.blocks:
                each.is_withdrawn |= each.review == review
            for each in self.findings.values():
                each.signed_in = None if each.signed_in == review else each.signed_in

    def drafted(self, view, words, line):
        self.findings.setdefault((view.number, words), Finding(view, line))

    def decided(self, person, view, words, signed_in=None):
        if self.may_decide(person, view):
            self.stories[view.number].words_decided.add(words)
            for (number, its_words), finding in self.findings.items():
                if its_words == words:
                    finding.is_decided = True
                    finding.signed_in = signed_in if number == view.number else finding.signed_in

    def remarked(self, view, words, line, review):
        self.findings[view.number, words] = Finding(view, line, is_decided=True, signed_in=review)

    def dismissed(self, person, view):
        for (_, words), finding in self.findings.items():
            if self._follows(finding, view) and not finding.is_decided:
                self.decided(person, view, words)

    def configured(self, values):
        vars(self.settings).update(values)
        for story in self.stories.values():  # What a change of intake leaves unreviewed needs someone to ask.
            story.is_plain &= not values.keys() & {"mode", "skip_drafts", "skip_bots"}

    # Who contributed.

    def contributors(self, view):
        writers, remembered = self._writers(view), self.stories[view.number].writers
        people = {view.opener, *(view.assignees if view.opener == BOT else ())}
        for line in view.revision.lines:
            people |= writers[line] | remembered[line] | self.pushers[view.branch, line]
        return people - {None}

    def suspects(self, number):
        """All whom the portal may take for contributors, if it counts those of related pull requests too."""
        people, found = set(), {number}
        commits = {n: set().union(*(each.commits for each in story.revisions)) for n, story in self.stories.items()}
        traits = {n: {*story.work, *(view.branch for view in story.views)} for n, story in self.stories.items()}
        for _ in traits:
            found |= {n for n in traits for m in found if traits[n] & traits[m]}
        for each in found:
            people |= self.stories[each].suspects
            people |= {who for commit in commits[each] for who in (commit.author, commit.coauthor)}
        return people

    def _writers(self, view):
        writers = defaultdict(set)
        for commit in view.revision.commits:
            for line in commit.written if not commit.is_replay else ():
                writers[line] |= {commit.author, commit.committer, commit.coauthor}
        return writers

    def _is_barred(self, person, view):
        return not self.settings.authors_may_decide and person in self.contributors(view)

    # The requirements.

    def why_shut(self, view, *, has_waiting_drafts):
        """The first requirement that is not met, or nothing if the gate may be green."""
        if self.standing_blocks(view):
            return "blocked"
        if any(each.revision == view.revision for each in self.stories[view.number].overrides):
            return ""
        if view.is_draft:
            return "a draft"
        if has_waiting_drafts:
            return "drafts wait"
        if self.owed(view):
            return "a serious draft is undecided"
        approvers = self.approvers(view)
        if (need := self._why_approval_is_needed(view)) and not (
            self._suffice(approvers, view) or self.is_exempt(view)
        ):
            return f"not approved ({need}; {self._what_became_of_approvals(view)})"
        if self.settings.require_owners and BILLING in view.revision.change and OWNER not in approvers:
            return "no owner approved"
        return ""

    def standing_blocks(self, view):
        def is_lifted(block):
            answered_on = {number for number, signature in block.answers if not signature.is_withdrawn}
            if view.number == block.origin.number:
                return view.number in answered_on
            return any(number >= block.origin.number for number in answered_on)

        return [
            each for each in self.blocks if self._follows(each, view) and not (each.is_withdrawn or is_lifted(each))
        ]

    def owed(self, view):
        decided = self.stories[view.number].words_decided
        undecided = [each for (_, words), each in self.findings.items() if not (each.is_decided or words in decided)]
        return [each for each in undecided if each.line in view.revision.lines and self._follows(each, view)]

    def _follows(self, held, view):
        origin = held.origin
        if view.number == origin.number:
            return True
        if view.number < origin.number or self.merged.get(origin.number) == view.revision.base:
            return False
        is_shared = view.revision.commits & origin.revision.commits or view.revision.holds_a_copy_of(origin.revision)
        if origin.number in self.merged:  # Elsewhere, so its work has yet to get past this gate.
            return bool(is_shared)
        return bool(is_shared) or view.branch == origin.branch or view.number in held.followed_to

    def has_independent_approval(self, view):
        return bool(self.approvers(view).keys() - self.contributors(view))

    def approvers(self, view):
        """Whether each person whose approval holds was a senior."""
        found = defaultdict(bool)
        for each in self.stories[view.number].approvals:
            if not each.is_withdrawn and not self._is_barred(each.person, view) and self._carries(each.revision, view):
                found[each.person] |= each.is_senior
        return found

    def _carries(self, approved, view):
        """Whether replays lead from the approved revision to this one, directly or through others that were seen."""
        reached, seen = {approved}, self.stories[view.number].revisions
        for revision in [*seen[seen.index(approved) :], view.revision] if approved in seen else [view.revision]:
            if any(self._may_follow(each.base, revision.base) and each.lands_as(revision) for each in reached):
                reached.add(revision)
        return view.revision in reached

    def _may_follow(self, old_base, new_base):
        onwards = (into for merged, into in self.merged_into if merged == old_base)
        return old_base == new_base or any(new_base == into or (into, new_base) in self.merged_into for into in onwards)

    def _demands(self, view):
        """Whether the rules ask for two people, and whether for a senior."""
        change = view.revision.change
        return "two people" in self.rules and BILLING in change, "senior" in self.rules and history.OTHER_CODE in change

    def _suffice(self, approvers, view):
        needs_two, needs_senior = self._demands(view)
        return len(approvers) > needs_two and (any(approvers.values()) or not needs_senior)

    def is_exempt(self, view):
        places = set(view.revision.change)
        is_docs = "docs" in self.rules and places <= {DOCS}
        return is_docs or ("lock files" in self.rules and places <= {LOCK_FILE} and view.revision.head in self.passing)

    def _why_approval_is_needed(self, view):
        story, change = self.stories[view.number], view.revision.change
        posted = [each for (number, _), each in self.findings.items() if number == view.number and each.signed_in]
        if self.settings.gate == "sign-off":
            return "sign-off"
        if any(each.line in view.revision.lines for each in posted):
            return "a serious finding is open"
        if STEERING & change.keys():
            return "it steers reviews"
        if any(self._demands(view)):
            return "a rule asks for more"
        is_wanted = self.settings.mode == "every" or (self.settings.mode == "labelled" and view.is_labelled)
        unread = [place for place, line in change.items() if place != LOCK_FILE and line not in story.lines_read]
        return "nothing read it" if unread and (is_wanted or story.was_asked_for) else ""

    def _what_became_of_approvals(self, view):
        approvals = self.stories[view.number].approvals
        if self.approvers(view):
            return "too few approved"
        if any(each.is_withdrawn and each.revision == view.revision for each in approvals):
            return "withdrawn"
        return "another change was approved" if approvals else "nobody independent approved"

    # What the portal owes people once its work is done.

    def must_be_green(self, view):
        story = self.stories[view.number]
        is_clear = story.is_plain and bool(view.revision.change) and not self.settings.require_owners
        is_skipped = view.opener == BOT and self.settings.skip_bots
        return is_clear and not is_skipped and not self.why_shut(view, has_waiting_drafts=False)

    def needs_a_lead(self, view, *, has_waiting_drafts):
        """Of a shut gate. False where it is, or may be, the author's turn."""
        if view.is_draft:
            return False
        if has_waiting_drafts:
            return True
        answered = [self.stories[view.number].answered, *(each.origin.revision for each in self.standing_blocks(view))]
        now = view.revision  # A rewound base changes the diff, but is no answer from the author.
        return not any(
            each.change == now.change or (each.head, each.base) == (now.head, now.base) for each in answered if each
        )
