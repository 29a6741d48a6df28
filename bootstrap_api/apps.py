from importlib import import_module

from django.apps import AppConfig


class BootstrapApiConfig(AppConfig):
    name = "bootstrap_api"
    verbose_name = "Bootstrap API"

    def ready(self) -> None:
        # Without this, a `shared_task` would be sent to Celery's default app and its default broker.
        import_module("bootstrap_api.celery")
