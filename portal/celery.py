import os

from celery import Celery

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
os.environ.setdefault("CELERY_SKIP_CHECKS", "1")  # Django's checks import every page, which a worker has no use for.

app = Celery("countersign")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.set_default()  # Without it, `current_app` in any other thread is a new app that talks to RabbitMQ on localhost.
