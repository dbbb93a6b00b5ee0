from django.apps import AppConfig
from django.db.models.signals import post_delete, pre_save


class GateConfig(AppConfig):
    name = "reviews.gate"

    def ready(self) -> None:
        from reviews.approvals.models import Rule
        from reviews.gate import due
        from reviews.teams.models import Membership, Team, User

        pre_save.connect(due.before_rule_is_saved, sender=Rule)
        post_delete.connect(due.after_rule_is_deleted, sender=Rule)
        pre_save.connect(due.before_membership_is_saved, sender=Membership)
        post_delete.connect(due.after_membership_is_deleted, sender=Membership)
        pre_save.connect(due.before_user_is_saved, sender=User)
        pre_save.connect(due.before_team_is_saved, sender=Team)
