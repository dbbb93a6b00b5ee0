from django.apps import AppConfig
from django.core import checks


class AuditConfig(AppConfig):
    name = "reviews.audit"
    verbose_name = "Audit log"

    def ready(self) -> None:
        from reviews.audit.privileges import named_database_is_restricted, role_is_restricted

        checks.register(role_is_restricted, checks.Tags.security, deploy=True)
        checks.register(named_database_is_restricted, checks.Tags.database)
