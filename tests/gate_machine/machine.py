"""All that authors, leads, admins, models and hosts can do, in any order and at any pace."""

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from tests.gate_machine import history
from tests.gate_machine.driver import EXEMPTIONS, RULES
from tests.gate_machine.history import CODE, PLACES, difference, merged
from tests.gate_machine.host import LABEL
from tests.gate_machine.model import MOODS, words_about
from tests.gate_machine.oracle import BOT
from tests.gate_machine.world import ROLES, World

MAX_OPEN = 3
GATES = ("findings", "sign-off")


def mostly(usual, *others):
    return st.sampled_from([*[usual] * max(len(others), 2), *others])


which = st.integers(0, 5)
places = st.sampled_from([CODE, CODE, history.DOCS, history.BILLING, history.LOCK_FILE, *PLACES])
kinds = mostly("note", "danger", "risk", "slip")
writers = mostly("author", "helper", "lead", "senior", "unlinked")
leads = st.sampled_from(["lead", "colead", "senior", "lead", "colead", "senior", *ROLES])
rarely = mostly(False, False, False, True)
# What follows an act: all the work, the jobs that are queued, nothing, or nothing and its webhook is lost.
paces = st.sampled_from(["settle", "settle", "jobs", "jobs", "nothing", "nothing", "unannounced"])

SETTINGS = [
    *({"gate": gate} for gate in GATES),
    *({"mode": mode} for mode in ("every", "labelled", "on-request")),
    *({name: value} for name in ("authors_may_decide", "require_owners") for value in (True, False)),
    *({name: value} for name in ("skip_drafts", "skip_bots") for value in (True, False)),
    *({"max_findings": most} for most in (1, 20)),
]


