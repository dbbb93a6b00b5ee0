"""The portal, its host and the oracle together: how time passes, and what is checked after each step."""

import traceback
from contextlib import contextmanager
from dataclasses import replace

from reviews.errors import Refusal
from tests.gate_machine.history import Place
from tests.gate_machine.model import Model
from tests.gate_machine.oracle import Oracle

ROLES = {"lead": "approver", "colead": "approver", "senior": "senior", "elder": "senior"}
ROLES |= {"unlinked": "approver", "viewer": "viewer"}
CONTEXT = "countersign"
SERIOUS = ("critical", "major")
REGULAR_OUTCOMES = ("signed", "decided", "by_policy", "clean")
MAX_ROUNDS = 40


class Fault(AssertionError):
    def __init__(self, kind, detail, trace):
        super().__init__("\n".join([f"{kind}: {detail}", *trace]))
        self.kind = kind


class World:
    def __init__(self, portal, host, model_server, counts, gate):
        self.portal, self.host, self.counts = portal, host, counts
        self.oracle = Oracle(gate, ROLES)
        self.project = host.start_afresh(self.oracle.shown)
        self.model = model_server.script = Model(self._model_was_asked)
        self.trace = [f"The gate is {gate}."]
        self.is_paused = self.is_settled = self.has_failed = self.has_stepped_back = False
        self.polls = 0
        self.overwritten = set()  # Commits and contexts whose status is someone else's.
        self.merge_excuses = {}  # By number: what a merge may be recorded as.
        self.merged_views, self.ci = {}, {}
        self.backdated = set()  # Merges that were never seen open, and whose time may be before the record begins.
        self.waiting = set()  # The numbers of those whose pages show open drafts.
        portal.start_afresh(self.project, ROLES, gate)

    def fail(self, kind, detail):
        self.has_failed = True
        raise Fault(kind, detail, self.trace)

    @contextmanager
    def step(self, kind, detail="", *, may_draft=False):
        """One thing that someone does. If the portal refuses it, the rest of the block is left out."""
        self.trace.append(f"{kind} {detail}".strip())
        self.is_settled = False
        try:
            yield
        except Refusal as refusal:
            self.trace[-1] += f" -> refused: {refusal.detail}"
            kind += " (refused)"
        except Exception as error:
            self.fail(f"{type(error).__name__} was raised", traceback.format_exc())
        self.counts[kind] += 1
        if self.portal.errors.seen:
            self.fail("an error was logged", self.portal.errors.seen[0])
        if may_draft:
            self._look_at_drafts()
        self._note_excuses()
        self._check_what_was_written()

    def _model_was_asked(self, number, lines):
        story = self.oracle.stories[number]
        story.lines_read |= lines or set()
        story.is_plain &= lines is not None

    def _look_at_drafts(self):
        self.waiting = set()
        for number in self.portal.waiting_numbers():
            for page in self.portal.waiting_pages(number):
                view = self.view_of(number, page)
                for draft in (each for each in page.drafts if each.kind != "verdict"):
                    self.waiting.add(number)
                    self.oracle.stories[number].is_plain = False
                    if draft.severity in SERIOUS and draft.path:
                        self.oracle.drafted(view, draft.words, view.revision.head.tree[Place(draft.path, draft.line)])

    def view_of(self, number, page):
        """The pull request as the page shows it."""
        head, base, tip = page.revision
        revision = self.project.revision(head, base, tip)
        return replace(self.oracle.stories[number].views[0], revision=revision)

    def why_shut(self, view):
        return self.oracle.why_shut(view, has_waiting_drafts=view.number in self.waiting)

    def note_merge(self, view):
        """The record may rest on any view that the portal had of this commit: a merged one shows no merge base."""
        if self.has_stepped_back and not self.oracle.stories[view.number].views:
            self.backdated.add(view.number)
        self.oracle.shown(view)
        merged = view.revision.head, view.revision.base
        views = [
            each
            for each in self.oracle.stories[view.number].views
            if (each.revision.head, each.revision.base) == merged
        ]
        self.merged_views[view.number] = views
        self.merge_excuses[view.number] = []
        self.oracle.merged[view.number] = view.revision.base
        self.oracle.merged_into.add((view.branch, view.revision.base))
        self._note_excuses()

    def note_ci(self, commit, state):
        self.ci[commit] = state
        self.oracle.passing |= {commit} if state == "passed" else set()

    def _note_excuses(self):
        """A merge is judged when the portal hears of it, which is at some step from then on."""
        for number, excuses in self.merge_excuses.items():
            views = self.merged_views[number]
            excuses += [(self.why_shut(each), self.oracle.has_independent_approval(each)) for each in views]

    # Time.

    def run(self, job):
        name, failures = job[0], self.host.failures
        self.host.fetched.clear()
        with self.step(f"job: {name}", may_draft=name not in ("gate", "retention", "default_branch")):
            self.portal.run(job)
        if name in ("poll", "delivery") and not failures:
            self.polls += name == "poll"
            for number in self.host.fetched:
                self.oracle.taken_in(self.project.view(self.project.pulls[number]))

    def sweep(self, seconds):
        with self.step("sweep", f"after {seconds:.0f} s", may_draft=seconds > 3600):
            self.has_stepped_back |= seconds < 0
            self.portal.clock.advance(seconds)
            self.portal.sweep()

    def run_jobs(self):
        for _ in range(MAX_ROUNDS * 5):
            if not self.portal.jobs:
                return
            self.run(next(iter(self.portal.jobs)))
        self.fail("work never ends", f"{[*self.portal.jobs]} are queued again and again")

    def settle(self):
        """Lets the portal poll, and finish all that it has to do."""
        if self.is_settled:
            return
        self.polls = self.host.failures = 0
        self.run_jobs()
        for round_ in range(MAX_ROUNDS):
            seconds = self.portal.seconds_until_work() if self.polls else self.portal.seconds_until_poll()
            if seconds is None or (self.is_paused and round_ > 2):  # What a pause holds back is always due.
                break
            self.sweep(max(seconds, 60 if self.is_paused else 10) + 1)
            self.run_jobs()
        else:
            self.fail("work never ends", "something is always due")
        self._look_at_drafts()
        for pull in self.project.pulls.values():
            self.oracle.settled(self.project.view(pull))
        self.oracle.passing = {commit for commit, state in self.ci.items() if state == "passed"}
        self.trace.append("(All work is done.)")
        self._check_at_rest()
        self.is_settled = True

    # What must hold after every step.

    def _check_what_was_written(self):
        written, self.host.written = self.host.written, []
        for status in written:
            commit = self.project.commit(status.sha)
            self.trace.append(f"    {status.context} on {commit} is {status.state}: {status.description}")
            self.overwritten.discard((status.sha, status.context))
            if status.state == "success":
                self.counts["checked: a green status"] += 1
                self._check_green(commit, status.context)

    def _check_green(self, commit, context):
        """Some pull request must be there, and each that is surely there must have cause, on what the portal knew."""

        def is_there(view):
            return view.revision.head == commit and context in (CONTEXT, f"{CONTEXT}/{view.revision.base}")

        causes = {}
        for number, story in self.oracle.stories.items():
            if reasons := [self.why_shut(view) for view in story.views if is_there(view) and view.state != "closed"]:
                causes[number] = min(reasons)
                if causes[number] and all(is_there(view) and view.state == "open" for view in story.views):
                    self.fail(f"green, but {causes[number]}", f"#{number} has {context}")
        if all(causes.values()):
            self.fail(
                f"green, but {max(causes.values(), default='no pull request is there')}", f"{context} on {commit}"
            )

    # What must hold once all work is done.

    def colours(self, pull):
        return {self.project.colour(pull.head, each) for each in self.contexts_of(pull)}

    def is_told_of_earlier_findings(self, pull):
        """They may be some that the oracle does not follow, such as one about failing CI."""
        said = [each for sha, each in self.project.status_log if (sha, each["context"]) == (pull.head, CONTEXT)]
        return bool(said) and said[-1].get("description", "").startswith("Serious findings of an earlier review")

    def contexts_of(self, pull):
        return CONTEXT, f"{CONTEXT}/{pull.ref.base_ref}"

    def is_alone(self, pull):
        """Whether no other pull request has had its branch, or any of its commits or changed lines."""
        number, stories = pull.ref.number, self.oracle.stories
        return not any(
            other.ref.head_ref == pull.ref.head_ref or stories[its_number].work & stories[number].work
            for its_number, other in self.project.pulls.items()
            if its_number != number
        )

    def _check_at_rest(self):
        self.counts["checked: at rest"] += 1
        for pull in self.project.in_state("open"):
            view, colours = self.project.view(pull), self.colours(pull)
            if "success" in colours and (reason := self.why_shut(view)):
                self.fail(f"stays green, but {reason}", f"#{view.number}")
            if not self.is_paused and self.oracle.must_be_green(view) and self.is_alone(pull):
                self.require_green(pull, "nothing holds it")
        self._check_leftovers()
        self._check_merges()
        if not self.is_paused:
            self._check_inboxes()

    def check_before_the_portal_hears(self, pull):
        """For a pull request that has just been moved while all was at rest. It could be merged at once."""
        view, context = self.project.view(pull), self.contexts_of(pull)[-1]
        is_green = self.project.colour(pull.head, context) == "success" and (pull.head, context) not in self.overwritten
        if is_green and self.is_alone(pull) and (reason := self.why_shut(view)):
            self.fail(f"green on arrival, but {reason}", f"#{view.number}")

    def require_green(self, pull, because):
        self.counts[f"checked: green when {because}"] += 1
        if self.colours(pull) != {"success"}:
            self.fail(f"shut, but {because}", f"#{pull.ref.number}")

    def _check_leftovers(self):
        """A green that no pull request answers for would serve the next one to get there."""
        pulls = [pull for pull in self.project.pulls.values() if pull.state != "closed"]
        answered_for = {(pull.head, context) for pull in pulls for context in self.contexts_of(pull)}
        merged = {
            story_revision.head.sha for n in self.oracle.merged for story_revision in self.oracle.stories[n].revisions
        }
        newest = {(sha, status["context"]): status["state"] for sha, status in self.project.status_log}
        for (sha, context), state in newest.items():
            is_ours = context.startswith(CONTEXT) and (sha, context) not in self.overwritten
            if state == "success" and is_ours and (sha, context) not in answered_for and sha not in merged:
                self.fail("a green is left behind", f"{context} on {self.project.commit(sha)}")

    def _check_merges(self):
        outcomes = self.portal.merges() if self.merge_excuses else {}
        for number in list(self.merge_excuses):
            reasons, approvals = zip(*self.merge_excuses.pop(number), strict=True)
            reason, has_approval = min(reasons), any(approvals)
            self.counts["checked: a merge's outcome"] += 1
            if number not in outcomes and number in self.backdated:
                continue
            if number not in outcomes:
                self.fail("a merge is not on record", f"#{number}")
            if outcomes[number] in REGULAR_OUTCOMES and reason:
                self.fail(f"merged with no exception, but {reason}", f"#{number} is {outcomes[number]}")
            if outcomes[number] == "signed" and not has_approval:
                self.fail("merged as signed, but nobody independent approved", f"#{number}")

    def _check_inboxes(self):
        opened, inboxes = self.project.in_state("open"), {}

        def is_listed(number, **tabs):
            leads = self.independent_leads(number)
            for person in leads:
                if (person, *tabs) not in inboxes:
                    inboxes[person, *tabs] = self.portal.inbox(person, **tabs)
                if number in inboxes[person, *tabs]:
                    return True
            return len(leads) < 3  # With fewer, those whose turn it is may all have contributed.

        for pull in opened:
            view = self.project.view(pull)
            if "success" in self.colours(pull) or view.is_draft or sum(each.head == pull.head for each in opened) > 1:
                continue
            self.counts["checked: a shut gate is in an inbox"] += 1
            if is_listed(view.number):
                continue
            if self.oracle.needs_a_lead(view, has_waiting_drafts=view.number in self.waiting):
                self.fail("shut, and in no inbox", f"#{view.number}")
            if not is_listed(view.number, tabs=("under-way",)):
                self.fail("shut, and listed nowhere", f"#{view.number}")

    def independent_leads(self, number):
        suspects, roles = self.oracle.suspects(number), self.oracle.roles
        return [
            each for each in ("colead", "senior", "lead", "elder") if each not in suspects and roles[each] != "viewer"
        ]
