"""Where the lines of an unsent comment are after a push."""

import pytest

from agent.diff.model import Anchor
from agent.diff.parse import parse_diff
from reviews.reviewing.comments import moved
from tests.support.pipeline import drafted


def added(lines):
    rows = "".join(f"+{line}\n" for line in lines)
    return parse_diff(f"diff --git a/f b/f\n--- /dev/null\n+++ b/f\n@@ -0,0 +1,{len(lines)} @@\n{rows}")[0]


@pytest.mark.parametrize(
    ("before", "now"),
    [
        pytest.param("a [b c d] e", "a [b c X Y d] e", id="lines inserted inside"),
        pytest.param("a [b c d] e", "X a Y [b c d] Z e", id="lines inserted around"),
        pytest.param("a [b c d] e", "a [b d] e", id="a line removed inside"),
        pytest.param("a [b c d] e", "a [c] e", id="both ends removed"),
        pytest.param("a [b c d] e", "a [B c D] e", id="both ends edited"),
        pytest.param("a [b c] d e f g", "a d e f g [b c]", id="moved"),
        pytest.param("a } [b c }] d }", "a } [b X } c }] d }", id="it ends on a common line"),
        pytest.param("a r b [r] c r", "X Y a r b [r] c r", id="one of equal lines"),
        pytest.param("r r [r r] r r", "r r [r r] r r", id="all lines equal"),
        pytest.param("a [b }] c", "a X } c", id="only a bracket is left"),
    ],
)
def test_a_range_follows_its_code(before, now):
    def anchor(text):
        marked = [number for number, word in enumerate(text.split(), 1) if word != word.strip("[]")]
        return Anchor("f", marked[-1], marked[0] if marked[1:] else None) if marked else None

    files = [added([word.strip("[]") for word in text.split()]) for text in (before, now)]
    assert moved(anchor(before), *files) == anchor(now)


def test_a_place_follows_a_rename_and_is_hidden_from_other_teams(client, repository, git_repo, lead, outsider):
    code = "".join(f"line {number}\n" for number in range(20))
    git_repo.commit("main", {"old.txt": code})
    ref = git_repo.open_pull({"old.txt": f"{code}mine\n"})
    earlier = drafted(repository, ref)
    git_repo.push(ref, {"old.txt": None, "new.txt": f"first\n{code}mine\n"})
    url, query = f"{drafted(repository, ref).get_absolute_url()}place/", {"from": earlier.pk, "place": "old.txt:21"}
    client.force_login(lead)
    assert client.get(url, query).json() == {"place": "new.txt:22"}
    assert client.get(url, query | {"place": "old.t"}).json() == {"place": ""}
    assert client.get(url, query | {"from": "last"}).status_code == 400
    client.force_login(outsider)
    assert client.get(url, query).status_code == 404
