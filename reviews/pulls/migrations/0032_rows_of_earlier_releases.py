import unicodedata
from collections.abc import Iterator
from typing import Any

from django.db import migrations

NAME_THE_MODEL_AS_READER = """
    UPDATE pulls_difffile file SET checked_by = 'model' FROM pulls_review review
    WHERE review.id = review_id AND checked_by = '' AND reviewed AND review.model <> '' AND NOT review.is_unread
"""


def add_openers(apps: Any, schema_editor: Any) -> None:
    """Version 0.2 stored only the author's login."""
    pulls = apps.get_model("pulls", "PullRequest").objects
    for pull in pulls.exclude(author="").exclude(contributors__contains=[{"how": "opened"}]).iterator():
        mark = f"login:{unicodedata.normalize('NFKC', pull.author).casefold()}"
        opener = {"how": "opened", "name": pull.author, "marks": [mark]}
        pulls.filter(pk=pull.pk).update(contributors=[opener, *pull.contributors])


def track_findings(apps: Any, schema_editor: Any) -> None:
    """Version 0.1 did not follow a posted comment. On a merged pull request there is nothing left to follow."""
    findings = apps.get_model("pulls", "PostedFinding")
    reviews = apps.get_model("pulls", "Review").objects.filter(status="posted", posted_findings=None)
    for review in reviews.exclude(pull__state="merged").order_by("created_at").iterator():
        findings.objects.bulk_create(
            findings(
                pull_id=review.pull_id,
                review=review,
                proposal=proposal,
                text_id=text_id,
                source=proposal.source,
                rule=proposal.details.get("category", ""),
                severity=proposal.details["severity"],
                posted_at=review.ended_at or review.created_at,
                followed_to=review,
                path=proposal.details.get("path") or "",
                line=proposal.details.get("line"),
            )
            for proposal, text_id in _signed_comments(apps, review)
        )
        count = findings.objects.filter(pull=review.pull_id, state__in=("open", "disputed", "looks_fixed")).count()
        apps.get_model("pulls", "PullRequest").objects.filter(pk=review.pull_id).update(open_findings=count)


def _signed_comments(apps: Any, review: Any) -> Iterator[tuple[Any, str]]:
    """Each as it was signed, with its text. A lead's minor remark in the summary is no finding."""
    comments = (
        apps.get_model("approvals", "Proposal")
        .objects.filter(approval__thread=str(review.pk), approval__status="decided", tool="post_review_comment")
        .exclude(text_arg="")
    )
    for proposal in comments.exclude(pk__in=comments.exclude(supersedes=None).values("supersedes")).order_by(
        "position"
    ):
        decisions = list(proposal.decisions.all() or proposal.supersedes.decisions.filter(type="edit"))
        details, edits = proposal.details, [each for each in decisions if each.type == "edit"]
        is_finding = details.get("line") or proposal.source != "lead" or details["severity"] in ("critical", "major")
        if is_finding and all(each.type in ("approve", "edit") for each in decisions):
            yield proposal, (edits or decisions)[0].final_id


class Migration(migrations.Migration):
    dependencies = [("approvals", "0011_barred_contributors"), ("pulls", "0031_no_due_columns")]

    operations = [
        migrations.RunSQL(NAME_THE_MODEL_AS_READER),
        migrations.RunPython(add_openers),
        migrations.RunPython(track_findings),
    ]
