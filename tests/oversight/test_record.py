"""The record of a branch in the audit log: how it reads, and that it cannot be changed unseen."""

import json

import pytest
from django.db import transaction

from reviews.approvals.ceremony import Ceremony, PasskeyPrompt
from reviews.audit import log
from reviews.audit.events import Event
from reviews.audit.formats import Unproven
from reviews.audit.signatures import check_entry
from reviews.notices.models import Notice, Occasion
from reviews.notices.wording import message_for
from reviews.oversight import verifying
from reviews.oversight.crosscheck import check_stored_decisions
from reviews.oversight.erasing import erase
from reviews.oversight.passkeys import current_pins
from reviews.oversight.reading import read
from reviews.oversight.secret import Secret
from reviews.releases.exceptions import explain_exception
from reviews.releases.models import Closure, Record, RecordedBranch
from tests.audit.helpers import as_superuser, audit, download, logged
from tests.oversight.test_erasing import LEAK, tables_holding
from tests.support.passkey import Person, require_passkeys
from tests.support.pipeline import give_login
from tests.support.record import approve, catch_up, review_of


def push(repository, git_repo, name, message="Open the door"):
    sha = git_repo.push_to("main", {name: "one\n"}, message=message)
    catch_up(repository)
    return sha


def explain(repository, senior, sha, reason="It was a hotfix.", **more):
    explain_exception(actor=senior, repository_id=repository.pk, sha=sha, reason=reason, **more)


def copy_of(table, columns, values):
    return f"INSERT INTO releases_{table} ({columns}) SELECT {values} FROM releases_{table} ORDER BY id LIMIT 1"


LANDING = (
    "repository_id, branch, base_sha, head_sha, outcome, is_exception, approved_by, contributors, pushed_by, ci, "
    "issues, displaced, recorded_at"
)
COMMIT = "repository_id, landing_id, parent, subject_id, author, committed_at"
CLOSURE = "how, closed_by, is_independent, passkey, closed_at"
LAST = "(SELECT max(id) FROM releases_landing)"
FORGERIES = {
    copy_of("landing", LANDING, LANDING): r"landing \d+ has no entry",
    copy_of("landedcommit", f"{COMMIT}, sha", f"{COMMIT}, 'abc'"): r"commit \d+ has no entry",
    copy_of("closure", f"{CLOSURE}, landing_id", f"{CLOSURE}, {LAST}"): r"closure \d+ has no entry",
}
CHANGES = {
    "UPDATE releases_landing SET outcome = 'signed'": "altered: stood",
    "UPDATE releases_landing SET is_exception = false": "altered: exception",
    """UPDATE releases_landing SET approved_by = '["lead"]'""": "altered: approved_by",
    "UPDATE releases_landing SET contributors = '[]'": "altered: contributors",
    "UPDATE releases_landing SET number = 7": "altered: pull request",
    "UPDATE releases_landing SET base_sha = 'abc'": "altered: base",
    "UPDATE releases_landing SET recorded_at = now() + interval '9 days'": "altered: time",
    "UPDATE releases_landing SET pull_id = (SELECT max(pull_id) FROM releases_landing)": "where it is reviewed",
    "UPDATE releases_landedcommit SET author = 'boss'": "altered: author",
    "UPDATE releases_landedcommit SET subject_id = (SELECT reason_id FROM releases_closure)": "altered: subject",
    "DELETE FROM releases_landedcommit": "was deleted",
    f"UPDATE releases_closure SET landing_id = {LAST}": "altered: commit",
    """UPDATE releases_closure SET closed_by = '["boss"]'""": "altered: closed_by",
    "UPDATE releases_closure SET user_id = NULL": "altered: person",
    "UPDATE releases_closure SET reason_id = NULL": "altered: reason",
    "UPDATE releases_closure SET passkey = 'abc'": "altered: passkey",
    "DELETE FROM releases_closure": "was deleted",
}


@pytest.fixture
def explained(repository, git_repo, senior):
    """An exception that was explained. Another follows it, and is open."""
    give_login(senior)
    sha = push(repository, git_repo, "a.txt")
    explain(repository, senior, sha)
    push(repository, git_repo, "b.txt")
    return sha


def test_a_forged_or_changed_row_is_caught(explained):
    assert audit("verify")[0] == 0
    for statement, wording in (FORGERIES | CHANGES).items():
        with pytest.raises(Unproven, match=wording), transaction.atomic():
            as_superuser(statement)
            check_stored_decisions()
    as_superuser("UPDATE releases_landing SET outcome = 'signed'")
    assert audit("verify")[0] == 1


