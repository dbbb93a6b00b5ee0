"""A pull request on GitHub with three posted findings, and what its author does next."""

from types import SimpleNamespace

import pytest

from reviews.approvals.models import Approval
from reviews.pulls.models import PullRequest
from reviews.threads.models import PostedFinding
from tests.support.fake_github import FakeGitHub
from tests.support.model_server import Call, Reply, calls, turns
from tests.support.pipeline import connect, drafted, poll, sign, work, work_later
from tests.web.scenes import CART, THREE

DRAFTED = "A rate of `1e308` overflows it."


@pytest.fixture
def posted(transactional_db, team, model, lead):
    with FakeGitHub() as forge:
        repo = forge.create_repo()
        repository, ref = connect(team, repo), repo.open_pull({"cart.js": CART}, title="Price the cart")
        model.script = turns(calls(*THREE))
        review = drafted(repository, ref)
        sign(lead, review.approval)
        work()

        def reply(body, to="This can overflow.", draft=DRAFTED):
            """Returns the approval that waits for an answer."""
            model.script = turns(Reply(draft) if draft else Reply(fault=401))
            repo.reply_as("author", ref, to, body)
            PullRequest.objects.update(host_updated_at=None)
            poll(repository)
            work_later()
            return Approval.objects.get(status="pending")

        def fix_two(*drafts):
            """Returns the review of a push after which the first two findings look fixed."""
            first_two = PostedFinding.objects.all()[:2]
            marks = [Call("mark_fixed", {"finding": each.pk, "reason": "It is rounded now."}) for each in first_two]
            model.script = turns(calls(*marks, *drafts))
            repo.push(ref, {"cart.js": CART.replace("1 * rate", "round(rate)").replace("3 * rate", "round(3 * rate)")})
            return drafted(repository, ref)

        def answers():
            work_later()
            threads = repo.host().threads(repo.host().fetch_pull(ref))
            return [each.body for thread in threads for each in thread.replies if each.is_ours]

        yield SimpleNamespace(review=review, repository=repository, reply=reply, fix_two=fix_two, answers=answers)


def states():
    return list(PostedFinding.objects.values_list("state", flat=True))
