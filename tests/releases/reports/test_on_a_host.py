"""On a code host, the folder also proves a carried approval, an altered merge and whether the gate was enforced."""

import pytest

from tests.audit.helpers import audit
from tests.support.model_server import turns
from tests.support.pipeline import drafted
from tests.support.record import approved
from tests.support.releases import release


@pytest.mark.parametrize(("repo", "mode"), [("github", "sign-off")], indirect=["repo"])
def test_the_folder_verifies(gated, repo, lead, model, settings, tmp_path, client):
    settings.SETTLE_SECONDS, model.script = 0, turns()
    carried = approved(gated, repo, lead, {"a.txt": "one\n"})
    repo.land_altered(approved(gated, repo, lead, {"b.txt": "one\n"}), {"auth.txt": "open\n"})
    repo.update_branch(carried)
    rebased = drafted(gated, carried)
    repo.land(carried, "squash")
    code, said = release(gated.name, "main", "--out", tmp_path / "out")
    assert (code, "Altered: " in said, "Signed: " in said, "the gate's status on main" in said) == (
        1,
        True,
        True,
        True,
    )
    code, said = audit("verify", tmp_path / "out")
    assert (code, "(altered)" in said) == (0, True)

    client.force_login(lead)
    (signed,) = client.get(f"/audit/timeline/{rebased.pk}/").context["signed_elsewhere"]
    assert (signed.entry.actor, signed.entry.pull, signed.summary) == ("lead", carried.number, "verdict: approve")
    assert f"lead on {signed.entry.time:%Y-%m-%d %H:%M} UTC" in (tmp_path / "out" / "report.html").read_text()
