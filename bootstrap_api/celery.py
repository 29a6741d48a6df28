"""The Celery application. Its settings are the `CELERY_` ones in settings.py."""

from celery import Celery

app = Celery("bootstrap_api", include=["bootstrap_api.tasks"])
app.config_from_object("django.conf:settings", namespace="CELERY")
# The current app is kept per thread, and requests and tasks run in threads.
app.set_default()
