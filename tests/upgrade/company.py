"""An installation on a real Gitea, with all that format version 2 added, stored by a release's own code."""

import json
import re
from types import SimpleNamespace

from tests.support.model_server import Reply, comment_on_each_file
from tests.support.passkey import ADD, Passkey
from tests.support.stack import wait_for
from tests.upgrade.answers import Session
from tests.upgrade.versions import run_in_turn
from tests.web.forms import Form

MODEL_KEY, WEBHOOK_SECRET = "sk-of-the-profile", "secret of the hook"
QUICK = {"COUNTERSIGN_POLL_SECONDS": "2", "COUNTERSIGN_SETTLE_SECONDS": "1"}
REPLY, DRAFTED_ANSWER = "Why does this matter?", "It is reached from outside."
CODE = "total = 1\n"
# The first of each is merged by the release, and the second is left open.
APPROVED, OVERRIDDEN = ("approved", "left_approved"), ("overridden", "left_overridden")


def model_script(talk):
    return comment_on_each_file(talk) if talk.can_finish else Reply(DRAFTED_ANSWER)


class Company:
    """The team shop has `shop`, and `ungated`, which was connected alone. The team vault requires passkeys."""

    def __init__(self, stack, gitea, model, directory):
        self.stack, self.gitea, self.model = stack, gitea, model
        self.export, self.backup = directory / "export", directory / "backup.zip"
        self.key, self.pins = directory / "key.txt", directory / "passkeys.txt"
        self.pulls, self.reviews = {}, {}

    def fill(self):
        self._connect()
        self._require_passkeys()

        self.by_a_bot = self.shop.open_pull({"bot.js": CODE}, by="updater")
        for name in ("blocked", "waiting", "decided", *APPROVED, *OVERRIDDEN):
            self.open(name, self.shop)
        for name in ("signed_with_a_passkey", "waits_for_a_passkey"):
            self.open(name, self.vault)
        self.open("ungated", self.ungated)
        for name in self.pulls:
            self.wait_until_drafted(name)

        for name in ("blocked", "overridden"):
            self.sign(name, "request_changes")
        for name in APPROVED:
            self.sign(name, "approve")
        self.sign("decided", "comment")
        self.sign_with_passkey("signed_with_a_passkey")
        for name, reason in zip(OVERRIDDEN, ("The shop is down.", "It cannot wait."), strict=True):
            self.senior.post(
                f"reviews/{self.reviews[name]['id']}/override/", json={"reason": reason}
            ).raise_for_status()
        for name in ("overridden", "approved", "decided"):
            self.wait_for_status(name, "success")
            self.shop.merge(self.pulls[name][1])
        wait_for(lambda: len(self.senior.read("audit/merges/")["results"]) == 3, "the merges to be on record")
        self.shop.reply_as("author", self.pulls["blocked"][1], "Please check", REPLY)
        self.answer = wait_for(self._waiting_answer, "an answer to be drafted")
        self.wait_for_status("blocked", "failure")
        self.wait_for_status("waiting", "pending")
        for name in ("left_approved", "left_overridden"):
            self.wait_for_status(name, "success")
        wait_for(lambda: "bots are skipped" in self.words_on(self.shop, self.by_a_bot), "the bot's to be skipped")

        export = ("audit", "export", "--out", self.export, "--with-texts")
        key, pins, *_ = run_in_turn(
            self.stack, ("audit", "key"), ("audit", "passkeys"), export, ("backup", self.backup)
        )
        self.key.write_text(key)
        self.pins.write_text(pins)
        self._stored_reviews = dict(self.reviews)
        self.stored = self.read_everything(self.senior)

    def _connect(self):
        gitea = self.gitea
        self.organisation = gitea.create_organisation()
        self.shop, self.vault = self.create_repo("shop"), self.create_repo("vault")
        self.ungated = gitea.create_repo()
        self.ungated.allow_statuses()
        prices = ("--input-price", "1", "--output-price", "2")
        on_gitea = ("--host", "gitea", "--team", "shop")
        senior = ("--team", "shop", "--role", "senior", "--admin", "--auditor", "--host-login", "senior")
        *_, token, self.signers_token = run_in_turn(
            self.stack,
            ("user", "add", "senior", *senior, "--password-stdin"),
            ("user", "add", "signer", "--team", "vault", "--password-stdin"),
            ("model", "add", "own", "--model", "openai:own", "--url", self.model.url, *prices),
            ("model", "team", "shop", "--model", "own", "--budget", "100"),
            ("model", "team", "vault", "--model", "own"),
            ("connection", "add", f"{gitea.url}/{self.organisation}", *on_gitea, "--assign", "vault=vault"),
            ("token", "add", "senior"),
            ("token", "add", "signer"),
            env={"REVIEW_MODEL_KEY": MODEL_KEY, "HOST_TOKEN": self.shop.token, "WEBHOOK_SECRET": WEBHOOK_SECRET},
        )
        self.senior = self.stack.api(token.strip())
        alone = {"url": self.ungated.url, "host": "gitea", "team": "shop", "gate": "off", "token": self.ungated.token}
        self.senior.post("repositories/", json=alone).raise_for_status()

    def create_repo(self, name):
        repo = self.gitea.create_repo(name=f"{self.organisation}/{name}", bot_may="write")
        repo.protect(status="countersign")
        return repo

    def _require_passkeys(self):
        self.passkey, self.signer = Passkey(), Session(self.stack.url, "signer")
        self.passkey.origin = self.stack.url
        options = re.search(r'<script type="application/json">(.*?)</script>', self.signer.get(ADD).text)[1]
        fields = {"name": "Laptop", "credential": json.dumps(self.passkey.create(json.loads(options)))}
        fields["csrfmiddlewaretoken"] = self.signer.cookies["csrftoken"]
        assert self.signer.post(ADD, data=fields).status_code == 302
        [team] = [each["id"] for each in self.senior.read("teams/")["results"] if each["name"] == "vault"]
        admin, page = Session(self.stack.url, "senior"), f"/admin/teams/team/{team}/change/"
        saved = admin.post(
            page,
            data=Form(admin, SimpleNamespace(text=admin.get(page).text, request={"PATH_INFO": page})).values
            | {"require_passkey": "on"},
        )
        assert saved.status_code == 302, saved.text
        admin.close()

    def open(self, name, repo):
        self.pulls[name] = repo, repo.open_pull({f"{name}.js": CODE}, title=name)

    def wait_until_drafted(self, name):
        repo, ref = self.pulls[name]

        def drafted():
            waiting = self.senior.read("reviews/", repository=repo.name, status="waiting")["results"]
            return next((each for each in waiting if each["number"] == ref.number), None)

        self.reviews[name] = wait_for(drafted, f"a draft for {name}")

    def _approval(self, name):
        return self.senior.read(f"approvals/{self.reviews[name]['approval']}/")

    def sign(self, name, verdict):
        approval = self._approval(name)
        decisions = [{"proposal": each["id"], "type": "approve"} for each in approval["proposals"]]
        body = {"digest": approval["digest"], "decisions": decisions, "verdict": verdict}
        self.senior.post(f"approvals/{approval['id']}/decisions/", json=body).raise_for_status()
        self.senior.wait_for_review(self.reviews[name]["id"], "posted")

    def sign_with_passkey(self, name):
        approval = self._approval(name)
        page, headers = f"/approvals/{approval['id']}/", {"HX-Request": "true"}
        fields = {f"choice-{each['id']}": "approve" for each in approval["proposals"]}
        fields |= {"digest": approval["digest"], "csrfmiddlewaretoken": self.signer.cookies["csrftoken"]}
        fields["passkey"] = self.passkey.answer(self.signer.post(page, data=fields, headers=headers))
        assert "HX-Redirect" in self.signer.post(page, data=fields, headers=headers).headers
        self.senior.wait_for_review(self.reviews[name]["id"], "posted")

    def status(self, name, context="countersign"):
        repo, ref = self.pulls[name]
        found = repo.statuses(repo.head(ref)).get(context)
        return found and found.state

    def words_on(self, repo, ref):
        found = repo.statuses(repo.head(ref)).get("countersign")
        return found.description if found else ""

    def wait_for_status(self, name, state, context="countersign"):
        wait_for(lambda: self.status(name, context) == state, f"{name} to have the status {state}")

    def _waiting_answer(self):
        pending = self.senior.read("approvals/", status="pending")["results"]
        return next((each for each in pending if each["proposals"][0]["tool"] == "reply_to_thread"), None)

    def read_everything(self, api):
        lists = {path: api.read(path)["results"] for path in ("audit/merges/", "repositories/", "approvals/")}
        return lists | {name: api.read(f"reviews/{review['id']}/") for name, review in self._stored_reviews.items()}
