from django.apps import AppConfig


class BootstrapApiConfig(AppConfig):
    name = "bootstrap_api"
    verbose_name = "Bootstrap API"
