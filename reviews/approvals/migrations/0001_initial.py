import uuid

import django.contrib.postgres.fields
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("audit", "0002_protection"),
        ("teams", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Approval",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                (
                    "thread",
                    models.CharField(help_text="Shared by the pauses of one run: a review's id.", max_length=64),
                ),
                ("key", models.CharField(help_text="Which pause of the thread this is.", max_length=300)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("decided", "Decided"),
                            ("expired", "Expired"),
                            ("stale", "Stale"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="pending",
                        max_length=10,
                    ),
                ),
                ("title", models.CharField(max_length=300)),
                (
                    "subject",
                    models.CharField(
                        blank=True, help_text="What the proposals apply to: the head commit.", max_length=64
                    ),
                ),
                ("context", models.JSONField(default=dict, help_text="Facts for rules, pages and the log.")),
                ("digest", models.CharField(max_length=64)),
                (
                    "severities",
                    models.JSONField(default=dict, help_text="How many proposals there are of each severity."),
                ),
                (
                    "barred_login",
                    models.CharField(blank=True, help_text="The host login that may not decide.", max_length=300),
                ),
                (
                    "on_settled",
                    models.CharField(blank=True, help_text="The task to queue, with the thread.", max_length=100),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("expires_at", models.DateTimeField()),
                ("escalated_at", models.DateTimeField(blank=True, null=True)),
                (
                    "is_stuck",
                    models.BooleanField(default=False, help_text="Escalated because this assignee cannot finish it."),
                ),
                ("settled_at", models.DateTimeField(blank=True, null=True)),
                (
                    "agent",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="approvals",
                        to="teams.agent",
                    ),
                ),
                (
                    "assignee",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="assigned_approvals",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "team",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="approvals",
                        to="teams.team",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Proposal",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                (
                    "position",
                    models.PositiveIntegerField(help_text="An edit takes the position of what it supersedes."),
                ),
                ("tool", models.CharField(max_length=200)),
                ("source", models.CharField(max_length=100)),
                (
                    "text_arg",
                    models.CharField(
                        blank=True,
                        help_text="The one argument that `draft` holds. Empty: it holds them all, as JSON.",
                        max_length=30,
                    ),
                ),
                ("details", models.JSONField(default=dict, help_text="Arguments that no edit can change.")),
                ("fingerprint", models.TextField(blank=True, help_text="The proposer's own way to know it again.")),
                ("schema", models.JSONField(help_text="A JSON Schema for edited arguments.", null=True)),
                (
                    "allowed_decisions",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(
                            choices=[
                                ("approve", "Approve"),
                                ("edit", "Edit"),
                                ("reject", "Reject"),
                                ("respond", "Respond"),
                            ],
                            max_length=10,
                        ),
                        size=None,
                    ),
                ),
                ("can_redraft", models.BooleanField(default=False)),
                ("signers_needed", models.PositiveSmallIntegerField(default=1)),
                ("needs_senior", models.BooleanField(default=False)),
                (
                    "policy",
                    models.JSONField(
                        default=dict, help_text="The rule that matched when this was proposed, and any errors."
                    ),
                ),
                (
                    "approval",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="proposals",
                        to="approvals.approval",
                    ),
                ),
                (
                    "draft",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="audit.text"
                    ),
                ),
                (
                    "note",
                    models.ForeignKey(
                        db_index=False,
                        help_text="Why it is proposed. Shown to the approver and never sent.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="audit.text",
                    ),
                ),
                (
                    "supersedes",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="approvals.proposal",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Decision",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                (
                    "type",
                    models.CharField(
                        choices=[
                            ("approve", "Approve"),
                            ("edit", "Edit"),
                            ("reject", "Reject"),
                            ("respond", "Respond"),
                        ],
                        max_length=10,
                    ),
                ),
                ("decided_by", models.CharField(help_text="Their name at the time.", max_length=200)),
                ("role", models.CharField(help_text="Their role at the time.", max_length=10)),
                ("digest", models.CharField(help_text="The approval as they saw it.", max_length=64)),
                (
                    "reason",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("wrong", "Wrong"),
                            ("nit", "Nit"),
                            ("duplicate", "Duplicate"),
                            ("out_of_scope", "Out of scope"),
                            ("other", "Other"),
                        ],
                        max_length=20,
                    ),
                ),
                ("redraft", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                (
                    "final",
                    models.ForeignKey(
                        db_index=False,
                        help_text="The text that they signed, when they approved or edited.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="audit.text",
                    ),
                ),
                (
                    "message",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="audit.text",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        help_text="Empty for a rule.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="decisions",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "proposal",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="decisions",
                        to="approvals.proposal",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Rule",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "position",
                    models.PositiveSmallIntegerField(
                        default=10, help_text="Lowest first. The first rule to match applies."
                    ),
                ),
                ("name", models.CharField(max_length=100)),
                (
                    "condition",
                    models.TextField(
                        help_text="CEL, over tool, args, source, severity, path, paths, author, ci, repository, agent. For example: args.amount < 50",
                        max_length=2000,
                    ),
                ),
                (
                    "action",
                    models.CharField(
                        choices=[
                            ("approve", "Approve"),
                            ("reject", "Reject"),
                            ("ask", "Ask an approver"),
                            ("senior", "Escalate to a senior"),
                            ("two_people", "Require two different people"),
                        ],
                        default="ask",
                        max_length=12,
                    ),
                ),
                (
                    "allowed_decisions",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(
                            choices=[
                                ("approve", "Approve"),
                                ("edit", "Edit"),
                                ("reject", "Reject"),
                                ("respond", "Respond"),
                            ],
                            max_length=10,
                        ),
                        blank=True,
                        default=list,
                        help_text="Limits what a person may decide. Empty: no limit.",
                        size=None,
                    ),
                ),
                ("enabled", models.BooleanField(default=True)),
                ("version", models.PositiveIntegerField(default=1, editable=False)),
                (
                    "switched_on_by",
                    models.ForeignKey(
                        editable=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "team",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="rules", to="teams.team"
                    ),
                ),
            ],
            options={
                "ordering": ["team_id", "position", "id"],
            },
        ),
        migrations.AddIndex(
            model_name="approval",
            index=models.Index(
                condition=models.Q(("status", "pending")), fields=["expires_at"], name="approvals_pending"
            ),
        ),
        migrations.AddIndex(
            model_name="approval",
            index=models.Index(fields=["team", "created_at"], name="approvals_by_team"),
        ),
        migrations.AddIndex(
            model_name="approval",
            index=models.Index(fields=["created_at"], name="approvals_by_age"),
        ),
        migrations.AddIndex(
            model_name="approval",
            index=models.Index(
                fields=["escalated_at", "expires_at"], condition=models.Q(status="pending"), name="approvals_urgent"
            ),
        ),
        migrations.AddIndex(
            model_name="approval",
            index=models.Index(
                fields=["settled_at"], condition=models.Q(agent__isnull=False), name="approvals_outside_settled"
            ),
        ),
        migrations.AddIndex(
            model_name="proposal",
            index=models.Index(fields=["approval"], include=("id", "source"), name="proposals_by_approval"),
        ),
        migrations.AddConstraint(
            model_name="approval",
            constraint=models.UniqueConstraint(fields=("thread", "key"), name="one_approval_per_pause"),
        ),
        migrations.AddConstraint(
            model_name="decision",
            constraint=models.UniqueConstraint(fields=("proposal", "user"), name="one_signature_per_person"),
        ),
    ]