def test_the_daily_check_goes_on_from_one_that_knew_no_record(repository, git_repo, senior, monkeypatch):
    def as_an_earlier_release(start, counts):
        counts.update(decision=0, proposal=0, override=0, merge=0)
        return 0

    with monkeypatch.context() as patch:
        patch.setattr(verifying, "check_stored_decisions", as_an_earlier_release)
        verifying.verify_live()
    give_login(senior)
    for count, name in enumerate(("a.txt", "b.txt"), 1):
        explain(repository, senior, push(repository, git_repo, name))
        verifying.verify_new_entries()
        facts = logged(Event.VERIFIED)[-1].facts
        assert ("from_entry" in facts, facts["rows"]["commit"], facts["rows"]["closure"]) == (True, count, count)

    push(repository, git_repo, "c.txt")
    base = verifying.baseline()
    for statement in FORGERIES:
        with pytest.raises(Unproven, match="has no entry"), transaction.atomic():
            as_superuser(statement)
            check_stored_decisions(base.entries, dict(base.rows))


def test_an_explanation_is_signed_and_checked_like_an_override(repository, git_repo, team, senior):
    give_login(senior)
    require_passkeys(team)
    sha, passkey = push(repository, git_repo, "a.txt"), Person(senior).passkey
    with pytest.raises(PasskeyPrompt) as prompt:
        explain(repository, senior, sha, ceremony=Ceremony("localhost", ""))
    answer = json.dumps({"ticket": prompt.value.ticket, "credential": passkey.get(prompt.value.options)})
    explain(repository, senior, sha, ceremony=Ceremony("localhost", "", answer))

    pins, (entry,) = current_pins(), logged(Event.EXCEPTION_EXPLAINED)
    assert Closure.objects.get().passkey == passkey.fingerprint
    assert "1 signed with a passkey, 0 not" in verifying.verify_live(pins=pins).passkeys[0]
    with pytest.raises(Unproven, match="not what the passkey signed"):
        check_entry(entry.data | {"facts": entry.facts | {"commit": "b" * 40}}, pins)
    del entry.facts["passkey"]
    with pytest.raises(Unproven, match="no passkey signature"):
        check_entry(entry.data, pins)


def test_each_entry_is_a_sentence_and_leads_to_its_commit(explained, repository, git_repo, client, auditor):
    start, tip, short = RecordedBranch.objects.get().start[:8], git_repo.tip("main")[:8], explained[:8]
    git_repo.move_branch("main", explained)
    catch_up(repository)
    log.record(Event.RELEASE_ATTESTED, about=repository.about, commit=explained, start="", commits=1, passed=True)
    url = f"/repositories/{repository.pk}/commits/{explained}/"
    said = {each.sentences: each.commit_url for each in read(logged())}
    assert said.items() >= {
        (f"Every commit that reaches main after {start} goes on record.", ""),
        (f"{short} “Open the door” reached main in a direct push. It is an exception.", url),
        (f"The exception {short} on main was explained by senior: “It was a hotfix.”", url),
        (f"The branch main was force-pushed, from {tip} to {short}. 1 commit left it.", url),
        (f"The release of 1 commit up to {short} passed.", url),
    }
    client.force_login(auditor)
    entry = logged(Event.COMMIT_RECORDED)[0].get_absolute_url()
    assert url in client.get(entry).text
    for typed in (explained, explained[:7]):
        found = client.get("/audit/", {"q": typed}).text
        assert entry in found and url in found


def test_a_review_of_a_direct_push_says_that_it_is_after_the_fact(repository, git_repo, lead, auditor, client):
    give_login(lead)
    sha = push(repository, git_repo, "a.txt")
    review, name = review_of(sha), f"app@{sha[:8]}"
    message = message_for(Notice(approval=review.approval, user=lead, occasion=Occasion.OPENED))
    assert message.headline == "Review needed after the fact: Open the door" and message.lines[0].startswith(name)
    approve(lead, review)

    client.force_login(auditor)
    timeline = client.get(f"/audit/timeline/{review.pk}/").text
    for text in (timeline, client.get("/audit/").text, download("csv").decode()):
        assert "Decision signed (after the fact)" in text and "nothing that the host could take" in text
        assert "was approved after the fact by lead" in text and "#None" not in text
    assert name in timeline and audit("verify")[0] == 0


def test_an_erased_secret_leaves_the_record_or_is_reported(repository, git_repo, senior):
    give_login(senior)
    sha = push(repository, git_repo, "a.txt", f"Use {LEAK}")
    explain(repository, senior, sha, f"{LEAK} had expired.")
    Record.objects.update(error=f"No {LEAK}.", protection_error=f"No {LEAK}.")
    RecordedBranch.objects.update(advice=f"Protect {LEAK}.")
    assert (erase(Secret(LEAK)).beyond_reach, tables_holding(LEAK)) == ({}, [])
    push(repository, git_repo, "b.txt", f"Use {LEAK} again")
    assert (tables_holding(LEAK), audit("verify")[0]) == ([], 0)

    other = "yk3leaked77"
    push(repository, git_repo, "c.txt", f"Fix it\n\nSee {other}/app#12")
    repository.branches.create(name=other)
    Record.objects.update(unprotected=[other])
    places = {"landings", "signed log entries", "recorded branches", "records of repositories"}
    assert erase(Secret(other)).beyond_reach.keys() == places
