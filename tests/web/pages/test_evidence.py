"""What a card shows of the lines that its finding quotes."""

import re

from reviews.audit.models import Text
from reviews.oversight.erasing import erase
from reviews.oversight.secret import Secret
from reviews.oversight.verifying import verify_live
from reviews.repositories.models import Repository
from reviews.reviewing.retention import apply_retention
from reviews.teams.models import SiteSettings
from tests.support.model_server import comment
from tests.support.pipeline import sign, work

TAX = "// Rates.\nexport const rate = fetchRate() ?? '<b>none</b>';\nexport const cap = 10;\n"
RATE = {"path": "lib/tax.js", "line": 2, "quote": "export const rate = fetchRate() ?? '<b>none</b>';\nexport const cap"}
CLAIMED = {"path": "lib/tax.js", "line": 3, "quote": "throw new Error('<i>invented</i>');"}
GONE = {"path": "cart.js", "line": 1, "quote": "assertPositive(rate, 'the rate');"}
PLACES = [{"path": "lib/tax.js", "line": 3}, {"path": "lib/none.js", "line": 1}]


def cards_in(page):
    """Each card's HTML, by the first word of its comment."""
    cards = re.findall(r"(?s)<article .*?</article>", page)
    return {found[1]: card for card in cards if (found := re.search(r'class="markdown[^>]*><p>(\w+)', card))}


def test_quotes_are_shown_marked_and_erased(client, api, draft, git_repo, repository, lead, viewer):
    git_repo.commit("main", {"lib/tax.js": TAX, "cart.js": f"{GONE['quote']}\n"})
    Repository.objects.update(max_findings=3)
    at = {"path": "cart.js", "severity": "major"}
    review = draft(
        {"cart.js": "const a = rate;\nconst b = 2;\nconst c = 3;\nconst d = 4;\n"},
        comment("Checked: the rate can be text.", **at, line=1, evidence=[RATE, GONE], also=PLACES),
        comment("Wrong about what it throws.", **at, line=2, evidence=[CLAIMED]),
        comment("Missing any grounds at all.", **at, line=3),
        comment("Held for want of room.", path="cart.js", line=4, severity="nit", evidence=[RATE, CLAIMED]),
    )
    address, approval = review.get_absolute_url(), f"/api/v1/approvals/{review.approval_id}/"
    client.force_login(lead)
    cards = cards_in(client.get(address).text + client.get(f"{address}held-back/").text)
    marks = {name: re.findall(r'support">(.*?)<', card) for name, card in cards.items()}
    assert marks == {"Checked": [], "Wrong": ["Quote not found"], "Missing": ["No quote"], "Held": ["Quote not found"]}
    for name in ("Checked", "Held"):
        assert "&lt;b&gt;none&lt;/b&gt;&#x27;;</code><b>3</b><code>export const cap = 10;</code>" in cards[name]
        assert "source/?path=lib%2Ftax.js&amp;lines=2-3" in cards[name]
    assert "Removed by this change" in cards["Checked"] and "path=cart.js" not in cards["Checked"]
    assert re.search(r"lib/none.js:1</a>\s*<strong>Not found", cards["Checked"])
    assert (
        "only what the model claimed" in cards["Wrong"] and "<b></b><code>throw new Error(&#x27;&lt;i" in cards["Wrong"]
    )

    proposals = api(lead).get(approval).json()["proposals"]
    assert (proposals[0]["support"], {each["support"] for each in proposals[1:]}) == ("checked", {"wrong", "missing"})
    assert proposals[0]["evidence"][1] == {
        **{"path": "cart.js", "line": 1, "text": GONE["quote"]},
        **{"side": "old", "is_found": True, "is_unchecked": False},
    }
    assert [each["is_found"] for each in proposals[0]["also"]] == [True, False]
    assert "fetchRate" in api(lead).get(f"/api/v1{address}").json()["held_back"][0]["evidence"][0]["text"]

    client.force_login(viewer)  # Who may read the diff, and no other code.
    seen = [client.get(address), client.get(f"{address}held-back/")]
    seen += [api(viewer).get(approval), api(viewer).get(f"/api/v1{address}")]
    assert all("lib/tax.js" in each.text and "fetchRate" not in each.text for each in seen)

    sign(lead, review.approval)
    client.force_login(lead)
    folded = cards_in(client.get(address).text)["Wrong"]
    assert '<details class="evidence">' in folded and "Quote not found" in folded
    erase(Secret("fetchRate()"))
    cards = cards_in(client.get(address).text)
    assert "quoted is no longer stored" in cards["Checked"] and "No quote" not in cards["Checked"]
    assert "quoted is no longer stored" in cards["Wrong"]  # Retention would not come back for it.
    assert api(lead).get(approval).json()["proposals"][0]["support"] == ""


def test_quotes_go_with_the_diff_while_reasons_stay_and_the_log_still_verifies(client, draft, git_repo, lead):
    git_repo.commit("main", {"lib/tax.js": TAX})
    Repository.objects.update(max_findings=1)
    cited = {"path": "cart.js", "evidence": [RATE], "why": "It is fetched."}
    review = draft(
        {"cart.js": "const a = rate;\nconst b = 2;\n"},
        comment("Checked: the rate can be text.", line=1, severity="major", **cited),
        comment("Held for want of room.", line=2, severity="nit", **cited),
    )
    SiteSettings.objects.create(keep_diffs_days=0)
    apply_retention()
    assert Text.objects.filter(content__contains="fetchRate").count() == 2

    sign(lead, review.approval)
    work()
    apply_retention()
    assert not Text.objects.filter(content__contains="fetchRate")
    client.force_login(lead)
    address = review.get_absolute_url()
    cards = cards_in(client.get(address).text + client.get(f"{address}held-back/").text)
    assert cards["Checked"].count("is no longer stored") == 1 and "lib/tax.js:2" in cards["Held"]
    assert all("It is fetched." in card for card in cards.values())
    assert not any("No quote" in card or "erased" in card for card in cards.values())
    assert verify_live().entries
