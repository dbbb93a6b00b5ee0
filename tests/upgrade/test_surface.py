"""Today's code offers every route, field, flag and variable that a release did, and demands nothing more."""

import pytest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("kind", ["route", "API", "command", "variable", "app"])
def test_nothing_that_the_release_offered_is_gone(released, today, kind):
    offered = {fact for fact in released.surface["offers"] if fact.startswith(f"{kind} ")}
    assert offered
    if gone := sorted(offered - set(today.surface["offers"])):
        pytest.fail("True of the release, and no longer:\n" + "\n".join(gone), pytrace=False)


def test_no_command_or_request_needs_more_than_it_did(released, today):
    assert any(released.surface["demands"].values())
    new = [
        f"{where}: {name}"
        for where, before in released.surface["demands"].items()
        for name in today.surface["demands"].get(where, ())
        if name not in before
    ]
    assert not new, "Now required:\n" + "\n".join(new)
