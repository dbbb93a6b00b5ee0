from django.apps import AppConfig


class ApprovalsConfig(AppConfig):
    name = "reviews.approvals"

    def ready(self) -> None:
        from reviews.approvals.models import Rule
        from reviews.audit.log import About
        from reviews.audit.watch import watch

        watch(
            Rule,
            "rule",
            fields=[*Rule.VERSIONED, "version", "switched_on_by_id"],
            about=lambda rule: About(team=rule.team.name, team_id=rule.team_id),
        )
