import django.contrib.postgres.indexes
import django.contrib.postgres.search
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Checkpoint",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("size", models.BigIntegerField(db_index=True)),
                ("signed_at", models.DateTimeField(auto_now_add=True)),
                ("note", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Node",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "level", "index", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("index", models.BigIntegerField()),
                ("level", models.SmallIntegerField()),
                ("hash", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="Entry",
            fields=[
                ("seq", models.BigIntegerField(primary_key=True, serialize=False)),
                ("time", models.DateTimeField(db_index=True)),
                ("team_id", models.BigIntegerField(null=True)),
                ("repository_id", models.BigIntegerField(null=True)),
                ("pull", models.BigIntegerField(null=True)),
                (
                    "type",
                    models.TextField(
                        choices=[
                            ("approval.opened", "Approval requested"),
                            ("approval.changed", "Proposals changed"),
                            ("approval.decided", "Decision signed"),
                            ("approval.decision_refused", "Decision refused"),
                            ("approval.expired", "Approval expired"),
                            ("approval.stale", "Approval overtaken by a new commit"),
                            ("approval.cancelled", "Approval cancelled"),
                            ("approval.escalated", "Approval escalated"),
                            ("approval.reassigned", "Approval reassigned"),
                            ("approval.action_reported", "Agent reported its action"),
                            ("review.requested", "Review requested"),
                            ("review.retried", "Review retried"),
                            ("review.posted", "Review posted"),
                            ("review.post_delayed", "Post delayed"),
                            ("review.head_moved", "New commit arrived during the post"),
                            ("review.failed", "Review failed"),
                            ("review.ended", "Review ended with nothing posted"),
                            ("review.findings_uploaded", "Findings uploaded"),
                            ("account.signed_in", "Signed in"),
                            ("account.sign_in_failed", "Sign-in failed"),
                            ("account.signed_out", "Signed out"),
                            ("account.secured", "Password or second factor changed"),
                            ("account.chat_connected", "Chat webhook connected"),
                            ("account.chat_removed", "Chat webhook removed"),
                            ("log.exported", "Log exported"),
                            ("log.erased", "Text erased"),
                            ("log.verified", "Verification run"),
                            ("log.reconciled", "Posts compared with the code host"),
                            ("log.restored", "Restored from a backup"),
                            ("log.new_origin", "Log continued under a new origin"),
                            ("user.added", "User added"),
                            ("user.changed", "User changed"),
                            ("user.removed", "User removed"),
                            ("team.added", "Team added"),
                            ("team.changed", "Team changed"),
                            ("team.removed", "Team removed"),
                            ("member.added", "Member added"),
                            ("member.changed", "Member changed"),
                            ("member.removed", "Member removed"),
                            ("token.added", "Token added"),
                            ("token.changed", "Token changed"),
                            ("token.removed", "Token removed"),
                            ("agent.added", "Agent added"),
                            ("agent.changed", "Agent changed"),
                            ("agent.removed", "Agent removed"),
                            ("repository.added", "Repository added"),
                            ("repository.changed", "Repository changed"),
                            ("repository.removed", "Repository removed"),
                            ("rule.added", "Rule added"),
                            ("rule.changed", "Rule changed"),
                            ("rule.removed", "Rule removed"),
                            ("lesson.added", "Lesson added"),
                            ("lesson.changed", "Lesson changed"),
                            ("lesson.removed", "Lesson removed"),
                            ("settings.added", "Settings added"),
                            ("settings.changed", "Settings changed"),
                            ("settings.removed", "Settings removed"),
                            ("invitation.added", "Invitation added"),
                            ("invitation.changed", "Invitation changed"),
                            ("invitation.removed", "Invitation removed"),
                        ]
                    ),
                ),
                ("outcome", models.TextField(choices=[("ok", "Done"), ("refused", "Refused"), ("failed", "Failed")])),
                ("actor", models.TextField(null=True)),
                ("review", models.TextField(null=True)),
                ("approval", models.TextField(null=True)),
                ("leaf", models.BinaryField()),
                ("words", django.contrib.postgres.search.SearchVectorField()),
                ("line", models.TextField()),
            ],
            options={
                "verbose_name_plural": "entries",
                "indexes": [
                    models.Index(fields=["type", "seq"], name="audit_by_type"),
                    models.Index(
                        condition=models.Q(("outcome", "ok"), _negated=True),
                        fields=["outcome", "seq"],
                        name="audit_by_outcome",
                    ),
                    models.Index(
                        condition=models.Q(("actor__isnull", False)), fields=["actor", "seq"], name="audit_by_actor"
                    ),
                    models.Index(
                        condition=models.Q(("team_id__isnull", False)),
                        fields=["team_id", "seq"],
                        name="audit_by_team_id",
                    ),
                    models.Index(
                        condition=models.Q(("repository_id__isnull", False)),
                        fields=["repository_id", "seq"],
                        name="audit_by_repository_id",
                    ),
                    models.Index(
                        condition=models.Q(("pull__isnull", False)), fields=["pull", "seq"], name="audit_by_pull"
                    ),
                    models.Index(
                        condition=models.Q(("review__isnull", False)), fields=["review"], name="audit_by_review"
                    ),
                    models.Index(
                        condition=models.Q(("approval__isnull", False)), fields=["approval"], name="audit_by_approval"
                    ),
                    django.contrib.postgres.indexes.GinIndex(
                        fields=["words"], gin_pending_list_limit=256, name="audit_entry_words"
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Text",
            fields=[
                (
                    "id",
                    models.CharField(
                        db_collation="C", editable=False, max_length=64, primary_key=True, serialize=False
                    ),
                ),
                ("salt", models.BinaryField(null=True)),
                ("content", models.TextField(null=True)),
                ("words", django.contrib.postgres.search.SearchVectorField(null=True)),
            ],
            options={
                "indexes": [
                    django.contrib.postgres.indexes.GinIndex(
                        fields=["words"], gin_pending_list_limit=256, name="audit_text_words"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Mention",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "text_id", "seq", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("seq", models.BigIntegerField(db_index=True)),
                (
                    "text",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="mentions",
                        to="audit.text",
                    ),
                ),
            ],
        ),
    ]
