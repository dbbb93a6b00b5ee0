import django.contrib.auth.validators
import django.db.models.deletion
import django.db.models.functions.text
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="User",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("password", models.CharField(max_length=128, verbose_name="password")),
                ("last_login", models.DateTimeField(blank=True, null=True, verbose_name="last login")),
                (
                    "username",
                    models.CharField(
                        max_length=150,
                        unique=True,
                        validators=[django.contrib.auth.validators.UnicodeUsernameValidator()],
                    ),
                ),
                ("email", models.EmailField(blank=True, max_length=254)),
                (
                    "is_active",
                    models.BooleanField(
                        default=True, help_text="Switch this off to close the account.", verbose_name="active"
                    ),
                ),
                (
                    "is_admin",
                    models.BooleanField(
                        default=False,
                        help_text="Manages people and repositories, and decides only where also an owner.",
                        verbose_name="admin",
                    ),
                ),
                (
                    "is_auditor",
                    models.BooleanField(
                        default=False, help_text="Reads everything and changes nothing.", verbose_name="auditor"
                    ),
                ),
                (
                    "host_login",
                    models.CharField(
                        blank=True,
                        help_text="Their login on the code host, which keeps them from deciding on their own pull requests. Separate several with commas.",
                        max_length=300,
                    ),
                ),
                ("time_zone", models.CharField(default="UTC", max_length=64)),
                ("date_joined", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "ordering": ["username"],
                "constraints": [
                    models.UniqueConstraint(
                        django.db.models.functions.text.Upper("username"),
                        name="one_user_per_name",
                        violation_error_message="That user name is taken.",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="SiteSettings",
            fields=[
                ("id", models.SmallIntegerField(default=1, editable=False, primary_key=True, serialize=False)),
                (
                    "posting_paused",
                    models.BooleanField(
                        default=False, help_text="Decisions are still taken, and are posted when this is switched off."
                    ),
                ),
                (
                    "require_totp",
                    models.BooleanField(
                        default=False,
                        help_text="Everyone must set one up before going on.",
                        verbose_name="require an authenticator app",
                    ),
                ),
                (
                    "keep_diffs_days",
                    models.PositiveSmallIntegerField(
                        blank=True,
                        default=90,
                        help_text="Counted from the end of a review. Empty keeps them for ever. Comments and decisions always stay.",
                        null=True,
                        verbose_name="days to keep diffs",
                    ),
                ),
                ("restored_at", models.DateTimeField(editable=False, null=True)),
            ],
            options={
                "verbose_name": "site settings",
                "verbose_name_plural": "site settings",
                "constraints": [models.CheckConstraint(condition=models.Q(("id", 1)), name="one_row_of_settings")],
            },
        ),
        migrations.CreateModel(
            name="Team",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100)),
                (
                    "escalate_after",
                    models.DurationField(
                        blank=True,
                        help_text="Tell the seniors about an approval that has waited this long, such as 24h.",
                        null=True,
                    ),
                ),
            ],
            options={
                "ordering": ["name"],
                "constraints": [
                    models.UniqueConstraint(
                        django.db.models.functions.text.Upper("name"),
                        name="one_team_per_name",
                        violation_error_message="A team has that name already.",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Agent",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "name",
                    models.CharField(
                        max_length=100, validators=[django.contrib.auth.validators.UnicodeUsernameValidator()]
                    ),
                ),
                ("is_active", models.BooleanField(default=True, verbose_name="active")),
                (
                    "team",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="agents", to="teams.team"
                    ),
                ),
            ],
            options={
                "verbose_name": "outside agent",
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="ApiToken",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(blank=True, max_length=100)),
                ("digest", models.CharField(editable=False, max_length=64, unique=True)),
                ("hint", models.CharField(editable=False, help_text="Its last characters.", max_length=4)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("last_used_at", models.DateTimeField(editable=False, null=True)),
                (
                    "agent",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="tokens",
                        to="teams.agent",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="tokens",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "verbose_name": "API token",
                "ordering": ["-created_at"],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("user__isnull", True), ("agent__isnull", True), _connector="XOR"),
                        name="a_token_has_one_holder",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Membership",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "role",
                    models.CharField(
                        choices=[("viewer", "Viewer"), ("approver", "Approver"), ("senior", "Senior")],
                        default="approver",
                        help_text="Approvers and seniors decide; viewers read.",
                        max_length=10,
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="memberships",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "team",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="memberships", to="teams.team"
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("team", "user"), name="one_role_per_team")],
            },
        ),
        migrations.AddConstraint(
            model_name="agent",
            constraint=models.UniqueConstraint(
                django.db.models.functions.text.Upper("name"),
                name="one_agent_per_name",
                violation_error_message="An agent has that name already.",
            ),
        ),
    ]