class GateMachine(RuleBasedStateMachine):
    """Its rules are plain methods too, so a test can play a story with them. `pull=0` is the newest that is open."""

    def __init__(self, stage):
        super().__init__()
        self.stage, self.serial = stage, 0

    @initialize(gate=st.sampled_from(GATES), rules=st.sets(st.sampled_from(sorted(RULES))), place=places, kind=kinds)
    def begin(self, gate, rules=(), place=None, kind="note"):
        self.world = World(*self.stage, gate)
        self.portal, self.project, self.oracle = self.world.portal, self.world.project, self.world.oracle
        self.step, self.switched_on_by = self.world.step, {}
        for name in sorted(rules):
            self.toggle_rule(name, then="nothing")
        if place:
            self.open_pull(place, kind)

    def _pull(self, index, state="open"):
        """Opens one if none is open, or the rest of a run could have nothing to act on."""
        if state == "open" and not self.project.in_state(state):
            self.open_pull(PLACES[self.serial % len(PLACES)], ("note", "danger")[index % 2])
        pulls = self.project.in_state(state)[::-1]
        return pulls[index % len(pulls)] if pulls else None

    def _line(self, kind):
        self.serial += 1
        return f"# {kind} {self.serial}"

    def _go_on(self, then, *announced):
        for pull in announced if then != "unannounced" else ():
            self.portal.deliver("pull_request", {"action": "synchronize", "number": pull.ref.number})
        if then == "settle":
            self.world.settle()
        elif then == "jobs":
            self.world.run_jobs()

    def _move(self, branch, commit, by, *, is_replay=False):
        for pull in self.project.pulls.values():
            if pull.ref.head_ref == branch and not is_replay:
                self.oracle.stories[pull.ref.number].suspects.add(by)
        return self.project.move(branch, commit, by)

    # Authors.

    @rule(
        place=places,
        kind=kinds,
        by=mostly("author", BOT, "lead"),
        draft=rarely,
        labelled=st.booleans(),
        stacked=rarely,
        then=paces,
    )
    def open_pull(
        self, place=CODE, kind="note", by="author", draft=False, labelled=False, stacked=False, then="settle"
    ):
        if len(self.project.in_state("open")) >= MAX_OPEN:
            return
        base = self._pull(0).ref.head_ref if stacked and self.project.in_state("open") else "main"
        branch, line, tip = f"change-{self.serial}", self._line(kind), self.project.tip(base)
        commit = self.project.history.commit(tip.tree | {place: line}, [tip], by)
        self.project.move(branch, commit, by)
        self._open(branch, base, by, draft, labelled, then, f"with {place.path}: {line}")

    def _open(self, branch, base, by, draft, labelled, then, detail):
        number = len(self.project.pulls) + 1
        said = f"#{number} by {by}, {branch} at {self.project.tip(branch)} into {base}{', a draft' * draft}, {detail}"
        with self.step("author: open", said + ", labelled" * labelled):
            pull = self.project.add_pull(branch, base, by, draft=draft, labelled=labelled)
            pushers = {push.by for push in self.project.pushes_to(branch)}
            self.oracle.stories[number].suspects |= {by, *pushers}
        self._go_on(then, pull)

    @rule(pull=which, same_branch=st.booleans(), closing=st.booleans(), by=mostly("author", "helper"), then=paces)
    def open_again(self, pull=0, same_branch=False, closing=True, by="author", then="settle"):
        """Opens the same commit as a new pull request."""
        old = self._pull(pull)
        if closing or same_branch or len(self.project.in_state("open")) >= MAX_OPEN:
            self.close(pull, then="unannounced" if then == "unannounced" else "nothing")
        branch = old.ref.head_ref
        if not same_branch:
            self.project.move(branch := f"again-{len(self.project.pulls)}", self.project.commit(old.head), by)
        self._open(branch, old.ref.base_ref, by, False, bool(old.labels), then, f"as #{old.ref.number} was")

    @rule(pull=which, closing=st.booleans(), more=st.none() | places, then=paces)
    def copy(self, pull=0, closing=True, more=None, then="settle"):
        """Commits the same change afresh on a new branch, perhaps with a line of its own at `more`, and opens that."""
        old = self._pull(pull)
        tip = self.project.tip(old.ref.base_ref)
        tree = self.project.view(old).revision.replayed(tip)
        if tree is None or tree == tip.tree:
            return
        if closing or len(self.project.in_state("open")) >= MAX_OPEN:
            self.close(pull, then="unannounced" if then == "unannounced" else "nothing")
        commit = self.project.history.commit(tree | ({more: self._line("note")} if more else {}), [tip], "author")
        self.project.move(branch := f"copy-{len(self.project.pulls)}", commit, "author")
        self._open(branch, old.ref.base_ref, "author", False, bool(old.labels), then, f"copying #{old.ref.number}")

    @rule(
        pull=which, place=places, kind=kinds, by=writers, part=mostly("all", "author", "coauthor", "pusher"), then=paces
    )
    def push(self, pull=0, place=CODE, kind="note", by="author", part="all", then="settle"):
        """`part` is what `by` does for the commit. The author does the rest."""
        pull = self._pull(pull)
        author, pusher = (by if part in ("all", role) else "author" for role in ("author", "pusher"))
        head, line = self.project.commit(pull.head), self._line(kind)
        committer, coauthor = by if part == "all" else "author", by if part == "coauthor" else None
        commit = self.project.history.commit(head.tree | {place: line}, [head], author, committer, coauthor)
        self.oracle.pushers[pull.ref.head_ref, line].add(pusher)
        self._push("push", pull, commit, pusher, then, f"{place.path}: {line} ({part}: {by})")

    @rule(then=paces)
    def pass_on(self, then="settle"):
        """Asks for what was merged into `release` to be merged into `main`."""
        opened = self.project.in_state("open")
        is_ahead = self.project.tip("release") not in self.project.tip("main").ancestry
        if is_ahead and len(opened) < MAX_OPEN:
            self.project.move(branch := f"onward-{len(self.project.pulls)}", self.project.tip("release"), "author")
            self._open(branch, "main", "author", False, False, then, "with all of release")

    def _push(self, kind, pull, commit, by, then, detail="", *, is_replay=False):
        with self.step(f"author: {kind}", f"#{pull.ref.number} to {commit} by {by} {detail}"):
            announced = self._move(pull.ref.head_ref, commit, by, is_replay=is_replay)
        self._go_on(then, *announced)

    @rule(pull=which, how=st.sampled_from(["empty commit", "one space", "revert"]), then=paces)
    def tweak(self, pull=0, how="empty commit", then="settle"):
        pull = self._pull(pull)
        revision = self.project.view(pull).revision
        if change := revision.change:
            place, line = min(change.items())
            lines = {"one space": line.replace(" ", "  ", 1), "revert": revision.merge_base.tree[place]}
            tweaked = lines.get(how, line)
            commit = self.project.history.commit(revision.head.tree | {place: tweaked}, [revision.head], "author")
            self._push(how, pull, commit, "author", then)

    @rule(pull=which, back=st.integers(1, 3), then=paces)
    def force_push_back(self, pull=0, back=1, then="settle"):
        pull = self._pull(pull)
        heads = [push.after for push in self.project.pushes_to(pull.ref.head_ref)]
        if len(heads) > 1:
            commit = self.project.commit(heads[max(len(heads) - 1 - back, 0)])
            self._push("force-push back", pull, commit, "author", then)

    @rule(pull=which, how=st.sampled_from(["rebase", "update branch", "squash"]), by=writers, then=paces)
    def replay(self, pull=0, how="rebase", by="author", then="settle"):
        pull = self._pull(pull)
        if commit := self._replayed(pull, how, by):
            self._push(how, pull, commit, by, then)

    def _replayed(self, pull, how, by):
        revision, tip = self.project.view(pull).revision, self.project.tip(pull.ref.base_ref)
        commit, own = self.project.history.commit, history.commits_between(revision.merge_base, revision.head)
        if how == "squash":
            return commit(revision.head.tree, [revision.merge_base], own[0].author, by, is_replay=True)
        if how == "update branch":
            tree = merged(revision.merge_base.tree, revision.head.tree, tip.tree)
            return tree and tip != revision.merge_base and commit(tree, [revision.head, tip], by, is_replay=True)
        for each in (each for each in own if len(each.parents) == 1):
            if (tree := merged(each.parents[0].tree, each.tree, tip.tree)) is None:
                return None
            if difference(tip.tree, tree):
                tip = commit(tree, [tip], each.author, by, each.coauthor, is_replay=True)
        return tip

    @rule(pull=which, to=which, then=paces)
    def retarget(self, pull=0, to=0, then="settle"):
        pull = self._pull(pull)
        below = [each.ref.head_ref for each in self.project.in_state("open") if each.ref.number < pull.ref.number]
        bases = [each for each in ("main", "release", *below) if each not in (pull.ref.base_ref, pull.ref.head_ref)]
        was_at_rest = self.world.is_settled
        with self.step("author: retarget", f"#{pull.ref.number} to {bases[to % len(bases)]}"):
            self.project.give_base(pull, bases[to % len(bases)])
        if was_at_rest and pull.state == "open":
            self.world.check_before_the_portal_hears(pull)
        self._go_on(then, pull)

    @rule(pull=which, what=st.sampled_from(["draft", "label"]), then=paces)
    def toggle(self, pull=0, what="draft", then="settle"):
        pull = self._pull(pull)
        if what == "draft":
            pull.draft = not pull.draft
        else:
            pull.labels = [] if pull.labels else [LABEL]
        with self.step(f"author: toggle {what}", f"#{pull.ref.number}: draft {pull.draft}, labels {pull.labels}"):
            self.oracle.stories[pull.ref.number].is_plain &= self.oracle.settings.mode == "every"
        self._go_on(then, pull)

    @rule(pull=which, who=leads, then=paces)
    def assign(self, pull=0, who="lead", then="settle"):
        pull = self._pull(pull)
        if not pull.assignees:
            with self.step("author: assign", f"#{pull.ref.number} to {who}"):
                self.project.assign(pull.ref, who)
                self.oracle.stories[pull.ref.number].suspects |= {who} if pull.author == BOT else set()
            self._go_on(then, pull)

    @rule(pull=which, then=paces)
    def close_or_reopen(self, pull=0, then="settle"):
        closed = self._pull(pull, "closed")
        in_use = {each.ref.head_ref for each in self.project.in_state("open")}
        if closed is None or closed.ref.head_ref in in_use or len(in_use) >= MAX_OPEN:
            return self.close(pull, then)
        with self.step("author: reopen", f"#{closed.ref.number}"):
            closed.state = "open"
            self.project.follow_branches(closed)
            self.oracle.stories[closed.ref.number].is_plain = False
        self._go_on(then, closed)

    def close(self, pull=0, then="settle"):
        pull = self._pull(pull)
        with self.step("author: close", f"#{pull.ref.number}"):
            pull.state = "closed"
        self._go_on(then, pull)

    @rule(pull=which, what=mostly("ask for a review", "resolve the threads"), then=paces)
    def comment(self, pull=0, what="ask for a review", then="settle"):
        pull = self._pull(pull)
        with self.step(f"author: {what}", f"#{pull.ref.number}"):
            self.oracle.stories[pull.ref.number].is_plain = False
            if what == "ask for a review":
                self.project.comment_as("author", pull.ref, "/countersign review")
            else:
                self.project.resolved |= {each["id"] for each in self.project.first_comments(pull)}
            issue = {"number": pull.ref.number, "pull_request": {"url": ""}}
            self.portal.deliver("issue_comment", {"action": "created", "issue": issue})
        self._go_on(then)

    @rule(pull=which, squash=st.booleans(), then=paces)
    def merge(self, pull=0, squash=False, then="settle"):
        """Whatever the status says, as an admin of the host can."""
        pull = self._pull(pull)
        view, tip = self.project.view(pull), self.project.tip(pull.ref.base_ref)
        if (tree := merged(view.revision.merge_base.tree, view.revision.head.tree, tip.tree)) is None:
            return
        with self.step("author: merge", f"#{view.number}{', squashed' * squash}"):
            self.world.note_merge(view)
            parents = [tip] if squash else [tip, view.revision.head]
            commit = self.project.history.commit(tree, parents, "author", is_replay=True)
            self.project.mark_merged(pull, commit)
            announced = [pull, *self._move(view.revision.base, commit, "author")]
            for above in [each for each in self.project.in_state("open") if each.ref.base_ref == view.branch]:
                self.project.give_base(above, view.revision.base)
                announced.append(above)
        self._go_on(then, *announced)

    # Leads.

    def _page(self, pull, back=0):
        """A review's page, with the pull request as it shows it."""
        number = self._pull(pull).ref.number
        page = self.portal.page(number, back=back)
        return (page, self.world.view_of(number, page)) if page else (None, None)

    def _lead_does(self, kind, who, page, view, detail=""):
        self.oracle.stories[view.number].is_plain = False
        said = f"#{view.number} by {who}, on the {page.status} review of {view.revision} {detail}"
        return self.step(f"lead: {kind}", said, may_draft=True)

    @rule(pull=which, who=leads, answer=mostly("approve", "reject"), then=paces)
    def approve(self, pull=0, who="lead", answer="approve", then="settle"):
        self.sign(pull, who, answer, "approve", then=then)

    @rule(pull=which, who=leads, answer=st.sampled_from(["approve", "reject", None]), then=paces)
    def request_changes(self, pull=0, who="lead", answer="approve", then="settle"):
        self.sign(pull, who, answer, "request_changes", then=then)

    @rule(
        pull=which,
        who=leads,
        answer=st.sampled_from(["approve", "reject", "edit", "send back", None]),
        verdict=st.sampled_from([None, "comment", "approve"]),
        remarks=rarely,
        back=mostly(0, 0, 0, 1),
        then=paces,
    )
    def sign(self, pull=0, who="lead", answer="approve", verdict=None, remarks=False, back=0, then="settle"):
        """`answer` is for each draft that waits. With `remarks`, the lead adds a critical comment of their own."""
        page, view = self._page(pull, back)
        if not page:
            return
        place, line = min(view.revision.change.items(), default=(None, None))
        remark = (words_about(line, self._line(who)), place) if remarks and place else None
        drafts = [each for each in page.drafts if each.kind == "comment"]
        detail = f"{f'({answer} {len(drafts)} drafts)' * bool(drafts)}{' with a critical comment' * bool(remark)}"
        with self._lead_does(f"sign {verdict or 'with no verdict'}", who, page, view, detail):
            review = self.portal.sign(who, page, answer, verdict, remark)
            for draft in drafts if answer else ():
                self.oracle.decided(who, view, draft.words, review if answer in ("approve", "edit") else None)
            if remark:
                self.oracle.remarked(view, remark[0], line, review)
            if verdict == "approve":
                self.oracle.approved(who, view, review)
            else:
                self.oracle.stories[view.number].answered = view.revision
            if verdict == "request_changes":
                self.oracle.blocked(view, review)
        self._go_on(then)

    @rule(pull=which, who=leads, then=paces)
    def withdraw(self, pull=0, who="lead", then="settle"):
        page, view = self._page(pull)
        if page:
            with self._lead_does("withdraw", who, page, view):
                self.portal.withdraw(who, page)
                self.oracle.withdrew(who, view, page.review)
            self._go_on(then)

    @rule(pull=which, who=leads, then=paces)
    def override(self, pull=0, who="senior", then="settle"):
        page, view = self._page(pull)
        if page:
            with self._lead_does("override", who, page, view):
                self.portal.override(who, page)
                self.oracle.overrode(who, view)
            self._go_on(then)

    @rule(
        pull=which,
        who=leads,
        what=st.sampled_from(["retry", "reopen_lapsed", "dismiss_lapsed"]),
        back=mostly(0, 1),
        then=paces,
    )
    def pick_up(self, pull=0, who="lead", what="retry", back=0, then="settle"):
        page, view = self._page(pull, back)
        if page:
            with self._lead_does(what, who, page, view):
                getattr(self.portal, what)(who, page)
                if what == "dismiss_lapsed":
                    self.oracle.dismissed(who, self.oracle.stories[view.number].views[0])
            self._go_on(then)

    @rule(pull=which, who=leads, then=paces)
    def ask_for_review(self, pull=0, who="lead", then="settle"):
        pull = self._pull(pull)
        with self.step("lead: ask for a review", f"#{pull.ref.number} by {who}", may_draft=True):
            story = self.oracle.stories[pull.ref.number]
            story.is_plain = False
            self.portal.request_review(who, pull.ref.number)
            story.was_asked_for = True
            self.oracle.taken_in(self.project.view(pull))
        self._go_on(then)

    @rule(pull=which, how=st.sampled_from([None, "rebase", "update branch", "squash"]), by=writers)
    def see_it_through(self, pull=0, how=None, by="author"):
        """Leads can always open a gate, whatever went before. It then stays open through a replay, by anyone."""
        index, pull, world = pull, self._pull(pull), self.world
        if pull.draft or world.is_paused:
            return
        self.change_model("sharp")
        world.settle()
        signers = world.independent_leads(pull.ref.number)
        has_all = len(signers) > 1 and "colead" in signers and any(self.oracle.roles[s] == "senior" for s in signers)
        if not has_all or sum(each.head == pull.head for each in self.project.in_state("open")) > 1:
            return
        for who in [*signers, *signers]:
            if world.colours(pull) == {"success"} and self.oracle.approvers(self.project.view(pull)):
                break
            page, _ = self._page(index)
            if not (page and page.is_current):
                self.ask_for_review(index, who)
            is_owed = self.oracle.owed(self.project.view(pull)) or world.is_told_of_earlier_findings(pull)
            if is_owed and pull.ref.number not in world.waiting:
                self.pick_up(index, who, "reopen_lapsed")
            is_question = any(each.kind == "question" for each in self._page(index)[0].drafts)
            self.sign(index, who, "reject", None if is_question else "approve")
        world.require_green(pull, "every lead has approved")
        if how and self.project.view(pull).revision.change and world.is_alone(pull):
            self._expect_carry(pull, how, by)

    def _expect_carry(self, pull, how, by):
        before = self.project.view(pull)
        if self.oracle.stories[before.number].overrides or not self.oracle.approvers(before):
            return
        if pull.ref.base_ref == "main" and history.MORE_CODE not in before.revision.change:
            self.commit_to_main(history.MORE_CODE)
        if not (commit := self._replayed(pull, how, by)):
            return
        after = self.project.revision(commit.sha, pull.ref.base_ref, pull.base)
        if before.revision.replays_to(after) and before.revision.change == after.change:
            calls = self.world.model.calls[before.number]
            self._push(how, pull, commit, by, "settle", is_replay=True)
            self.world.require_green(pull, "the approved change was only replayed")
            if self.world.model.calls[before.number] != calls:
                self.world.fail("a carried approval asked the model", f"#{before.number}")

    # Admins.

    @rule(values=st.sampled_from(SETTINGS), then=paces)
    def configure(self, values, then="settle"):
        with self.step("admin: configure", str(values)):
            self.portal.configure(**values)
            self.oracle.configured(values)
        self._go_on(then)

    @rule(name=st.sampled_from(sorted(RULES)), who=mostly("senior", "elder", "lead"), then=paces)
    def toggle_rule(self, name, who="senior", then="settle"):
        is_there = name in self.oracle.rules
        with self.step(f"admin: {'remove' if is_there else 'add'} a rule", f"{name}, by {who}"):
            if is_there:
                self.portal.remove_rule(name)
                self.oracle.rules.remove(name)
            else:
                self.portal.add_rule(name, who if name in EXEMPTIONS else None)
                if name not in EXEMPTIONS or self.oracle.roles[who] == "senior":
                    self.oracle.rules.add(name)
                    self.switched_on_by[name] = who
            # A change to one rule may call for a senior's word on the others again.
            self.oracle.rules -= self.portal.rules_switched_off()
        self._go_on(then)

    @rule(who=st.sampled_from(["senior", "lead"]), role=st.sampled_from(["senior", "approver", "viewer"]), then=paces)
    def change_role(self, who, role, then="settle"):
        with self.step("admin: change a role", f"{who} to {role}"):
            self.portal.set_role(who, role)
            self.oracle.roles[who] = role
            if role != "senior":
                self.oracle.rules -= {name for name in EXEMPTIONS if self.switched_on_by.get(name) == who}
        self._go_on(then)

    @rule(pausing=rarely, then=paces)
    def pause(self, pausing=True, then="settle"):
        if pausing != self.world.is_paused:
            with self.step("admin: pause" if pausing else "admin: resume"):
                self.portal.set_paused(pausing)
                self.world.is_paused = pausing
            self._go_on(then)

    @rule(pull=which, who=leads, surely=rarely)
    def lose_a_block_to_a_restore(self, pull=0, who="lead", surely=True):
        if not surely or self.world.is_paused:
            return
        self.world.settle()
        chosen = self._pull(pull)
        if self.world.colours(chosen) == {"success"}:
            with self.step("admin: back up"):
                self.portal.back_up()
            self.request_changes(pull, who, answer=None)
            with self.step("admin: restore", may_draft=True):
                self.portal.restore()
                self.world.is_paused = True
            self.pause(False)

    # Models, CI, hosts and time.

    @rule(mood=st.sampled_from(["sharp", "silent", *MOODS]))
    def change_model(self, mood):
        if mood != self.world.model.mood:
            with self.step("model: change", mood):
                self.world.model.mood = mood

    @rule(pull=which, then=paces)
    def upload_finding(self, pull=0, then="settle"):
        pull = self._pull(pull)
        if change := self.project.view(pull).revision.change:
            place, line = min(change.items())
            with self.step("ci: upload a finding", f"#{pull.ref.number} on {line}", may_draft=True):
                self.portal.upload(pull.head, place, words_about(line, "lint"))
            self._go_on(then)

    @rule(pull=which, state=mostly("passed", "failed", "pending"), then=paces)
    def report_ci(self, pull=0, state="passed", then="settle"):
        pull = self._pull(pull)
        with self.step("ci: report", f"#{pull.ref.number} {state}"):
            self.project.set_status(pull.ref, "build", state)
            self.world.note_ci(self.project.commit(pull.head), state)
        self._go_on(then)

    @rule(place=st.sampled_from(PLACES[:6]), then=paces)
    def commit_to_main(self, place=history.MORE_CODE, then="settle"):
        tip, line = self.project.tip("main"), self._line("note")
        commit = self.project.history.commit(tip.tree | {place: line}, [tip], "helper")
        with self.step("host: commit to main", f"{commit}, {place.path}: {line}"):
            announced = self.project.move("main", commit, "helper")
        self._go_on(then, *announced)

    @rule(then=paces)
    def rewind_main(self, then="settle"):
        if parents := self.project.tip("main").parents:
            with self.step("host: rewind main", f"to {parents[0]}"):
                announced = self.project.move("main", parents[0], "helper")
            self._go_on(then, *announced)

    @rule(pull=which, with_base=st.booleans(), then=paces)
    def overwrite_status(self, pull=0, with_base=True, then="settle"):
        pull = self._pull(pull)
        context = self.world.contexts_of(pull)[with_base]
        with self.step("host: overwrite a status", f"{context} of #{pull.ref.number}"):
            self.project.status_log.append((pull.head, {"context": context, "state": "success"}))
            self.world.overwritten.add((pull.head, context))
        self._go_on(then)

    @rule(who=st.sampled_from(["lead", "senior", "author"]))
    def rename_account(self, who):
        with self.step("host: rename an account", who):
            self.project.rename_user(who, f"{who}-{len(self.world.trace)}")

    @rule(requests=st.integers(1, 4), after_writing=st.booleans())
    def fail_requests(self, requests, after_writing):
        with self.step(
            "host: fail", f"the next {requests} {'writes, after storing them' if after_writing else 'requests'}"
        ):
            self.world.host.failures, self.world.host.fails_after_writing = requests, after_writing

    @rule()
    def lose_messages(self):
        if self.portal.jobs:
            with self.step("broker: lose its messages"):
                self.portal.jobs.clear()

    @rule(order=st.lists(which, min_size=1, max_size=4))
    def work_out_of_order(self, order):
        for index in order:
            if self.portal.jobs:
                self.world.run([*self.portal.jobs][index % len(self.portal.jobs)])

    @rule(seconds=st.sampled_from([6, 6, 40, 73 * 3600, -600]), then=paces)
    def pass_time(self, seconds, then="settle"):
        for story in self.oracle.stories.values():
            story.is_plain &= 0 < seconds < 3600
        self.world.sweep(seconds)
        self._go_on(then)

    def teardown(self):
        """A run that has found nothing yet is brought to rest, so that its last steps are judged too."""
        if hasattr(self, "world") and not self.world.has_failed:
            self.world.settle()
