from django.apps import AppConfig
from django.db.models.signals import post_delete, post_save, pre_delete, pre_save


class ApprovalsConfig(AppConfig):
    name = "reviews.approvals"

    def ready(self) -> None:
        from reviews.approvals.models import Rule
        from reviews.approvals.policy import (
            switch_off_lapsed_rules,
            switch_off_rules_after_changed,
            switch_off_rules_after_deleted,
        )
        from reviews.audit.log import About
        from reviews.audit.watch import watch
        from reviews.teams.models import Membership, User

        watch(
            Rule,
            "rule",
            fields=[*Rule.VERSIONED, "version", "switched_on_by_id"],
            about=lambda rule: About(team=rule.team.name, team_id=rule.team_id),
        )
        pre_save.connect(switch_off_rules_after_changed, sender=Rule)
        pre_delete.connect(switch_off_rules_after_deleted, sender=Rule)
        # Signals, because the teams app sits below this one and cannot call it.
        for signal, sender in ((post_save, User), (post_save, Membership), (post_delete, Membership)):
            signal.connect(switch_off_lapsed_rules, sender=sender)
