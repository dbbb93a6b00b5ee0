"""The lead's own comments, moved drafts, verdicts, the gate and lapsed findings, through the pages' forms."""

import pytest
from django.utils import timezone

from agent.diff.model import Anchor
from reviews.approvals.models import Approval, Decision
from reviews.approvals.settling import settle_overdue
from reviews.errors import Invalid
from reviews.gate.models import Gate
from reviews.gate.state import gate_of
from reviews.pulls.models import PullRequest, Review
from reviews.pulls.outgoing import signed_review
from reviews.repositories.models import Repository
from reviews.reviewing.comments import Place
from reviews.web.deciding.places import place_text, read_place
from reviews.web.markdown import render_markdown
from tests.support.factories import RuleFactory
from tests.support.pipeline import drafted, fresh, give_login, sign, work
from tests.web.scenes import CART, THREE, ids, submit

pytestmark = pytest.mark.slow


@pytest.fixture
def client(client, repository, lead):
    client.force_login(lead)
    return client


def own(body, place="", severity="minor"):
    return {"own": "own1", "body-own1": body, "place-own1": place, "severity-own1": severity}


def rows(client, tab):
    return client.get("/", {"tab": tab}).context["page"].rows


@pytest.mark.parametrize(
    ("typed", "place"),
    [
        (" Summary ", Place()),
        ("a b/c:d.py : 12", Place("a b/c:d.py", 12)),
        ("a.py:5 to 3", Place("a.py", 5, 3)),
        ("a.py:OLD 7-7", Place("a.py", 7, None, "old")),
    ],
)
def test_a_place_is_read_as_people_type_it(typed, place):
    assert read_place(typed) == place == read_place(place_text(Anchor.read(vars(place))))


def test_a_place_without_a_line_is_refused():
    with pytest.raises(Invalid, match="such as"):
        read_place("a.py")


def test_the_preview_is_what_is_then_posted(client, three_comments):
    Repository.objects.update(frame="named")
    review, url = fresh(three_comments), three_comments.get_absolute_url()
    moved = {"choice": "edit", "body": "Round this to cents.", "place": "cart.js:4-6", "severity": "minor"}
    form = (client, review.approval, "approve", moved, "reject")
    additions = own("Mine.", severity="major") | {"verdict": "request_changes"}
    preview = submit(*form, **additions, then="preview").context["post"]
    assert not Decision.objects.exists()

    assert submit(*form, **additions).url == url
    work()
    post = signed_review(fresh(review))
    assert "changes requested" in post.summary and "Mine." in post.summary
    assert preview.summary == render_markdown(post.summary)
    assert [each.html for each in preview.comments] == [render_markdown(each.body) for each in post.comments]
    assert [each.anchor for each in preview.comments] == [Anchor("cart.js", 1), Anchor("cart.js", 6, 4)]
    page = client.get(url).text
    for words in ("Moved from cart.js:3. Its severity was major.", "1 added", "<strong>Request changes</strong>"):
        assert words in page


def test_a_bad_place_is_named_on_its_card_and_nothing_is_lost(client, three_comments, colead):
    approval, url = three_comments.approval, three_comments.get_absolute_url()
    response = submit(client, approval, {"choice": "edit", "body": "Moved.", "place": "cart.js:99"}, "reject", "reject")
    assert "does not show line 99" in response.context["form"].mine[0].error and 'value="cart.js:99"' in response.text
    response = submit(client, approval, *["approve"] * 3, **own("Mine.", "other.js:1"))
    assert "no file" in response.context["form"].own[0].error and "\nMine.</textarea>" in response.text
    assert "no file" in client.post(f"{url}preview/comment/", own("Mine.", "other.js:1")).text
    assert not Decision.objects.exists()

    late = {"digest": approval.digest, **own("Too late.")} | {f"choice-{each}": "approve" for each in ids(approval)}
    sign(colead, approval)
    assert [each.text for each in client.post(approval.get_absolute_url(), late).context["unsent"]] == ["Too late."]


def test_a_suggestion_starts_as_the_lines_in_the_hosts_own_form(client, three_comments):
    url, line = f"{three_comments.get_absolute_url()}suggestion/", CART.split("\n")[1]
    for kind, block in (
        ("git", f"diff\n-{line}\n+{line}"),
        ("github", f"suggestion\n{line}"),
        ("gitlab", f"suggestion:-0+0\n{line}"),
    ):
        Repository.objects.update(kind=kind)
        assert client.get(url, {"place": "cart.js:2"}).text == f"```{block}\n```"
    assert client.get(url).status_code == 400


