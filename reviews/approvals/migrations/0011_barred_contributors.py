import unicodedata
from typing import Any

from django.db import migrations


def bar_authors(apps: Any, schema_editor: Any) -> None:
    """Gives each pending approval on a pull request its author as the one known contributor."""
    pending = apps.get_model("approvals", "Approval").objects.filter(status="pending", agent=None, contributors=[])
    reviews = apps.get_model("pulls", "Review").objects.filter(pk__in=list(pending.values_list("thread", flat=True)))
    for review in reviews.select_related("pull__repository").iterator():
        repository = review.pull.repository
        for approval in pending.filter(thread=str(review.pk)):
            authors = {review.pull.author, approval.context.get("author", "")} - {""}
            approval.contributors = sorted(
                {f"login:{unicodedata.normalize('NFKC', each).casefold()}" for each in authors}
            )
            approval.host, approval.bars_contributors = repository.api_url, not repository.authors_may_decide
            approval.needs_login &= approval.bars_contributors
            approval.save(update_fields=["contributors", "host", "bars_contributors", "needs_login"])


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0010_exemptions"),
        ("pulls", "0026_revisions"),
    ]

    operations = [
        migrations.RemoveField(model_name="approval", name="barred_login"),
        migrations.RunPython(bar_authors, migrations.RunPython.noop),
    ]
