"""From a seed: which pull requests open when, what people do with them, and what goes wrong meanwhile."""

import itertools
import math
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from tests.faults.faults import AT_ANY_MOMENT, DURING_A_DECISION, DURING_A_NOTE, DURING_A_POST, Post, kill_the_writer
from tests.faults.notes_gate import Gate
from tests.faults.people import Pull, Story, push_branches

DURING_AN_ANSWER = {f"{kind} (an answer)": fault for kind, fault in DURING_A_POST.items()}
KINDS = (*AT_ANY_MOMENT, *DURING_A_POST, *DURING_AN_ANSWER, *DURING_A_NOTE, *DURING_A_DECISION)
PULLS_PER_STORM = 160
SECONDS_PER_FAULT = 2
OPEN_AT_ONCE = 50  # On a slow machine the storm then lasts longer, and recovery is not just a backlog being worked off.
RACED_SHARE, UPSET_SHARE, UNASKED_SHARE = 0.5, 0.2, 0.6
PLOTS = (  # Every storm has each, with the gate of its repository.
    ("sign-off", {"verdict": "approve", "sequel": ("rebase", "merge")}),
    ("sign-off", {"verdict": "approve", "sequel": ("rebase and alter", "merge")}),
    ("sign-off", {"verdict": "approve", "upset": "rebase", "upset_at": "post"}),
    ("sign-off", {"verdict": "approve", "sequel": ("dispute", "rebase", "merge")}),
    ("sign-off", {"verdict": "comment", "sequel": ("override", "merge")}),
    ("sign-off", {"verdict": "request_changes", "sequel": ("merge",)}),
    ("findings", {"verdict": "request_changes", "sequel": ("override", "rebase")}),
    ("findings", {"verdict": "comment", "sequel": ("merge",)}),
    ("findings", {"is_left_undecided": True, "sequel": ("merge",)}),
)


@dataclass(frozen=True)
class Fault:
    kind: str
    began: float
    ended: float


@dataclass
class Storm:
    """A spell of faults, and then none until every review has ended."""

    world: object
    seed: str
    local_share: float
    pulls: list[Pull] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)

    @property
    def calm(self):
        return max(fault.ended for fault in self.faults)

    def run(self, pulls, kinds):
        self._random = random.Random(self.seed)
        self._traps, self._over = [], False
        length = SECONDS_PER_FAULT * len(kinds)
        plan = []
        for index, kind in enumerate(kinds):
            dice = random.Random(f"{self.seed}-fault-{index}")
            if kind in AT_ANY_MOMENT:
                fault = partial(self._strike, kind, AT_ANY_MOMENT[kind], self.world, dice)
                plan.append((self._random.uniform(0.1, 1) * length, fault))
            else:  # It brings a pull request of its own, so that there is always a post for it to meet.
                repos = self.world.local if kind in DURING_A_NOTE else self.world.hosted
                sequel = ("dispute",) if kind in DURING_AN_ANSWER else ()
                story = self._story(repos, signs_all=True, sequel=sequel, mishap=partial(self._lay_trap, kind, dice))
                plan.append((self._random.uniform(0, 0.8) * length, story))
        for gate, plot in PLOTS:  # Early, so that their later acts meet faults too.
            repos = [repo for repo in self.world.hosted if self.world.gates[repo] == gate]
            plan.append((self._random.uniform(0, 0.3) * length, self._story(repos, signs_all=True, **plot)))
        for _ in range(3 if self.local_share else 0):  # Whatever the seed, some notes meet in one repository.
            plan.append((length / 2, self._ordinary_story(is_local=True)))
        while len(self.pulls) < pulls:
            # A few at a time, so that posts meet in one repository.
            at, is_local = self._random.uniform(0, length), self._random.random() < self.local_share
            for _ in range(min(self._random.randint(1, 4), pulls - len(self.pulls))):
                plan.append((at, self._ordinary_story(is_local)))
        push_branches(self.world)

        self._pool = ThreadPoolExecutor(len(plan) + len(kinds))
        try:
            clock, started, room = 0, [], threading.Semaphore(OPEN_AT_ONCE)
            for at, job in sorted(plan, key=lambda each: each[0]):
                time.sleep(at - clock)
                clock = at
                room.acquire()
                started.append(self._pool.submit(job))
                started[-1].add_done_callback(lambda _: room.release())
            for each in started:
                each.result()
        finally:
            self._over = True
            self._pool.shutdown(wait=False)
        for each in self._traps:
            each.result()

    def _story(self, repos, **plan):
        name = f"{self.seed}-{len(self.pulls)}"
        self.pulls.append(Pull(self._random.choice(repos), name, races=self._random.random() < RACED_SHARE, **plan))
        return Story(self.world, self.pulls[-1]).play

    def _ordinary_story(self, is_local):
        plan = {"asks": is_local or self._random.random() > UNASKED_SHARE}
        if self._random.random() < UPSET_SHARE:
            moments = ["before", "with", "after", *([] if is_local else ["post"])]
            upsets = ["push", "close", "push" if is_local else "rebase"]
            plan |= {"upset": self._random.choice(upsets), "upset_at": self._random.choice(moments)}
        return self._story(self.world.local if is_local else self.world.hosted, **plan)

    def _strike(self, kind, fault, *arguments):
        began = time.monotonic()
        fault(*arguments)
        self.faults.append(Fault(kind, began, time.monotonic()))

    def _lay_trap(self, kind, dice, pull):
        if fault := (DURING_A_POST | DURING_AN_ANSWER).get(kind):
            post = Post(self.world.proxy, pull.post_path)
            trap = post.arrived.is_set, partial(fault, self.world, dice, post), post.answer
        elif kind in DURING_A_NOTE:
            gate = Gate(pull.repo, DURING_A_NOTE[kind], pull.seed)
            trap = gate.is_reached, partial(kill_the_writer, self.world, gate), gate.open
        else:
            moment = time.monotonic() + dice.uniform(0.01, 0.08)
            trap = lambda: time.monotonic() > moment, partial(self.world.kill, DURING_A_DECISION[kind]), lambda: None
        self._traps.append(self._pool.submit(self._spring, kind, *trap))

    def _spring(self, kind, is_reached, fault, release):
        try:
            while not is_reached():
                if self._over:
                    return
                time.sleep(0.02)
            self._strike(kind, fault)
        finally:
            release()


def run_storms(world, seed, pulls, faults, local_share):
    """Every kind of fault comes once before any comes again."""
    dice = random.Random(seed)
    deck = itertools.chain.from_iterable(dice.sample(KINDS, len(KINDS)) for _ in itertools.count())
    count = math.ceil(pulls / PULLS_PER_STORM)
    for index in range(count):
        storm = Storm(world, f"s{seed}-{index}", local_share)
        storm.run(len(range(index, pulls, count)), [next(deck) for _ in range(index, faults, count)])
        yield storm
