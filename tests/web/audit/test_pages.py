import json
import re

import pytest
from django.urls import reverse

from reviews.approvals.opening import Draft
from reviews.audit import checkpoints
from reviews.audit.events import Event
from reviews.audit.formats import Receipt, VerifierKey
from reviews.audit.models import Text
from reviews.jobs.kinds import Kind
from reviews.teams.models import Team
from reviews.web.audit.urls import urlpatterns
from tests.audit.helpers import as_superuser, download, logged, write
from tests.support.factories import approval_of
from tests.support.pipeline import edit, sign, work

HOSTILE = "<script>alert(1)</script>"


@pytest.fixture
def decided(team, lead):
    approval = approval_of(
        team, Draft("comment", "model", {"body": "This is totally wrong."}, ["edit"], text_arg="body")
    )
    sign(lead, approval, edit(body=f"This is risky {HOSTILE}."))
    return logged(Event.APPROVAL_DECIDED)[0]


@pytest.fixture
def as_auditor(client, auditor):
    client.force_login(auditor)
    return client


@pytest.mark.parametrize("who", ["auditor", "admin", "lead", "outsider", None])
def test_every_page_answers_each_role_as_it_should(client, request, decided, who):
    if who:
        client.force_login(request.getfixturevalue(who))
    values = {"seq": decided.seq, "thread": decided.review, "form": "csv"}
    special = {
        "timeline": {"lead": 200, "outsider": 404},
        "erase": {"auditor": 403},
        "manifest": {"auditor": 404, "admin": 404},
    }
    for route in urlpatterns:
        url = reverse(f"audit:{route.name}", kwargs={name: values[name] for name in route.pattern.converters})
        usual = {"auditor": 200, "admin": 200, None: 302}.get(who, 403)
        assert client.get(url).status_code == special.get(route.name, {}).get(who, usual), url


def test_draft_and_final_stand_side_by_side_as_text(as_auditor, decided):
    for url in ("/audit/?person=LEAD&q=risky", decided.get_absolute_url(), f"/audit/timeline/{decided.review}/"):
        page = as_auditor.get(url).text
        assert "This is <del>totally wrong</del>." in page
        assert "<ins>risky &lt;script&gt;" in page
        assert HOSTILE not in page


def test_characters_that_reorder_text_are_spelt_out_wherever_an_auditor_reads(as_auditor, team, lead):
    trick = "pay \u202eevil"
    drafts = [Draft(trick, "model", {"body": trick}, ["approve", "edit", "reject"], text_arg="body")] * 3
    approval = approval_of(team, *drafts, title=trick)
    sign(lead, approval, "approve", edit(body=f"{trick} more"), {"type": "reject", "message": trick})
    team.name = trick
    team.save()
    pages = ["/audit/", f"/audit/timeline/{approval.thread}/", *(entry.get_absolute_url() for entry in logged()[-3:])]
    shown = [as_auditor.get(url).text.partition("<main")[2].partition("<datalist")[0] for url in pages]
    for text in (*shown, download("csv").decode()):
        assert ("{U+202E}" in text, "\u202e" in text) == (True, False)


def test_paging_keeps_the_filter_and_costs_the_same_on_every_page(as_auditor, django_assert_num_queries):
    write(70)
    checkpoints.sign()
    seen, query = [], "person=lead"
    for _ in range(3):
        with django_assert_num_queries(14):
            answer = as_auditor.get(f"/audit/?{query}")
        page = answer.context["page"]
        seen += [entry.facts["number"] for entry in page.entries]
        query = f"person=lead&before={page.entries[-1].seq}"
        assert (query.replace("&", "&amp;") in answer.text) == (len(seen) < 70)
    assert seen == list(range(69, -1, -1))
    back = as_auditor.get(f"/audit/?person=lead&after={page.entries[0].seq}").context["page"]
    assert [entry.facts["number"] for entry in back.entries] == seen[30:60]


def test_a_bad_date_is_explained_and_the_other_filters_are_kept(as_auditor):
    answer = as_auditor.get("/audit/", {"since": "03/04/2026", "person": "lead"})
    assert answer.status_code == 400
    assert "4 March 2026 or 3 April 2026" in answer.text
    assert 'value="lead"' in answer.text


@pytest.mark.parametrize(
    ("url", "status"),
    [
        ("?before=x", 400),
        ("?q=%00", 400),
        (f"entries/{10**30}/", 404),
        (f"entries/{10**30}/receipt/", 404),
        ("timeline/%00/", 404),
        ("export/pdf/", 400),
        ("export/csv/?since=x", 400),
        ("approvers/?repository=none", 400),
    ],
)
def test_bad_input_is_refused(as_auditor, url, status):
    assert as_auditor.get(f"/audit/{url}").status_code == status


