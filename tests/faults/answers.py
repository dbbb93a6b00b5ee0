"""An author disputes a posted finding, a lead signs an answer, and a fault meets that answer's post."""

import random
from concurrent.futures import ThreadPoolExecutor

from tests.faults.faults import DURING_A_POST, Post
from tests.faults.judge import Problem
from tests.faults.people import PATIENCE, Pull, Story, push_branches
from tests.faults.world import LEADS
from tests.support.stack import wait_for

_ANSWERS = """
SELECT answer.status, answer.approval_id::text, (SELECT count(*) FROM audit_entry
    WHERE type = 'thread.answer_posted' AND approval = answer.approval_id::text)
FROM pulls_answer answer JOIN pulls_postedfinding finding ON finding.id = answer.finding_id
WHERE finding.review_id = %s
"""


class Dispute(Story):
    def until_the_answer_waits(self):
        self.open()
        while review := self.wait():
            self.decide(review)
        (self.review,) = self.world.reviews_of(self.pull)
        self.pull.repo.reply_as("author", self.pull.ref, "", "This is wrong. Why?")
        wait_for(lambda: [row for row in self._answers() if row[0] == "waiting"], "the reply", PATIENCE)

    def _answers(self):
        return self.world.stack.sql(_ANSWERS, self.review.id)

    def sign(self):
        """Signs the answer, and gives its request once that is on its way to Gitea."""
        ((_, approval_id, _),) = self._answers()
        approval = self._insist(LEADS[0], "GET", f"approvals/{approval_id}/")[0].json()
        edit = {"proposal": approval["proposals"][0]["id"], "type": "edit", "args": {"body": self.answer}}
        post = Post(self.world.proxy, self.pull.post_path)
        body = {"digest": approval["digest"], "decisions": [edit]}
        self._insist(approval["assignee"], "POST", f"approvals/{approval_id}/decisions/", body)[0].raise_for_status()
        assert post.arrived.wait(PATIENCE), f"The answer on {self.pull} was never sent."
        return post

    @property
    def answer(self):
        return f"Because of {self.pull.seed}."

    def problems(self):
        wait_for(lambda: self._answers()[0][0] != "waiting", "the answer's post", PATIENCE)
        reviews = f"/pulls/{self.pull.number}/reviews"
        ids = [each["id"] for each in self.pull.repo.call("GET", reviews, who="author")]
        comments = [one for each in ids for one in self.pull.repo.call("GET", f"{reviews}/{each}/comments")]
        public = sum(self.answer in each["body"] for each in comments)
        if public != 1:
            yield Problem("duplicated" if public else "lost", str(self.pull), f"The answer is public {public} times")
        if (stored := [(status, logged) for status, _, logged in self._answers()]) != [("posted", 1)]:
            yield Problem("audit", str(self.pull), f"Its answers, and how often each is logged: {stored}")


def answer_through_faults(world, seed):
    """One answer meets each fault that a post can meet, all at once. Returns the problems."""
    pulls = [Pull(world.hosted[0], f"a{seed}-{index}", signs_all=True) for index in range(len(DURING_A_POST))]
    disputes = [Dispute(world, pull) for pull in pulls]
    push_branches(world)

    def strike(post, fault):
        try:
            fault(world, random.Random(seed), post)
        finally:
            post.answer()

    with ThreadPoolExecutor(len(disputes)) as pool:
        list(pool.map(Dispute.until_the_answer_waits, disputes))
        # Each is struck as it arrives, so a later one may have to wait for the processes to come back.
        strikes = [
            pool.submit(strike, each.sign(), fault)
            for each, fault in zip(disputes, DURING_A_POST.values(), strict=True)
        ]
        for each in strikes:
            each.result()
    return [problem for each in disputes for problem in each.problems()]
