"""The Celery application. Its settings are the `CELERY_` ones in settings.py."""

import sys

from celery import Celery

_search_path = sys.path.copy()
app = Celery("bootstrap_api", include=["bootstrap_api.tasks"])
# Celery puts the working directory first, where a stray `yaml.py` would be run with our keys in reach.
sys.path[:] = _search_path

app.config_from_object("django.conf:settings", namespace="CELERY")
# The current app is kept per thread, and requests and tasks run in threads.
app.set_default()
