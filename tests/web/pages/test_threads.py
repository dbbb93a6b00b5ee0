"""The pages for posted findings, replies, and a lead's questions to the model."""

import re

import pytest
from django.utils.html import strip_tags

from reviews.audit.models import Entry
from reviews.audit.origin import acting
from reviews.notices.models import Notice
from reviews.notices.wording import message_for
from reviews.oversight.erasing import erase
from reviews.oversight.secret import Secret
from reviews.replies import consultations
from reviews.threads.models import Answer, Consultation, PostedFinding
from tests.support.model_server import Call, Reply, calls, comment, turns
from tests.support.pipeline import fresh, work
from tests.web.pages.threads import posted, states
from tests.web.scenes import ids, submit

pytestmark = pytest.mark.slow

__all__ = ["posted"]
HTMX = {"HX-Request": "true"}


def rows(client, tab="waiting"):
    return client.get("/", {"tab": tab}).context["page"].rows


def test_no_page_says_clean_of_a_commit_that_left_a_finding_open(client, posted, lead, viewer):
    review = posted.fix_two()
    url, pull_url = review.get_absolute_url(), review.pull.get_absolute_url()
    client.force_login(viewer)
    assert (rows(client), "It is fixed" in client.get(url).text) == ([], False)

    client.force_login(lead)
    assert [(row.label, row.url) for row in rows(client)] == [("Fix to confirm", url)]
    for page in (
        url,
        pull_url,
        "/?tab=done",
        f"/repositories/{posted.repository.pk}/",
        f"/audit/timeline/{review.pk}/",
    ):
        response = client.get(page)
        assert response.status_code == 200 and not re.search("(?i)clean|no findings", strip_tags(response.text)), page
    shown = client.get(url).context["findings"]
    assert [(each.finding.state, each.shows_now) for each in shown] == [*[("looks_fixed", True)] * 2, ("open", False)]
    assert "round(rate)" in shown[0].code_now[0].line.text

    for finding, state in zip(PostedFinding.objects.all(), ("fixed", "fixed", "dropped"), strict=True):
        for back, leads_to in ((url, url), ("//example.com/", pull_url)):  # The second is a double click too.
            assert client.post(f"/findings/{finding.pk}/state/", {"state": state, "back": back}).url == leads_to
    assert (states(), rows(client)) == (["fixed", "fixed", "dropped"], [])
    assert "Earlier findings were still open at this commit." in client.get(url).text  # It did not fix the dropped one.


def test_an_answer_is_refused_and_kept_if_a_reply_came_meanwhile_and_a_failed_one_is_retried(
    client, posted, lead, django_assert_num_queries
):
    approval = posted.reply("<script>why</script>")
    client.force_login(lead)
    assert [(row.label, row.url, row.place) for row in rows(client)] == [
        ("Reply", approval.get_absolute_url(), posted.repository.name)
    ]
    mail = message_for(Notice(user=lead, approval=approval, occasion="opened"))
    assert mail.headline == "Answer needed: Price the cart" and "A reply to a comment on" in mail.lines[0]
    page = client.get(approval.get_absolute_url())
    assert "&lt;script&gt;why" in page.text
    live = f"{approval.get_absolute_url()}live/?seen={page.context['form'].version}"
    assert client.get(live).status_code == 204

    posted.reply("And another thing.")
    mine = {
        "choice": "edit",
        "body": "You are right.\r\nSorry.",
        "concede": "on",
        "lesson": "on",
        "message": "Bounded.",
    }
    refused = submit(client, approval, mine, replies=1)
    assert (refused.status_code, client.get(live).status_code) == (409, 200)
    assert "And another thing." in refused.text and "You are right.\nSorry.</textarea>" in refused.text

    assert submit(client, approval, mine, replies=2).status_code == 302
    assert (states()[0], posted.repository.lessons.get().text) == ("dropped", "Bounded.")
    Answer.objects.update(status="failed", note="The host refused it.")
    (row,) = rows(client, "attention")
    assert client.post(row.action[1]).url == approval.get_absolute_url()
    assert (posted.answers(), rows(client, "attention")) == (["You are right.\nSorry."], [])
    with django_assert_num_queries(9):
        done = rows(client, "done")[0]
    assert (done.label, done.status) == ("Reply", "posted")


def test_a_question_is_private_decides_nothing_is_limited_and_can_be_erased(
    client, three_comments, model, lead, colead, git_repo, monkeypatch
):
    review, secret = three_comments, "plum-7-harbour-9"
    url, draft, entries = review.get_absolute_url(), ids(review.approval)[0], Entry.objects.count()
    model.script = turns(calls(Call("read_file", {"path": "cart.js"}), comment("Post this.")), Reply(f"By {secret}."))
    client.force_login(lead)
    for _ in range(2):
        assert client.post(f"{url}questions/", {"question": " Is this reachable?\r\n", "draft": draft}).url == url
    answer_url = f"{url}questions/{Consultation.objects.get().pk}/"
    assert client.get(answer_url).status_code == 204
    work()
    assert "> This can overflow." in model.requests[-1].text and "price6" in model.requests[-1].text
    assert "Take as an edit" in client.get(answer_url).text and secret in client.get(url).text
    assert (len(ids(review.approval)), fresh(review).status, Entry.objects.count()) == (3, "waiting", entries)
    assert git_repo.public(review.pull.ref) == []

    model.script = turns(Reply(fault=401))
    client.post(f"{url}questions/", {"question": "Who calls it?", "place": "lib/other.js : 9-7"})
    work()
    assert "lib/other.js, lines 7 to 9" in model.requests[-1].text and "refused the API key" in client.get(url).text

    monkeypatch.setattr(consultations, "QUESTIONS_AN_HOUR", 2)
    for sent, cause in (
        ({"question": " "}, "between 1 and 2,000"),
        ({"question": "Why?", "place": "cart.js"}, "Give a place"),
        ({"question": "Why?", "place": "cart.js:0"}, "first line is 1"),
        ({"question": "Why?", "draft": "other"}, "no such draft"),
        ({"question": "Why?"}, "2 questions an hour"),
    ):
        assert cause in client.post(f"{url}questions/", sent, headers=HTMX).text
    assert "Why?</textarea>" in client.post(f"{url}questions/", {"question": "Why?"}).text

    client.force_login(colead)
    assert (client.get(answer_url).status_code, "You asked" in client.get(url).text) == (404, False)
    with acting("command"):
        assert erase(Secret(secret)).beyond_reach == {}
    client.force_login(lead)
    assert secret not in client.get(url).text + client.get(answer_url).text
