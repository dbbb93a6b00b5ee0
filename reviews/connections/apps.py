from django.apps import AppConfig
from django.db.models.signals import pre_save


class ConnectionsConfig(AppConfig):
    name = "reviews.connections"

    def ready(self) -> None:
        from reviews.connections.links import before_user_is_saved
        from reviews.teams.models import User

        pre_save.connect(before_user_is_saved, sender=User)
