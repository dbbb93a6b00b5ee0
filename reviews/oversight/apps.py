from django.apps import AppConfig


class OversightConfig(AppConfig):
    name = "reviews.oversight"