def test_a_review_with_no_findings_is_signed_once_and_only_with_a_verdict(client, draft):
    review = draft({"cart.js": CART})
    url = f"{review.get_absolute_url()}sign/"
    assert "Choose a verdict" in client.post(url).text
    assert client.post(url, {"verdict": "approve"}).url == review.get_absolute_url()
    assert "You have signed this already." in client.post(url, {"verdict": "approve"}).text
    work()
    assert signed_review(fresh(review)).verdict == "approve"


def test_a_verdict_that_needs_two_people_waits_for_the_second(client, draft, team, colead):
    review = draft({"cart.js": CART})
    RuleFactory(team=team, action="two_people")
    client.post(f"{review.get_absolute_url()}sign/", {"verdict": "approve"})
    client.force_login(colead)
    page = client.get(review.get_absolute_url())
    assert "needs another signature" in page.text and page.context["form"].chosen_verdict == ""
    approval = fresh(review).approval
    assert submit(client, approval).status_code == 400
    submit(client, approval, verdict="approve")
    assert gate_of(review.pull).reason.code == "posting"


def test_my_comment_that_a_push_overtook_is_offered_in_the_next_review(client, three_comments, git_repo):
    submit(client, three_comments.approval, *["reject"] * 3, **own("Mine.", "cart.js:2"), verdict="approve")
    git_repo.push(three_comments.pull.ref, {"other.txt": "x\n"})
    review = drafted(three_comments.repository, three_comments.pull.ref)
    [unsent] = client.get(review.get_absolute_url()).context["unsent"]
    assert (unsent.text, unsent.where, unsent.review) == ("Mine.", "cart.js:2", str(three_comments.pk))


def test_the_gate_is_shown_and_only_a_senior_is_offered_the_override(client, draft, senior):
    Repository.objects.update(gate="findings")
    review = draft({"cart.js": CART}, *THREE)
    url = review.get_absolute_url()
    page = client.get(url).text
    assert "The review waits for a lead." in page and "/override/" not in page
    assert "Gate shut" in client.get("/").text
    client.force_login(senior)
    assert "Give a reason" in client.post(f"{url}override/", {"message-override": " "}).text
    page = client.post(f"{url}override/", {"message-override": "The <outage>."}, follow=True).text
    assert "senior wrote: “The &lt;outage&gt;.”" in page and "/override/" not in page


def test_a_pull_request_that_needs_a_sign_off_is_in_the_inbox_until_it_has_one(client, draft, repository, lead, viewer):
    Repository.objects.update(gate="sign-off")
    give_login(lead)
    review = draft({"cart.js": CART})
    assert [row.is_sign_off for row in rows(client, "waiting")] == [True]
    submit(client, review.approval, verdict="comment")
    work()
    assert [(row.url, row.gate.code) for row in rows(client, "waiting")] == [
        (review.get_absolute_url(), "needs_sign_off")
    ]
    client.post(f"{review.get_absolute_url()}sign/", {"verdict": "approve"})
    work()
    assert rows(client, "waiting") == []

    skipped = PullRequest.objects.create(repository=repository, number=9, state="open", seen_at=timezone.now())
    Gate.objects.create(pull=skipped, reason="not_reviewed")
    assert [row.action[0] for row in rows(client, "waiting")] == ["Review it"]
    client.force_login(viewer)
    assert [(row.number, row.action) for row in rows(client, "under-way")] == [(9, None)]


@pytest.mark.parametrize("act", ["post", "dismiss"])
def test_a_serious_finding_that_expired_needs_attention_until_someone_acts(client, three_comments, git_repo, act):
    Approval.objects.update(expires_at=timezone.now())
    settle_overdue()
    work()
    [row] = rows(client, "attention")
    if act == "post":
        assert row.action[0] == "Sign and post now"
        client.post(row.action[1])
        submit(client, Review.objects.get(is_follow_up=True).approval, "approve", "reject", "reject")
        work()
        assert "This can overflow." in git_repo.public(three_comments.pull.ref)[0].body
    else:
        client.post(f"{row.url}dismiss/", {"message-dismiss": "Mended elsewhere."})
    assert rows(client, "attention") == []
