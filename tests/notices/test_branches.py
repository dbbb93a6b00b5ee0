from datetime import timedelta

from django.db.models import F

from reviews.audit import log
from reviews.audit.events import Event
from reviews.notices import alerts, branches, preferences
from reviews.notices.models import AuditAlert, Occasion
from reviews.releases.models import Record
from reviews.repositories.models import Repository
from tests.notices.helpers import deliver, heard
from tests.support.record import catch_up


def told(smtp):
    alerts.announce_alerts()
    deliver()
    messages, smtp.messages = smtp.messages, []
    return [(each["Subject"], " ".join(each.get_content().split())) for each in messages]


def later():
    AuditAlert.objects.update(time=F("time") - branches.QUIET_FOR - timedelta(seconds=1))


def test_amending_main_again_and_again_brings_one_message_and_then_one_for_the_rest(smtp, repository, git_repo, admin):
    def amend(number):
        git_repo.move_branch("main", base)
        git_repo.push_to("main", {"a.txt": f"{number}\n"})
        catch_up(repository)
        return told(smtp)

    base = git_repo.tip("main")
    assert amend(0) == []
    [(subject, text)] = amend(1)
    assert subject == "Branch force-pushed: app" and "1 commit left it." in text and "/audit/entries/" in text
    assert [amend(number) for number in (2, 3, 4)] == [[], [], []]
    later()
    [(_, text)] = told(smtp)
    assert "the last of 3 times" in text
    later()
    assert told(smtp) == []

    git_repo.delete_branch("main")
    catch_up(repository)
    assert [subject for subject, _ in told(smtp)] == ["Default branch deleted: app"]


def test_only_the_default_branchs_deletion_is_news_and_only_to_those_who_want_it(smtp, team, lead, admin, auditor):
    repository = Repository.objects.create(name="app", team=team, kind="github")
    Record.objects.create(repository=repository, default_branch="main")
    preferences.choose(admin, {"email": set(Occasion.values) - {Occasion.BRANCH}})
    for name, expected in (("release", []), ("main", ["auditor: Default branch deleted"])):
        log.record(Event.BRANCH_DELETED, about=repository.about, branch=name, commit="a" * 40)
        alerts.announce_alerts()
        assert heard(smtp) == expected


def test_a_rule_lifted_from_a_whole_organisation_is_one_message(smtp, team, admin):
    for number in range(13):
        about = Repository.objects.create(name=f"app{number}", url=number, team=team, kind="github").about
        log.record(Event.ENFORCEMENT_CHANGED, about=about, branch='"before":true', before=None, enforced=False)
        log.record(Event.ENFORCEMENT_CHANGED, about=about, branch="ma\u202ein", before=True, enforced=False)
    [(subject, text)] = told(smtp)
    assert subject == "Gate no longer enforced: app0, app1, app2 and 10 more"
    assert (text.count("no longer requires"), "3 more cases" in text, "\u202e" in text) == (10, True, False)
