"""The admin's pages. Each names the fields that it shows, so a new column is hidden until it is added."""

from typing import TYPE_CHECKING, Any

import yaml
from django.contrib import admin
from django.http import HttpRequest
from django.utils.html import format_html

from bootstrap_api.actions import registry
from bootstrap_api.models import ApiObject

if TYPE_CHECKING:
    ModelAdmin = admin.ModelAdmin[Any]
else:
    ModelAdmin = admin.ModelAdmin


class ReadOnlyAdmin(ModelAdmin):
    ordering = ["namespace", "name"]
    search_fields = ["name"]
    list_filter = ["namespace"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


class ObjectAdmin(ReadOnlyAdmin):
    list_display = ["name", "namespace", "created_at"]
    fields = ["name", "namespace", "uid", "created_at", "manifest"]

    def manifest(self, row: ApiObject) -> str:
        schema = next(kind.schema for kind in registry.KINDS if kind.model is self.model)
        document = schema.present(schema.redact(row.document()), schema.versions[0])
        return format_html("<pre>{}</pre>", yaml.safe_dump(document, sort_keys=False, allow_unicode=True))


class InitLockAdmin(ReadOnlyAdmin):
    list_display = fields = ("name", "namespace", "holder_name", "created_at", "fetched_at")


class JoinTokenAdmin(ReadOnlyAdmin):
    list_display = fields = ("name", "namespace", "cluster_name", "supplied", "expires_at", "lapses_at")


class ApiTokenAdmin(ReadOnlyAdmin):
    list_display = fields = ("name", "role", "namespace", "cluster", "created_at")
    list_filter = ["role"]
