from typing import Any

from django.db import migrations

IN_ORDER = (
    *("mode", "label", "skip_drafts", "skip_bots"),
    *("expires_after", "thorough", "deep", "max_findings", "budget_chars"),
)


def follow_the_team(apps: Any, schema_editor: Any) -> None:
    """No value changes, since every team's default is off too."""
    repositories = apps.get_model("pulls", "Repository").objects
    for names in list(repositories.order_by().values_list("inherited", flat=True).distinct()):
        inherited = [name for name in IN_ORDER if name == "deep" or name in names]
        repositories.filter(inherited=names).update(inherited=inherited)


class Migration(migrations.Migration):
    dependencies = [
        ("pulls", "0038_evaluation_judges"),
    ]

    operations = [
        migrations.RunPython(follow_the_team, migrations.RunPython.noop),
    ]
