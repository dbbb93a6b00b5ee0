"""One more reply, and the pages that show it, cost the same however many findings a pull request has."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from reviews.approvals.models import Approval
from reviews.jobs.kinds import Kind
from reviews.pulls.models import Review
from reviews.reviewing.additions import upload_sarif
from reviews.threads.findings import LONGEST_LOOK_GAP, mark_discussion_due
from reviews.threads.models import Answer, Discussion, PostedFinding
from reviews.threads.transcripts import transcript_of
from tests.support.model_server import Reply, turns
from tests.support.pipeline import drafted, jobs, sign, work, work_later

pytestmark = pytest.mark.slow
PER_REVIEW, FEW_REVIEWS, MANY_REVIEWS = 2, 4, 6


def report_on(lines):
    results = [
        {
            "ruleId": f"R{line}",
            "message": {"text": f"Fault {line} is here."},
            "locations": [{"physicalLocation": {"artifactLocation": {"uri": "a.txt"}, "region": {"startLine": line}}}],
        }
        for line in lines
    ]
    return {"version": "2.1.0", "runs": [{"tool": {"driver": {"name": "lint"}}, "results": results}]}


def test_a_reply_and_the_pages_cost_the_same_at_any_size(repo, hosted, proxy, lead, model, client):
    model.script = turns()
    ref = repo.open_pull({"a.txt": "".join(f"line {number}\n" for number in range(PER_REVIEW * MANY_REVIEWS))})
    first = drafted(hosted, ref)
    model.script = turns(Reply("Because."))
    client.force_login(lead)

    def ask(line):
        repo.reply_as("author", ref, f"Fault {line} is", f"Why {line}?")
        mark_discussion_due(first.pull)
        work()
        return Approval.objects.get(status="pending")

    def answer(approval):
        sign(lead, approval)
        work_later()

    def queries_of(action, *arguments):
        with CaptureQueriesContext(connection) as queries:
            result = action(*arguments)
        assert getattr(result, "status_code", 200) == 200
        return len(queries)

    def costs_with(reviews, line):
        while (count := PostedFinding.objects.count()) < reviews * PER_REVIEW:
            report = report_on(range(count + 1, count + 1 + PER_REVIEW))
            upload_sarif(actor=None, repository=hosted, commit=first.head_sha, document=report)
            work()
            answer(Approval.objects.get(status="pending"))
            answer(ask(count + 1))
        before = len(proxy.requests)
        costs = {"reading": queries_of(ask, line)}
        waiting = Approval.objects.get(status="pending")
        for name, shown in (("pull", first.pull), ("review", Review.objects.latest("created_at")), ("reply", waiting)):
            client.get(shown.get_absolute_url())
            costs[name] = queries_of(client.get, shown.get_absolute_url())
        costs["answering"] = queries_of(answer, waiting)
        assert Answer.objects.get(approval=waiting).status == "posted"
        return costs | {"requests": len(proxy.requests) - before}

    few = costs_with(FEW_REVIEWS, line=2)
    many = costs_with(MANY_REVIEWS, line=PER_REVIEW + 2)
    assert many == few

    # An edit in a thread that has long been quiet is found by the look that follows an hour after the last turn.
    repo.edit_reply(ref, "Why 1?", "How?")
    Discussion.objects.update(read_whole_at=timezone.now() - LONGEST_LOOK_GAP)
    jobs(Kind.LOOK_FOR_EDITS).update(due_at=timezone.now())
    work()
    assert [each.body for each in transcript_of(PostedFinding.objects.get(line=1))] == ["How?", "Because."]
    assert not jobs(Kind.LOOK_FOR_EDITS)
