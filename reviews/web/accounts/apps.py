from django.apps import AppConfig
from django.db.models.signals import post_save


class AccountsConfig(AppConfig):
    name = "reviews.web.accounts"
    verbose_name = "Invitations"

    def ready(self) -> None:
        from reviews.audit.log import NOTHING, About
        from reviews.audit.watch import watch
        from reviews.web.accounts import record  # noqa: F401  (Connects its receivers.)
        from reviews.web.accounts.invitations import expire_when_sender_leaves
        from reviews.web.accounts.models import GroupMapping, Invitation

        post_save.connect(expire_when_sender_leaves, sender="teams.User")
        watch(
            Invitation,
            "invitation",
            fields=[
                *("email", "team_id", "role", "is_admin", "is_auditor"),
                *("host_login", "host_accounts", "expires_at", "accepted_by_id"),
            ],
            secret=["digest"],
            about=lambda row: About(team=row.team.name, team_id=row.team_id) if row.team else NOTHING,
        )
        watch(
            GroupMapping,
            "group",
            fields=["group", "team_id", "role"],
            about=lambda row: About(team=row.team.name, team_id=row.team_id),
        )
