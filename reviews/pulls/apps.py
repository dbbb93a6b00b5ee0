from django.apps import AppConfig


class PullsConfig(AppConfig):
    name = "reviews.pulls"
    verbose_name = "Repositories and reviews"
