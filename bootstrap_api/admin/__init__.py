"""A read-only view of the store, which shows no more than a viewer's token would get."""

from django.contrib import admin
from django.contrib.auth import admin as auth_admin  # noqa: F401 (registers the two that are removed below)
from django.contrib.auth.models import Group, User

from bootstrap_api import models
from bootstrap_api.actions import registry
from bootstrap_api.admin.pages import ApiTokenAdmin, InitLockAdmin, JoinTokenAdmin, ObjectAdmin

admin.site.site_header = admin.site.site_title = "bootstrap-api"
admin.site.index_title = "Stored objects"
admin.site.site_url = None

admin.site.unregister([Group, User])
admin.site.register([kind.model for kind in registry.KINDS], ObjectAdmin)
admin.site.register(models.InitLock, InitLockAdmin)
admin.site.register(models.JoinToken, JoinTokenAdmin)
admin.site.register(models.ApiToken, ApiTokenAdmin)
