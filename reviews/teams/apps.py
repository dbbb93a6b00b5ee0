from django.apps import AppConfig
from django.db.models.signals import pre_save


class TeamsConfig(AppConfig):
    name = "reviews.teams"
    verbose_name = "People and teams"

    def ready(self) -> None:
        from reviews.audit.log import About
        from reviews.audit.watch import watch
        from reviews.teams.model_profiles import ModelProfile
        from reviews.teams.models import Agent, ApiToken, Membership, SiteSettings, Team, User
        from reviews.teams.people import end_access

        def its_team(row: Membership | Agent) -> About:
            return About(team=row.team.name, team_id=row.team_id)

        watch(
            User,
            "user",
            fields=[
                "username",
                "email",
                "is_active",
                "is_admin",
                "is_auditor",
                "host_login",
                "host_accounts",
                "other_emails",
                "is_away",
                "back_at",
                "deputy_id",
            ],
            secret=["password"],
        )
        pre_save.connect(end_access, sender=User)
        watch(
            ModelProfile,
            "model",
            fields=["name", "spec", "url", "context_tokens", "input_price", "output_price", "cached_price"],
            secret=["sealed_key"],
        )
        watch(
            Team,
            "team",
            fields=["name", "escalate_after", "model_id", "fallback_model_id", "monthly_budget", "require_passkey"],
            about=lambda team: team.about,
        )
        watch(Membership, "member", fields=["user_id", "team_id", "role", "sso_group"], about=its_team)
        watch(Agent, "agent", fields=["name", "team_id", "is_active"], about=its_team)
        watch(
            ApiToken,
            "token",
            fields=["user_id", "agent_id", "name", "scope", "repository_ids", "expires_at"],
            secret=["digest"],
        )
        watch(SiteSettings, "settings", fields=["posting_paused", "require_totp", "keep_diffs_days", "show_setup"])
