"""Where a passkey is required, every way of deciding needs one, and it signs exactly what is decided."""

import json
from datetime import timedelta

import pytest
from django.core.exceptions import ValidationError

from reviews.approvals import ceremony
from reviews.approvals.models import Decision, Rule
from reviews.audit import origin
from reviews.audit.models import Entry, Text
from reviews.errors import Forbidden
from reviews.gate.models import Override
from reviews.oversight.erasing import erase
from reviews.oversight.secret import Secret
from reviews.pulls.models import Review
from reviews.repositories.models import Repository
from tests.audit.helpers import as_superuser, audit
from tests.support.factories import RuleFactory, approval_of, refund
from tests.support.passkey import Passkey, Person, form_of, require_passkeys
from tests.support.pipeline import edit, fresh, logged, sign, work
from tests.web.pages.in_browser import posted
from tests.web.scenes import draft, three_comments

__all__ = ["draft", "three_comments"]


def refusals():
    return [entry.facts["code"] for entry in logged("approval.decision_refused")]


def test_one_touch_signs_a_whole_review_and_nothing_else(three_comments, team, senior, git_repo, api, tmp_path):
    Repository.objects.update(gate="findings")
    require_passkeys(team)
    person, approval = Person(senior), three_comments.approval
    url, first = approval.get_absolute_url(), approval.proposals.get(position=0).pk
    moved = {"choice": "edit", "body": "The key is hunter2-hunter2.", "place": "cart.js:2", "severity": "minor"}
    own = {"own": "own1", "body-own1": "Nearly there.", "verdict": "request_changes"}
    fields = form_of(approval, moved, "approve", {"choice": "reject", "message": "No."}, **own)
    stored = Entry.objects.count(), Text.objects.count()
    answer = person.passkey.answer(person.send(url, fields))
    assert (Entry.objects.count(), Text.objects.count()) == stored

    changes = {f"body-{first}": "Other.", f"place-{first}": "cart.js:3", "body-own1": "Other.", "verdict": "approve"}
    for name, value in changes.items():
        assert "did not sign exactly this" in person.send(url, fields | {name: value}, passkey=answer).text
    assert "HX-Redirect" in person.send(url, fields, passkey=answer)
    work()
    assert any("hunter2" in body for body in posted(git_repo, three_comments))
    assert list(Decision.objects.values_list("passkey", flat=True)) == [person.passkey.fingerprint] * 5
    assert "Signed with a passkey by senior" in person.client.get(url).text

    page = three_comments.get_absolute_url()
    for path, body in (("override", {"reason": "Urgent."}), ("sign", {"verdict": "approve"})):
        refused = api(senior).post(f"/api/v1/reviews/{three_comments.pk}/{path}/", body)
        assert (refused.status_code, refused.json()["code"]) == (403, "passkey_required")
    override = person.sign(f"{page}override/", {"message-override": "Urgent."})
    assert Override.objects.get().passkey == person.passkey.fingerprint
    person.sign(f"{page}sign/", {"verdict": "request_changes", "own": "own1", "body-own1": "Not yet."})
    assert (Review.objects.count(), fresh(three_comments).status) == (2, "posted")
    assert (
        "has been used already"
        in person.send(f"{page}override/", {"message-override": "Urgent."}, passkey=override).text
    )

    with origin.acting("command"):
        assert erase(Secret("hunter2-hunter2")).places
    audit("export", "--out", tmp_path, "--with-texts")
    for code, said in (audit("verify"), audit("verify", tmp_path)):
        assert (code, "3 signed with a passkey, 0 not" in said) == (0, True), said


def test_nothing_but_the_persons_own_fresh_touch_decides(team, lead, colead, api, client, monkeypatch):
    require_passkeys(team)
    approval, other = approval_of(team), approval_of(team)
    url, fields = approval.get_absolute_url(), form_of(approval, "approve")
    decisions = [{"proposal": str(approval.proposals.get().pk), "type": "approve"}]
    refused = api(lead).post(f"/api/v1{url}decisions/", {"digest": approval.digest, "decisions": decisions})
    assert refused.status_code == 403
    assert "The team core requires a passkey for decisions. An API token cannot" in refused.json()["detail"]
    client.force_login(lead)
    assert "You will need a passkey" in client.get(url).text
    for host, wording in (("localhost", "You have none yet"), ("127.0.0.1:8000", "Open http://localhost:8000 instead")):
        assert wording in client.post(url, fields, headers={"host": host, "HX-Request": "true"}).text

    person, colleague = Person(lead), Person(colead)
    assert "need JavaScript" in person.client.post(url, fields).text
    prompt, copy = person.send(url, fields), Passkey()
    copy.id, answer = person.passkey.id, person.passkey.answer(prompt)
    wrong = [colleague.passkey.answer(prompt), copy.answer(prompt), person.passkey.answer(prompt, flags=0)]
    wrong += ["junk", "[]", '{"credential": {"id": 1}}', json.dumps(json.loads(answer) | {"ticket": "x"}), "x" * 30_000]
    for each in wrong:
        person.send(url, fields, passkey=each)
    colleague.send(url, fields, passkey=answer)
    person.send(other.get_absolute_url(), form_of(other, "approve"), passkey=answer)
    with monkeypatch.context() as patch:
        patch.setattr(ceremony, "LIFETIME", timedelta(seconds=-1))
        person.send(url, fields, passkey=answer)
    assert not Decision.objects.exists()
    assert refusals() == ["passkey_required"] * 4 + ["passkey_invalid"] * 10 + ["passkey_expired"]

    assert "HX-Redirect" in person.send(url, fields, passkey=answer)
    person.send(other.get_absolute_url(), form_of(other, "approve"), passkey=answer)
    assert (refusals()[-1], Decision.objects.count()) == ("passkey_used", 1)
    as_superuser("UPDATE approvals_decision SET passkey = ''")
    assert "was altered: passkey" in audit("verify")[1]


def test_a_rule_requires_one_for_what_it_matches_and_for_ways_around_it(team, senior):
    RuleFactory(team=team, name="Large", condition="args.amount > 500", needs_passkey=True)
    sign(senior, approval_of(team, refund(100)))
    for approval, answer in ((refund(900), "reject"), (refund("many"), "approve"), (refund(1), edit(amount=900))):
        with pytest.raises(Forbidden, match="The rule “Large” requires a passkey"):
            sign(senior, approval_of(team, approval), answer)
    person, large = Person(senior), approval_of(team, refund(900))
    person.sign(large.get_absolute_url(), form_of(large, "approve"))

    rule = RuleFactory(team=team, action="approve", condition="args.amount < 5")
    url, fields = f"/rules/{rule.pk}/switch/", {"switch": "on", "version": rule.version}
    assert person.client.post(url, fields).status_code == 403
    person.sign(url, fields)
    assert Rule.objects.get(pk=rule.pk).switched_on_by == senior
    assert logged("approval.rule_switched_on")[0].facts["condition"] == "args.amount < 5"
    assert "2 signed with a passkey, 1 not" in audit("verify")[1]
    rule.needs_passkey = True
    with pytest.raises(ValidationError, match="nobody could sign"):
        rule.clean()
