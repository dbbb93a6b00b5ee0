from django.apps import AppConfig

REPOSITORY_SETTINGS = [
    *("name", "team_id", "kind", "url", "api_url", "app_id", "is_active", "mode", "label", "skip_drafts"),
    *("skip_bots", "authors_may_decide", "expires_after", "max_findings", "budget_chars", "gate", "frame", "thorough"),
    *("model_id", "fallback_model_id", "connection_id", "absence", "require_owners", "inherited", "deep"),
]


class RepositoriesConfig(AppConfig):
    name = "reviews.repositories"

    def ready(self) -> None:
        from reviews.audit.watch import watch
        from reviews.repositories.models import (
            ADDITIVE,
            INHERITABLE,
            Connection,
            Lesson,
            MutedRule,
            Repository,
            TeamDefaults,
            TeamPattern,
        )

        watch(
            Repository,
            "repository",
            fields=REPOSITORY_SETTINGS,
            secret=["sealed_token", "sealed_webhook_secret"],
            text=ADDITIVE,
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
