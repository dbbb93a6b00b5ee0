"""A secret that a review holds only in an issue that it closes, or in code that it quotes."""

from reviews.oversight.erasing import erase, survey
from reviews.oversight.secret import Secret
from tests.support.gates import on_github
from tests.support.hosted import connect_repo, hosted, proxy, repo  # noqa: F401
from tests.support.model_server import calls, comment, finish
from tests.support.pipeline import drafted, fresh, sign, work

IN_ISSUE, IN_QUOTE = "zq7leaked42", "zq7quoted43"


@on_github
def test_the_survey_says_where_it_is_and_the_erasure_takes_it(hosted, repo, model, lead):  # noqa: F811
    quote = {"path": "other.txt", "line": 1, "quote": f"word = {IN_QUOTE}"}
    model.script = lambda talk: calls(comment("It is unused.", path="a.txt", line=1, evidence=[quote]), finish())
    number = repo.open_issue("Totals are wrong", f"Log in with {IN_ISSUE}.")
    review = drafted(hosted, repo.open_pull({"a.txt": "one\n"}, title=f"Fixes #{number}"))
    sign(lead, review.approval)
    work()
    for secret, where in ((IN_ISSUE, f"issue {number}"), (IN_QUOTE, "the code that a draft quotes")):
        assert [(each.where, each.lines) for each in survey(Secret(secret)).matches] == [(where, [1])]
        assert not erase(Secret(secret)).beyond_reach
    assert IN_ISSUE not in str(fresh(review).issues) and review.approval.proposals.get().citations.erased
