from django.db import migrations, models
from django.utils import timezone

INDEXES = {
    "consultation": ["consultations_due"],
    "delivery": ["deliveries_due"],
    "discussion": ["discussions_due", "discussions_to_look_at"],
    "gate": ["gates_due"],
    "review": ["reviews_due"],
    "revision": ["revisions_due"],
}
COLUMNS = {
    "answer": ["due_at"],
    "connection": ["discovery_due_at"],
    "consultation": ["due_at"],
    "delivery": ["due_at"],
    "discussion": ["changed_at", "delays", "due_at", "look_at"],
    "gate": ["delays", "due_at", "rank"],
    "repository": ["poll_due_at", "poll_leased_until", "poll_queued_at"],
    "review": ["delays", "due_at", "rung_at"],
    "revision": ["delays", "due_at"],
}


class Migration(migrations.Migration):
    dependencies = [("jobs", "0002_work_that_was_due"), ("pulls", "0030_copied_changes")]

    operations = [
        migrations.AddField(
            model_name="review",
            name="is_delayed",
            field=models.BooleanField(db_default=False, default=False, help_text="A host or a model has put it off."),
        ),
        migrations.AddField(
            model_name="revision",
            name="is_given_up",
            field=models.BooleanField(
                db_default=False, default=False, help_text="The host has kept it from being examined for half a minute."
            ),
        ),
        migrations.AlterField(
            model_name="gate",
            name="changed_at",
            field=models.DateTimeField(default=timezone.now, help_text="When its reason last changed."),
        ),
        migrations.RunSQL("UPDATE pulls_review SET is_delayed = true WHERE delays > 0"),
        migrations.RunSQL("UPDATE pulls_revision SET is_given_up = true WHERE delays >= 5"),
        *(migrations.RemoveIndex(model, name) for model, names in INDEXES.items() for name in names),
        *(migrations.RemoveField(model, name) for model, names in COLUMNS.items() for name in names),
    ]
