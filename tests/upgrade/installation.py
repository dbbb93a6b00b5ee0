"""An installation that a release has been running, left with work of every kind under way."""

import re

from tests.support.git_repo import GitRepo
from tests.support.model_server import calls, comment, comment_on_each_file, done, question
from tests.upgrade import answers
from tests.upgrade.versions import run_in_turn

FAULTY = "def run(text):\n    return eval(text)\n"
ANSWER = "Only staff can reach it."
TWO_PEOPLE = '"payments.py" in paths'
# The release posts the first of each pair, which shows what the second must look like when today's code posts it.
CHANGES = {
    "posted": "run.py",
    "waiting": "run.py",
    "signed_twice": "payments.py",
    "half_signed": "payments.py",
    "question": "unclear.py",
}
# In a repository of their own, which only the restored backup goes on with.
CHANGES_FOR_THE_BACKUP = {"never_posted": "run.py", "posted_after_the_backup": "run.py"}


def model_script(talk):
    if "unclear.py" not in talk.text:
        drafts = comment_on_each_file(talk).calls
        return calls(*drafts, comment("This needs a test.")) if drafts else done(talk)
    if talk.turn == 0:
        return calls(question("Who can reach this?"))
    if talk.turn == 1 and ANSWER in talk.text:
        return calls(comment("Check that the caller is staff.", path="unclear.py", line=1))
    return done(talk)


class Installation:
    """Everything is stored through the release's commands, pages, API and client."""

    def __init__(self, released, stack, directory):
        self.released, self.stack = released, stack
        self.export, self.backup = directory / "export", directory / "backup.zip"
        self.key, self.checkpoint = directory / "key.txt", directory / "checkpoint.txt"
        self.threads_file = directory / "threads.sqlite"
        self.app, self.other = GitRepo(directory / "app"), GitRepo(directory / "other")
        self.reviews, self._commits = {}, {}

    def fill(self):
        stack = self.stack
        *_, lead, colead, agent = run_in_turn(
            stack,
            ("user", "add", "lead", "--team", "web", "--role", "senior", "--admin", "--password-stdin"),
            ("user", "add", "colead", "--team", "web", "--password-stdin"),
            *(("repo", "add", each.path, "--team", "web", "--mode", "on-request") for each in (self.app, self.other)),
            ("token", "add", "lead"),
            ("token", "add", "colead"),
            ("agent", "add", "support", "--team", "web"),
        )
        self.lead, self.colead, self.agent = (stack.api(token.strip()) for token in (lead, colead, agent))
        session = answers.Session(stack.url, "lead")
        rule = {"name": "Payments", "position": 10, "condition": TWO_PEOPLE, "action": "two_people", "enabled": "on"}
        session.submit("/admin/approvals/rule/add/", team=1, **rule)
        self.cookies = dict(session.cookies)
        session.close()

        self._draft(self.app, CHANGES)
        self._draft(self.other, CHANGES_FOR_THE_BACKUP)
        for name in ("posted", "signed_twice", "half_signed"):
            self.lead.decide(self.reviews[name]["approval"])
        self.colead.decide(self.reviews["signed_twice"]["approval"])
        for name in ("posted", "signed_twice"):
            self.lead.wait_for_review(self.reviews[name]["id"], "posted")
        paused = self.released.outside_agent(self.agent, self.threads_file, "invoke:old-client", "invoke:new-client")
        self.pauses = {thread: outcome["waiting"][0] for thread, outcome in paused.items()}

        self.key.write_text(self.lead.get("audit/key/").raise_for_status().text)
        self.checkpoint.write_text(self.lead.get("audit/checkpoint/").raise_for_status().text)
        run_in_turn(stack, ("audit", "export", "--out", self.export, "--with-texts"), ("backup", self.backup))
        self.finish("posted_after_the_backup", self.lead)
        self.notes = {name: self.note(name) for name in self.reviews}
        self.answers = self.ask_every_route()

    def _draft(self, repository, changes):
        requested = {}
        for name, path in changes.items():
            self._commits[name] = repository, repository.head(repository.open_pull({path: FAULTY}, branch=name))
            requested[name] = self.lead.request_review(repository.name, base="main", head=name)
        self.reviews |= {name: self.lead.wait_for_review(review, "waiting") for name, review in requested.items()}

    def finish(self, name, signer):
        """Approves whatever the review waits for. Returns its note, once it is posted."""
        signer.decide(signer.wait_for_review(self.reviews[name]["id"], "waiting")["approval"])
        signer.wait_for_review(self.reviews[name]["id"], "posted")
        return self.note(name)

    def note(self, name):
        repository, commit = self._commits[name]
        return repository.note(commit)

    def ask_every_route(self):
        review = self.reviews["half_signed"]
        usual = {
            "review_id": review["id"],
            "thread": review["id"],
            "approval_id": review["approval"],
            "proposal_id": self.lead.read(f"approvals/{review['approval']}/")["proposals"][0]["id"],
            "position": 0,
            "form": "csv",
            "channel": "email",
            "app_label": "teams",
        }
        approvals = [*(each["approval"] for each in self.reviews.values()), *self.pauses.values()]
        samples = [usual | {"id": each["id"], "review_id": each["id"]} for each in self.reviews.values()]
        samples += [usual | {"id": each, "approval_id": each} for each in approvals]
        addresses = answers.paths(self.released.surface["routes"], samples)
        return answers.collect(self.stack.url, "lead", {"lead": self.lead.token, "agent": self.agent.token}, addresses)


def posts_in(note):
    """The text of each review in a git note, without its marker or the port and id in its link."""
    return re.split(r"(?m)^Countersign review \S+\n", re.sub(r":\d+/reviews/[\w-]+/", ":PORT/reviews/ID/", note))[1:]
