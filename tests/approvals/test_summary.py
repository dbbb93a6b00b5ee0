import pytest

from agent.contract import Finding
from reviews.approvals.models import Decision
from reviews.errors import Invalid
from reviews.hosts.github.posting import MAX_BODY_CHARS
from reviews.hosts.remote.markers import hide
from reviews.pulls.drafts import SUMMARY_SEPARATOR, comment_draft
from reviews.pulls.models import PullRequest, Review
from reviews.repositories.models import Repository
from tests.support.factories import RuleFactory, approval_of
from tests.support.pipeline import edit, sign

LONGEST = edit(body="x" * 16_000)


def comments(count, kind="github", **anchor):
    review = Review(pull=PullRequest(repository=Repository(kind=kind)))
    return [comment_draft(review, Finding("y" * 2000, "model", **anchor))] * count


def test_a_summary_that_github_would_refuse_is_refused_when_deciding(team, lead):
    approval = approval_of(team, *comments(5))
    with pytest.raises(Invalid, match=r"summary.* 1,008 too many"):
        sign(lead, approval, *[LONGEST] * 4, "approve")
    assert not Decision.objects.exists()

    assert sign(lead, approval, *[LONGEST] * 4, edit(body="y" * 992)).status == "decided"
    summary = SUMMARY_SEPARATOR.join(["x" * 16_000] * 4 + ["y" * 992])
    assert len(hide(summary, Review().marker, 0, 999_999)) <= MAX_BODY_CHARS


def test_what_earlier_rounds_carry_forward_counts(team, lead):
    first = sign(lead, approval_of(team, *comments(4)), *[LONGEST] * 4)
    second = approval_of(team, *comments(1), thread=first.thread, key="2")
    with pytest.raises(Invalid, match="summary"):
        sign(lead, second)
    assert sign(lead, second, "reject").status == "decided"


def test_the_first_of_two_signers_is_the_one_refused(team, lead):
    RuleFactory(team=team, action="two_people")
    with pytest.raises(Invalid, match="summary"):
        sign(lead, approval_of(team, *comments(5)), *[LONGEST] * 5)


@pytest.mark.parametrize("fields", [{"kind": "gitlab"}, {"path": "a.py", "line": 1}])
def test_inline_comments_and_other_hosts_have_no_such_limit(team, lead, fields):
    assert sign(lead, approval_of(team, *comments(5, **fields)), *[LONGEST] * 5).status == "decided"
