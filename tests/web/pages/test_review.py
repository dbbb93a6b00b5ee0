import pytest

from reviews.approvals.models import Approval, Decision
from reviews.pulls.models import DiffFile, Review
from reviews.repositories.models import Lesson, Repository
from reviews.reviewing import retention
from reviews.teams.models import SiteSettings
from reviews.web.diffs.rows import Code
from tests.support.model_server import Reply, calls, comment, comment_on_each_file, question, turns
from tests.support.pipeline import ask, drafted, edit, fresh, sign, work
from tests.web.scenes import CART, THREE, ids, submit

HTMX = {"HX-Request": "true"}


@pytest.fixture
def client(client, repository, lead):
    client.force_login(lead)
    return client


def open_page(client, review):
    response = client.get(review.get_absolute_url())
    assert response.status_code == 200
    return response


def test_exactly_what_the_form_signed_is_posted(client, three_comments, git_repo):
    review = three_comments
    rejection = {"choice": "reject", "reason": "nit", "message": "Leave names alone.", "lesson": "on"}
    response = submit(client, review.approval, "approve", {"choice": "edit", "body": "Use\r\ncents."}, rejection)
    assert response.url == review.get_absolute_url()
    work()
    assert [each.body for each in git_repo.public(review.pull.ref)] == ["This can overflow.", "Use\ncents."]
    assert Lesson.objects.get().text == "Leave names alone."
    page = open_page(client, review).text
    assert f"git notes --ref=countersign show {review.head_sha}" in page
    assert "1 approved, 1 edited, 1 rejected" in page


def test_a_refused_form_comes_back_with_all_that_was_typed(client, three_comments):
    approval = three_comments.approval
    response = submit(client, approval, {"choice": "edit", "body": "Mine."}, {"choice": "edit", "body": " "})
    assert response.status_code == 400
    assert [card.error[:12] for card in response.context["form"].cards] == ["", "The comment ", "Choose what "]
    assert "\nMine.</textarea>" in response.text and not Decision.objects.exists()


def test_the_slower_lead_is_told_who_decided_and_keeps_their_text(client, three_comments, colead):
    approval = three_comments.approval
    first = ids(approval)[0]
    sign(colead, approval)
    form = {"digest": approval.digest, f"choice-{first}": "edit", f"body-{first}": "My words."}
    response = client.post(approval.get_absolute_url(), form)
    assert response.status_code == 409
    assert "Already decided by colead" in response.text and "My words." in response.text


def test_each_draft_sits_under_its_lines(client, draft, git_repo):
    git_repo.commit("main", {"a.txt": "one\ntwo\nthree\n"})
    drafts = [comment("Range.", path="a.txt", start_line=1, line=2), comment("Gone?", path="a.txt", line=2, side="old")]
    page = open_page(client, draft({"a.txt": "one\n2\nthree\n"}, *drafts, comment("Overall."))).context
    rows = [row for row in page["files"].shown[0].rows if isinstance(row, Code)]
    assert [(row.line.text, row.is_commented, [card.text for card in row.cards]) for row in rows] == [
        ("one", True, []),
        ("two", True, ["Gone?"]),
        ("2", True, ["Range."]),
        ("three", False, []),
    ]
    assert [card.text for card in page["summary"]] == ["Overall."]


def test_a_question_is_answered_on_the_same_form(client, draft, model):
    review = draft({"cart.js": CART}, question("Is the rate bounded?"))
    assert "Is the rate bounded?" in client.get(review.approval.get_absolute_url()).text
    submit(client, review.approval, {"choice": "respond", "message": "By the tax office."})
    work()
    assert "By the tax office." in model.requests[-1].text


def test_a_draft_sent_back_returns_beside_those_carried_forward(client, three_comments):
    approval = three_comments.approval
    assert "what to change" in submit(client, approval, "approve", "send_back", "reject").text
    submit(client, approval, "approve", {"choice": "send_back", "message": "Show how."}, "reject")
    work()
    response = open_page(client, three_comments)
    assert [card.outcome for card in response.context["form"].cards] == ["Approved", "Sent back", "Rejected", ""]
    assert "Carried forward" in response.text


