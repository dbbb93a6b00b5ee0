"""The bar offers only verdicts that would be posted, and starts on the one that stands."""

import pytest

from reviews.approvals.models import Decision
from reviews.hosts.protocol import Verdict
from reviews.pulls.outgoing import signed_review
from reviews.pulls.rounds import VERDICT_LABELS
from reviews.reviewing.signing import decide_review
from tests.support.factories import RuleFactory
from tests.support.pipeline import fresh, sign, work
from tests.web.scenes import CART, THREE, submit

SEND_BACK = {"type": "reject", "message": "Say how.", "redraft": True}


@pytest.mark.parametrize(
    ("signed", "in_round_before", "offered", "chosen", "note"),
    [
        ("request_changes", True, ["approve", "request_changes"], "request_changes", "unless you choose Approve"),
        ("approve", True, ["comment", "approve", "request_changes"], "comment", "only if it is chosen again"),
        ("request_changes", False, ["request_changes"], "request_changes", "and that is posted."),
        ("approve", False, ["approve", "request_changes"], "approve", "unless you choose Request changes"),
    ],
)
def test_the_bar_shows_what_is_posted(
    client, draft, team, lead, senior, signed, in_round_before, offered, chosen, note
):
    if not in_round_before:
        RuleFactory(team=team, action="senior", condition='severity == "critical"')
    review = draft({"cart.js": CART}, THREE[0])
    if in_round_before:
        sign(lead, review.approval, SEND_BACK, verdict=Verdict(signed))
    else:
        decide_review(
            actor=lead,
            approval_id=review.approval_id,
            digest=review.approval.digest,
            choices=[],
            verdict=Verdict(signed),
        )
    work()
    client.force_login(senior)
    form, approval = client.get(review.get_absolute_url()).context["form"], fresh(review).approval
    assert (form.offered_verdicts, form.chosen_verdict) == (offered, chosen)
    assert note in form.verdict_note
    for each in Verdict:
        if each in offered:
            assert (
                submit(client, approval, "approve", verdict=each, then="preview").context["post"].verdict
                == VERDICT_LABELS[each]
            )
        else:
            assert "would not be posted" in submit(client, approval, "approve", verdict=each).context["form"].problem

    assert submit(client, approval, "approve", verdict=chosen).status_code == 302
    assert signed_review(fresh(review)).verdict == chosen
    assert Decision.objects.filter(user=senior).count() == 1