def test_a_downloaded_receipt_checks_against_the_downloaded_key(as_auditor, decided):
    receipt = Receipt.parse(as_auditor.get(f"/audit/entries/{decided.seq}/receipt/").text)
    receipt.check(VerifierKey.parse(as_auditor.get("/audit/key/").text))
    assert receipt.entry.decode() == decided.line


def test_an_export_is_logged_under_the_auditors_name_with_its_manifest(as_auditor, decided):
    as_auditor.get("/audit/export/csv/?person=lead&event=approval.decided")
    manifest = json.loads(as_auditor.get(f"/audit/entries/{logged(Event.EXPORTED)[0].seq}/manifest/").text)
    assert (manifest["exported_by"], manifest["entries"], manifest["filters"]["person"]) == ("auditor", 1, "lead")


def test_a_review_runs_from_request_to_post_and_its_checks_show_their_results(as_auditor, waiting_review, lead):
    sign(lead, waiting_review.approval)
    work()
    timeline = as_auditor.get(f"/audit/timeline/{waiting_review.pk}/").context["readings"]
    assert [one.label for one in timeline] == [
        "Review requested",
        "Approval requested",
        "Decision signed",
        "Review posted",
    ]
    assert "approver in core" in as_auditor.get("/audit/approvers/?repository=APP").text
    for page, result in [
        ("verification", "Intact."),
        ("reconciliation", "Every post is as"),
    ]:
        assert "The result will appear" in as_auditor.post(f"/audit/{page}/", follow=True).text
        work(Kind.AUDIT_RUN)
        assert result in as_auditor.get(f"/audit/{page}/").text
    assert logged(Event.VERIFIED)[0].data["actor"] == "auditor"
    for entry in logged():
        assert as_auditor.get(entry.get_absolute_url()).status_code == 200


def test_a_log_that_contradicts_its_checkpoint_says_so_at_once(as_auditor, decided):
    write(3)
    as_superuser("DELETE FROM audit_entry WHERE seq = %s", checkpoints.sign().size - 1)
    for url in ("/audit/", "/audit/verification/"):
        assert "contradicts its last signed checkpoint" in as_auditor.get(url).text
    assert as_auditor.get("/audit/checkpoint/").status_code == 409


def test_an_admin_sees_where_a_secret_is_and_then_erases_it(client, admin, auditor, decided):
    client.force_login(auditor)
    assert client.post("/audit/erase/", {"secret": "This is risky", "confirm": "yes"}).status_code == 403
    client.force_login(admin)
    assert "Found in" in client.post("/audit/erase/", {"secret": "This is risky"}).text
    assert not Text.objects.filter(content=None).exists()
    done = client.post("/audit/erase/", {"secret": "This is risky", "confirm": "yes"}).text
    assert ("Erased from" in done, "risky" in done) == (True, False)
    assert "[erased]" in client.get(decided.get_absolute_url()).text
    assert logged(Event.ERASED)[0].data["actor"] == "admin"


def test_django_admin_shows_entries_and_changes_none(client, admin):
    client.force_login(admin)
    assert [client.get(f"/admin/audit/entry/{url}").status_code for url in ("", "0/change/")] == [200, 200]
    assert {client.post(f"/admin/audit/entry/{url}/").status_code for url in ("add", "0/change", "0/delete")} == {403}


def test_the_chosen_event_stays_chosen(as_auditor):
    page = as_auditor.get("/audit/", {"event": " Approval.Decided"}).text
    assert (page.count(" selected>"), '<option value="approval.decided" selected>' in page) == (2, True)


@pytest.mark.parametrize(("query", "queries"), [("person=lead&event=approval.decided", 14), ("q=risky", 15)])
def test_a_page_of_decisions_takes_a_fixed_number_of_queries(
    as_auditor, decided, django_assert_num_queries, query, queries
):
    checkpoints.sign()
    with django_assert_num_queries(queries):
        assert "<ins>risky" in as_auditor.get(f"/audit/?{query}").text


def test_the_form_keeps_its_choices_and_suggests_names_as_text(as_auditor, decided):
    Team.objects.update(name=f'">{HOSTILE}')
    for event in ("approval.decided", "team.changed"):
        page = as_auditor.get("/audit/", {"event": event.upper(), "outcome": "ok"}).text
        assert re.findall(r'<option value="([^"]*)" selected>', page) == [event, "ok"]
        assert '<option value="&quot;&gt;&lt;script&gt;' in page and HOSTILE not in page
    refused = as_auditor.get("/audit/", {"event": "nothing", "outcome": "nothing"}).text
    assert refused.count('aria-invalid="true"') == 2