def test_a_signed_edit_that_a_push_overtook_is_offered_in_the_next_review(client, three_comments, lead, git_repo):
    sign(lead, three_comments.approval, edit(body="My words."), "approve", "reject")
    git_repo.push(three_comments.pull.ref, {"other.txt": "x\n"})
    review = drafted(three_comments.repository, three_comments.pull.ref)
    assert [each.text for each in open_page(client, review).context["unsent"]] == ["My words."]
    assert review.get_absolute_url() in open_page(client, three_comments).text


def test_a_held_back_finding_is_listed_and_brought_back(client, draft, viewer):
    Repository.objects.update(max_findings=2)
    review = draft({"cart.js": CART}, *THREE)
    url, held = review.get_absolute_url(), review.held_back.get()
    listing = client.get(f"{url}held-back/").text
    assert "Name it after" in listing and held.reason in listing
    assert client.post(f"{url}held-back/{held.pk}/restore/").url == url
    assert len(open_page(client, review).context["form"].mine) == 3


def test_a_failed_review_can_be_retried_withdrawn_and_asked_for_again(client, model, repository, git_repo):
    model.script = lambda talk: Reply(fault=401)
    review = drafted(repository, git_repo.open_pull({"cart.js": CART}))
    url = review.get_absolute_url()
    assert "The model did not read this change." in open_page(client, review).text
    client.post(f"{url}retry/")
    assert fresh(review).status == "drafting"
    client.post(f"{url}withdraw/")
    assert "Withdrawn by lead." in open_page(client, review).text
    assert client.post(f"{url}withdraw/").status_code == 409
    assert client.post(f"{url}again/").url == Review.objects.get(status="queued").get_absolute_url()


def test_progress_sends_only_what_changed(client, repository, git_repo):
    review = ask(repository, git_repo.open_pull({"cart.js": CART}))
    page = open_page(client, review).context
    live = f"{review.get_absolute_url()}live/?seen={page['version']}&progress={page['progress']}"
    assert client.get(live).status_code == 204
    review.change(note="Read 3 of 12 parts")
    assert client.get(live).text.startswith('<span id="progress">Read 3 of 12 parts')
    work()
    assert "No findings." in client.get(live).text


def test_the_preview_shows_what_would_be_posted_or_why_not(client, three_comments):
    approval = three_comments.approval
    first = ids(approval)[0]
    url = f"{approval.get_absolute_url()}preview/{first}/"
    assert "-export const price1" in client.post(url, {f"body-{first}": "```suggestion\nx\n```"}).text
    assert "at most 16,000" in client.post(url, {f"body-{first}": "x" * 16_001}).text
    response = submit(client, approval, {"choice": "edit", "body": "*Mine*"}, "approve", "approve", then="preview")
    assert "<em>Mine</em>" in response.text and not Decision.objects.exists()


def test_a_huge_change_costs_the_queries_of_a_small_one_and_comes_in_parts(
    client, three_comments, django_assert_num_queries
):
    review, url = three_comments, three_comments.get_absolute_url()
    with django_assert_num_queries(13):
        small = open_page(client, review)
    file = review.files.get()
    file.stored.text = file.patch.replace("+1,6 @@", "+1,50006 @@") + "+more();\n" * 50_000
    file.stored.save()
    review.files.update(added=50_006)
    DiffFile.objects.bulk_create(
        DiffFile(review=review, position=n, path=f"f{n}", old_path=f"f{n}", added=1, removed=0) for n in range(1, 3000)
    )
    with django_assert_num_queries(13):
        large = open_page(client, review)
    assert len(large.content) < len(small.content) + 500_000

    files = large.context["files"]
    rows = client.get(f"{url}files/0/?{files.shown[0].rows[-1].query}", headers=HTMX).context["shown"].rows
    assert (rows[0].line.new, len(rows), rows[-1].stop) == (150, 301, 50_007)
    paths = [each.file.path for each in files.shown]
    while files.later_count:
        files = client.get(files.next_url).context["files"]
        paths += [each.file.path for each in files.shown]
        assert [len(each.cards) for each in files.excerpts] == [3]
    assert sorted(paths) == sorted(review.files.values_list("path", flat=True))


