from reviews.gate.overrides import override_gate
from reviews.notices import alerts, preferences
from reviews.notices.models import Occasion
from tests.notices.helpers import deliver
from tests.support.factories import TeamFactory, member


def test_the_teams_other_seniors_hear_of_an_override_once(smtp, team, lead, senior, admin, waiting_review):
    told, muted, demoted = (member(team, "senior", name) for name in ("told", "muted", "demoted"))
    member(TeamFactory(name="other"), "senior", "elsewhere")
    preferences.choose(muted, {"email": set(Occasion.values) - {Occasion.OVERRIDDEN}})
    override_gate(actor=senior, review_id=waiting_review.pk, reason="The password hunter2 leaked.")
    alerts._announce_overrides()
    demoted.memberships.update(role="approver")
    for _ in range(2):
        deliver()
        alerts._announce_overrides()

    [message] = [each for each in smtp.messages if each["Subject"] == "Let through: Run commands"]
    text = message.get_content()
    assert message.recipients == [told.email]
    assert "senior opened the gate of app#1" in text and waiting_review.url in text and "hunter2" not in text
