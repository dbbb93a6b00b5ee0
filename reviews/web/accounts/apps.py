from django.apps import AppConfig


class AccountsConfig(AppConfig):
    name = "reviews.web.accounts"
    verbose_name = "Invitations"