def test_a_change_that_is_all_over_the_budget_is_unread_by_the_model_alone(client, model, repository, git_repo):
    Repository.objects.update(budget_chars=1)
    page = open_page(client, drafted(repository, git_repo.open_pull({"cart.js": CART}))).text
    assert "The model read 0 of 1 file" in page and "Not read by the model" in page and not model.requests


def test_the_page_says_what_was_not_read_and_that_no_model_took_part(client, repository, git_repo):
    review = drafted(repository, git_repo.open_pull({"logo.png": b"\0\1", "cart.js": CART}))
    SiteSettings(posting_paused=True).save()
    page = open_page(client, review).text
    for words in (
        "Analysers read 1 of 2",
        "Not read by analysers: binary file",
        "No model took part",
        "No model is",
        "Posting is paused",
    ):
        assert words in page


def test_comments_stay_when_the_diff_is_purged(client, three_comments):
    retention.purge(three_comments)
    page = open_page(client, three_comments).text
    assert "This can overflow." in page and "no longer stored" in page and "price1" not in page


def test_nothing_of_a_review_is_open_to_another_team(client, three_comments, outsider, viewer):
    url = three_comments.get_absolute_url()
    client.force_login(outsider)
    assert {client.get(url + part).status_code for part in ("", "live/", "remarks/", "files/0/", "held-back/")} == {404}
    for who, status in ((outsider, 404), (viewer, 403)):
        client.force_login(who)
        actions = ("withdraw/", "retry/", "again/", "held-back/1/restore/")
        assert {client.post(url + action).status_code for action in actions} == {status}


def test_the_slower_lead_keeps_an_edit_and_a_message_typed_on_one_card(client, three_comments, colead):
    approval = three_comments.approval
    first = ids(approval)[0]
    sign(colead, approval, edit(body="Theirs."), "approve", "approve")
    form = {f"choice-{first}": "send_back", f"body-{first}": "My edit.", f"message-{first}": "My message."}
    response = client.post(approval.get_absolute_url(), form | {"digest": approval.digest})
    assert [each.text for each in response.context["unsent"]] == ["My edit.", "My message."]
    assert response.context["form"].problem == "Already decided by colead."


def test_totals_cover_the_whole_review_and_a_question_is_no_round(client, model, repository, git_repo, lead, colead):
    first = turns(calls(question("Is it bounded?")), calls(*THREE))
    model.script = lambda talk: comment_on_each_file(talk) if talk.sent_back else first(talk)
    review = drafted(repository, git_repo.open_pull({"cart.js": CART}))
    send_back = {"type": "reject", "redraft": True, "message": "Show how."}
    for who, *answers in (
        (lead, {"type": "respond", "message": "No."}),
        (lead, "approve", "approve", send_back),
        (colead,),
    ):
        sign(who, fresh(review).approval, *answers)
        work()
    page = open_page(client, review).text
    assert "lead and colead" in page and "3 approved, 1 sent back" in page and "Round 2" in page


def test_a_held_back_finding_shows_its_code_its_reason_and_a_link(client, draft):
    Repository.objects.update(max_findings=1)
    review = draft({"cart.js": CART}, THREE[0], comment("Round it.", path="cart.js", line=6, why="Cents are lost."))
    response = client.get(f"{review.get_absolute_url()}held-back/")
    assert [row.line.new for row in response.context["held"][0].rows if row.is_commented] == [6]
    assert all(each in response.text for each in ("price6", "Cents are lost.", f'{review.get_absolute_url()}files/0/"'))


def test_an_expired_review_is_explained_in_plain_words(client, three_comments):
    approval = three_comments.approval
    Approval.objects.update(expires_at=approval.created_at)
    assert submit(client, approval, *["approve"] * 3).context["form"].problem == "Time ran out before you submitted."
    work()
    assert fresh(three_comments).note == "Nobody decided in time."
