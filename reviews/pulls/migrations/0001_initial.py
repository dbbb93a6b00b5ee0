import datetime
import uuid

import django.core.validators
import django.db.models.deletion
import django.db.models.functions.text
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("approvals", "0001_initial"),
        ("audit", "0002_protection"),
        ("teams", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Repository",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=200)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("github", "GitHub"),
                            ("gitlab", "GitLab"),
                            ("gitea", "Gitea or Forgejo"),
                            ("git", "Local git"),
                        ],
                        max_length=10,
                        verbose_name="host",
                    ),
                ),
                ("url", models.CharField(max_length=1000, unique=True, verbose_name="URL or path")),
                ("path", models.CharField(editable=False, help_text="Its name on the host.", max_length=500)),
                ("api_url", models.CharField(blank=True, max_length=1000, verbose_name="API URL")),
                ("app_id", models.CharField(blank=True, max_length=50, verbose_name="GitHub App id")),
                ("sealed_token", models.TextField(blank=True, editable=False)),
                ("sealed_webhook_secret", models.TextField(blank=True, editable=False)),
                (
                    "account",
                    models.CharField(blank=True, editable=False, help_text="Who we are on the host.", max_length=200),
                ),
                (
                    "is_active",
                    models.BooleanField(
                        default=True, help_text="Switch this off to start no more reviews.", verbose_name="active"
                    ),
                ),
                (
                    "mode",
                    models.CharField(
                        choices=[
                            ("every", "Every pull request"),
                            ("labelled", "Only those with the label"),
                            ("on-request", "Only on request"),
                        ],
                        default="every",
                        max_length=10,
                        verbose_name="review",
                    ),
                ),
                ("label", models.CharField(default="countersign", max_length=100)),
                ("skip_drafts", models.BooleanField(default=True)),
                ("skip_bots", models.BooleanField(default=True)),
                ("authors_may_decide", models.BooleanField(default=False, help_text="On their own pull requests.")),
                (
                    "expires_after",
                    models.DurationField(default=datetime.timedelta(days=3), help_text="How long an approval waits."),
                ),
                (
                    "ignore",
                    models.TextField(
                        blank=True,
                        help_text="Gitignore syntax. Lock files, generated and vendored code are skipped already; ! brings one back.",
                        max_length=20000,
                        verbose_name="files to skip",
                    ),
                ),
                (
                    "instructions",
                    models.TextField(blank=True, help_text="Added to the model's brief.", max_length=20000),
                ),
                (
                    "max_findings",
                    models.PositiveSmallIntegerField(
                        default=15,
                        help_text="The rest are held back, and can be brought back.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(100),
                        ],
                    ),
                ),
                (
                    "budget_chars",
                    models.PositiveIntegerField(
                        default=4000000,
                        help_text="Characters of one diff that may go to the model.",
                        verbose_name="reading budget",
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("backlog_known", models.BooleanField(default=False, editable=False)),
                ("poll_due_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("poll_error", models.TextField(blank=True, editable=False)),
                (
                    "team",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="repositories", to="teams.team"
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "repositories",
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="PullRequest",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.PositiveBigIntegerField()),
                ("base_ref", models.TextField()),
                ("head_ref", models.TextField()),
                ("head_sha", models.CharField(max_length=64)),
                ("state", models.CharField(max_length=10)),
                ("title", models.TextField()),
                ("description", models.TextField(blank=True)),
                ("author", models.CharField(blank=True, max_length=300)),
                ("url", models.TextField(blank=True)),
                (
                    "wanted",
                    models.BooleanField(
                        default=False, help_text="Whether the repository's settings call for a review."
                    ),
                ),
                (
                    "is_backlog",
                    models.BooleanField(default=False, help_text="Unchanged since before the repository was watched."),
                ),
                ("seen_at", models.DateTimeField()),
                (
                    "post_quiet_until",
                    models.DateTimeField(
                        help_text="Until then the host may still be working on a post whose outcome we do not know.",
                        null=True,
                    ),
                ),
                (
                    "repository",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="pulls",
                        to="pulls.repository",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Lesson",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("text", models.TextField(max_length=1000)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                (
                    "created_by",
                    models.ForeignKey(
                        editable=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "repository",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="lessons", to="pulls.repository"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("delivery_id", models.CharField(max_length=64)),
                ("number", models.PositiveBigIntegerField()),
                ("received_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ("due_at", models.DateTimeField(help_text="When to ring for it again. Empty once handled.", null=True)),
                (
                    "repository",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="deliveries",
                        to="pulls.repository",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "deliveries",
            },
        ),
        migrations.CreateModel(
            name="Review",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("head_sha", models.CharField(max_length=64)),
                ("base_sha", models.CharField(max_length=64)),
                ("host_extra", models.JSONField(default=dict)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("drafting", "Drafting"),
                            ("waiting", "Waiting"),
                            ("posting", "Posting"),
                            ("posted", "Posted"),
                            ("clean", "Clean"),
                            ("rejected", "Rejected"),
                            ("expired", "Expired"),
                            ("stale", "Stale"),
                            ("cancelled", "Cancelled"),
                            ("failed", "Failed"),
                        ],
                        default="queued",
                        max_length=10,
                    ),
                ),
                ("is_automatic", models.BooleanField(default=False)),
                (
                    "is_follow_up",
                    models.BooleanField(default=False, help_text="Only additions to a settled review; no model."),
                ),
                ("note", models.TextField(blank=True, help_text="What is happening now, or why it ended.")),
                ("error", models.TextField(blank=True)),
                ("checks", models.JSONField(help_text="CI as last read. Empty until the diff is fetched.", null=True)),
                ("checks_read_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("unlisted_files", models.PositiveIntegerField(default=0)),
                ("diff_purged", models.BooleanField(default=False)),
                ("uploads_after", models.BigIntegerField(default=0)),
                (
                    "uploads_until",
                    models.BigIntegerField(default=0, help_text="It has taken the uploads with ids in this range."),
                ),
                ("model", models.CharField(blank=True, help_text="Empty: no model took part.", max_length=200)),
                ("prompt_version", models.CharField(blank=True, max_length=64)),
                ("input_tokens", models.PositiveBigIntegerField(default=0)),
                ("output_tokens", models.PositiveBigIntegerField(default=0)),
                (
                    "due_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, help_text="When a worker next owes it a step.", null=True
                    ),
                ),
                ("rung_at", models.DateTimeField(null=True)),
                (
                    "delays",
                    models.PositiveIntegerField(default=0, help_text="How often in a row the host has put it off."),
                ),
                (
                    "starts",
                    models.PositiveIntegerField(
                        default=0, help_text="How often a worker began drafting and never finished."
                    ),
                ),
                ("post_attempted", models.BooleanField(default=False, help_text="From here on the host may have it.")),
                ("is_withdrawn", models.BooleanField(default=False)),
                ("posted_id", models.TextField(blank=True)),
                ("posted_url", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("ended_at", models.DateTimeField(null=True)),
                (
                    "approval",
                    models.ForeignKey(
                        help_text="The newest.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="approvals.approval",
                    ),
                ),
                (
                    "pull",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="reviews", to="pulls.pullrequest"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="HeldFinding",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(help_text="Tells a finding that a later round reports again.", max_length=64)),
                ("reason", models.TextField()),
                (
                    "content",
                    models.ForeignKey(
                        db_index=False,
                        help_text="The finding, as JSON.",
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="audit.text",
                    ),
                ),
                (
                    "restored_to",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="restored",
                        to="pulls.review",
                    ),
                ),
                (
                    "review",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="held_back", to="pulls.review"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="DiffFile",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("position", models.PositiveIntegerField()),
                ("path", models.TextField()),
                ("old_path", models.TextField()),
                ("status", models.CharField(max_length=10)),
                ("added", models.PositiveIntegerField()),
                ("removed", models.PositiveIntegerField()),
                ("patch", models.TextField(blank=True, help_text="Empty once purged.")),
                ("gap", models.TextField(blank=True, help_text="Why the host sent no lines for it.")),
                ("reviewed", models.BooleanField(default=False)),
                ("reason", models.TextField(blank=True)),
                (
                    "review",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="files",
                        to="pulls.review",
                    ),
                ),
            ],
            options={
                "ordering": ["position"],
            },
        ),
        migrations.CreateModel(
            name="Upload",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("commit", models.CharField(max_length=64)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "content",
                    models.ForeignKey(
                        db_index=False,
                        help_text="The findings, as JSON.",
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="audit.text",
                    ),
                ),
                (
                    "repository",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="uploads",
                        to="pulls.repository",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.AddConstraint(
            model_name="repository",
            constraint=models.UniqueConstraint(
                django.db.models.functions.text.Upper("name"),
                name="one_repository_per_name",
                violation_error_message="A repository has that name already. Give this one another.",
            ),
        ),
        migrations.AddConstraint(
            model_name="pullrequest",
            constraint=models.UniqueConstraint(fields=("repository", "number"), name="one_pull_per_number"),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="deliveries_due"),
        ),
        migrations.AddConstraint(
            model_name="delivery",
            constraint=models.UniqueConstraint(fields=("repository", "delivery_id"), name="one_delivery_per_id"),
        ),
        migrations.AddIndex(
            model_name="review",
            index=models.Index(condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="reviews_due"),
        ),
        migrations.AddIndex(
            model_name="review",
            index=models.Index(fields=["status", "created_at"], name="reviews_by_status"),
        ),
        migrations.AddIndex(
            model_name="review",
            index=models.Index(
                fields=["created_at"], include=("pull", "input_tokens", "output_tokens"), name="reviews_by_age"
            ),
        ),
        migrations.AddIndex(
            model_name="review",
            index=models.Index(fields=["ended_at"], name="reviews_by_end"),
        ),
        migrations.AddIndex(
            model_name="review",
            index=models.Index(
                condition=models.Q(("diff_purged", False)), fields=["ended_at"], name="reviews_with_diffs"
            ),
        ),
        migrations.AddConstraint(
            model_name="review",
            constraint=models.UniqueConstraint(
                condition=models.Q(
                    ("is_follow_up", False), ("status__in", ["queued", "drafting", "waiting", "posting"])
                ),
                fields=("pull", "head_sha"),
                name="one_review_under_way_per_head",
            ),
        ),
        migrations.AddConstraint(
            model_name="difffile",
            constraint=models.UniqueConstraint(fields=("review", "position"), name="one_file_per_position"),
        ),
        migrations.AddIndex(
            model_name="upload",
            index=models.Index(fields=["repository", "commit"], name="uploads_by_commit"),
        ),
    ]
