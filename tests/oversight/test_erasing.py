import io

import pytest
from django.db import connection

from reviews.audit import origin
from reviews.audit.events import Event
from reviews.audit.texts import store_text
from reviews.errors import Forbidden, Invalid
from reviews.oversight.erasing import erase, survey
from reviews.oversight.secret import Secret
from reviews.oversight.verifying import verify_live
from reviews.repositories.models import Lesson
from reviews.text import shorten
from tests.audit.helpers import audit, logged
from tests.support.factories import AgentFactory, TeamFactory, approval_of, refund
from tests.support.pipeline import BUGGY, drafted, edit, fresh, sign, work

pytestmark = pytest.mark.slow

LEAK = "zq7leaked42"
LONG_LEAK = "zq7leaked42andthenagooddealmore"


def tables_holding(text):
    """Reads every row of every table, without the product's help."""
    found = []
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f'SELECT t::text FROM "{table}" t')
            if any(text in row or text.encode().hex() in row for (row,) in cursor.fetchall()):
                found.append(table)
    return found


def test_a_secret_goes_from_every_table_and_the_log_still_verifies(repository, git_repo, lead):
    posted = drafted(repository, git_repo.open_pull({"a.py": BUGGY}))
    count = posted.approval.proposals.count()
    sign(lead, posted.approval, edit(body=f"Rotate {LEAK}."), *[{"type": "reject", "message": "Fine."}] * (count - 1))
    work()
    leaking = drafted(repository, git_repo.open_pull({"b.py": f"{BUGGY}# {LEAK}\n"}, title=f"Use {LEAK} here"))
    innocent = drafted(repository, git_repo.open_pull({"c.py": BUGGY}))
    Lesson.objects.create(repository=repository, text=f"Never mention {LEAK}.")
    assert {"audit_text", "pulls_storedpatch", "pulls_pullrequest", "pulls_lesson"} <= set(tables_holding(LEAK))

    expected = survey(Secret(f" {LEAK}\r\n"))
    assert fresh(leaking).status == "waiting"
    report = erase(Secret(LEAK), f"{LEAK} was pasted by mistake")
    work()

    assert report == expected
    assert (report.to_cancel, report.beyond_reach, tables_holding(LEAK)) == (1, {}, [])
    assert [fresh(one).status for one in (posted, leaking, innocent)] == ["posted", "cancelled", "waiting"]
    assert Lesson.objects.get().text == "Never mention [erased]."
    assert len(logged(Event.ERASED)) == 1
    assert verify_live().decisions == count


@pytest.mark.parametrize("secret", ['pa"ss\\wörd', "-----BEGIN KEY-----\nAAAABBBB\nCCCCDDDD\n-----END KEY-----"])
def test_a_secret_is_found_inside_an_outside_agents_json(team, secret):
    approval = approval_of(team, refund(amount=secret), context={"note": [secret]})
    erase(Secret(secret))
    approval.refresh_from_db()
    assert (approval.status, approval.proposals.get().draft.erased) == ("cancelled", True)
    assert "[erased]" in approval.context["note"][0]


@pytest.mark.parametrize("removed", [False, True])
def test_the_log_keeps_no_start_of_a_secret_that_was_deep_in_a_lesson(repository, removed):
    lesson = Lesson.objects.create(repository=repository, text=f"{'x' * 70} {LEAK} is the key.")
    if removed:
        lesson.delete()
    assert erase(Secret(LEAK)).beyond_reach == {}
    assert tables_holding(LEAK[:8]) == []


def test_a_secret_goes_from_text_that_was_cut_in_the_middle_of_it(team):
    whole = f"{'x' * 100} {LONG_LEAK} and so on"
    approval = approval_of(team, title=shorten(whole, 120), context={"note": shorten(whole, 125)})
    store_text(whole[:120])
    assert erase(Secret(LONG_LEAK)).beyond_reach == {}
    approval.refresh_from_db()
    assert approval.title == f"{'x' * 100} [erased]…"
    assert tables_holding(LEAK) == []


@pytest.mark.parametrize("text", [f"{LONG_LEAK[:20]}other…", f"See {LONG_LEAK[:20]}", f"{'x' * 100} {LONG_LEAK[:8]}…"])
def test_text_that_only_begins_like_the_secret_stays(db, text):
    store_text(text)
    assert erase(Secret(LONG_LEAK)).places == {}


def test_what_cannot_be_erased_is_reported(db):
    TeamFactory(name=LEAK)
    assert erase(Secret(LEAK)).beyond_reach == {"signed log entries": 1, "teams": 1}
    assert not logged(Event.ERASED)


@pytest.mark.parametrize("typed", ["", "  abc  ", "a\nb\nc\nd\ne\nf", "x" * 20_001])
def test_too_little_or_too_much_is_refused(typed):
    with pytest.raises(Invalid):
        Secret(typed)


@pytest.mark.parametrize("action", [survey, erase])
def test_only_someone_who_is_an_admin_now_may_look_for_a_secret_or_erase_it(admin, auditor, team, action):
    text = store_text(LEAK)
    demoted = admin.as_actor()
    type(admin).objects.filter(pk=admin.pk).update(is_admin=False)
    for actor in (None, auditor.as_actor(), AgentFactory(team=team).as_actor(), demoted):
        with origin.acting("page", actor=actor), pytest.raises(Forbidden):
            action(Secret(LEAK))
    text.refresh_from_db()
    assert not text.erased


def test_a_preview_names_the_reviews_the_matching_line_and_the_posts(repository, git_repo, lead, admin, client):
    posted = drafted(repository, git_repo.open_pull({"a.py": BUGGY}, title="Innocent but for its review"))
    sign(lead, posted.approval, edit(body=f"First.\nRotate {LEAK} <now>.\nLast."), "reject")
    work()
    bystander = drafted(repository, git_repo.open_pull({"b.py": BUGGY}))
    pasted = f"{LEAK}\r\n\r\nshell=True"
    report = survey(Secret(pasted))
    assert [(match.name, match.lines) for match in report.matches] == [("app#2", [3]), ("app#1", [1, 3])]
    assert [(post.pull, post.commit) for post in report.posted] == [("app#1", posted.head_sha)]

    client.force_login(admin)
    page = client.post("/audit/erase/", {"secret": pasted}).text
    for part in ("<mark>shell=True</mark>", "1 of these holds only some", bystander.get_absolute_url(), "Innocent but"):
        assert part in page
    page = client.post("/audit/erase/", {"secret": LEAK}).text
    assert (f">Rotate <mark>{LEAK}</mark> &lt;now&gt;.<" in page, "only some" in page) == (True, False)

    done = client.post("/audit/erase/", {"secret": LEAK, "confirm": "yes"}).text
    assert ("app#1, in the git note on" in done, LEAK in done) == (True, False)
    client.force_login(lead)
    last = client.get(f"/audit/timeline/{posted.pk}/").context["readings"][-1]
    assert (last.label, last.data["actor"]) == ("Text erased from it", "admin")
    assert len(logged(Event.REVIEW_TEXT_ERASED)) == 1


def test_a_dry_run_prints_the_matching_line_without_the_secret(team, monkeypatch):
    approval_of(team, refund(amount=f"key {LEAK} or {LEAK}"), agent=AgentFactory(team=team, name="shop"))
    monkeypatch.setattr("sys.stdin", io.StringIO(LEAK))
    said = audit("erase", "--dry-run")[1]
    assert ("shop holds line 1 of the secret" in said, "key [erased] or [erased]" in said) == (True, True)
    assert LEAK not in said
