from django.apps import AppConfig
from django.db.models.signals import post_delete, pre_save

REPOSITORY_SETTINGS = [
    *("name", "team_id", "kind", "url", "api_url", "app_id", "is_active", "mode", "label", "skip_drafts"),
    *("skip_bots", "authors_may_decide", "expires_after", "max_findings", "budget_chars", "gate", "frame", "thorough"),
    *("model_id", "fallback_model_id", "connection_id", "absence", "require_owners"),
]


class PullsConfig(AppConfig):
    name = "reviews.pulls"
    verbose_name = "Repositories and reviews"

    def ready(self) -> None:
        from reviews.approvals.models import Rule
        from reviews.audit.watch import watch
        from reviews.pulls import links
        from reviews.pulls.gate import team_changes
        from reviews.pulls.models import Connection, Lesson, MutedRule, Repository, TeamPattern
        from reviews.pulls.repositories import follow_direct_save
        from reviews.pulls.settings.models import ADDITIVE, INHERITABLE, TeamDefaults
        from reviews.teams.models import Membership, Team, User

        pre_save.connect(follow_direct_save, sender=Repository)
        pre_save.connect(team_changes.before_rule_is_saved, sender=Rule)
        post_delete.connect(team_changes.after_rule_is_deleted, sender=Rule)
        pre_save.connect(team_changes.before_membership_is_saved, sender=Membership)
        post_delete.connect(team_changes.after_membership_is_deleted, sender=Membership)
        pre_save.connect(links.before_user_is_saved, sender=User)  # First: pull requests are locked before gates.
        pre_save.connect(team_changes.before_user_is_saved, sender=User)
        pre_save.connect(team_changes.before_team_is_saved, sender=Team)
        watch(
            Repository,
            "repository",
            fields=REPOSITORY_SETTINGS,
            secret=["sealed_token", "sealed_webhook_secret"],
            text=["ignore", "instructions"],
            about=lambda repository: repository.about,
        )
        watch(
            Connection,
            "connection",
            fields=["url", "kind", "api_url", "app_id", "team_id", "include", "gate"],
            secret=["sealed_token", "sealed_webhook_secret"],
        )
        watch(TeamPattern, "team_pattern", fields=["connection_id", "pattern", "team_id"])
        watch(
            TeamDefaults,
            "defaults",
            fields=["team_id", *INHERITABLE],
            text=ADDITIVE,
            about=lambda defaults: defaults.team.about,
        )
        watch(
            Lesson,
            "lesson",
            fields=["repository_id", "team_id"],
            text=["text"],
            about=lambda lesson: lesson.holder.about,
            name=lambda lesson: lesson.text,
        )
        watch(
            MutedRule,
            "mute",
            fields=["repository_id", "source", "rule"],
            text=["reason"],
            about=lambda muted: muted.repository.about,
        )
