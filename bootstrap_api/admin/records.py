"""Lists of the rows that are not API objects."""

from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.db.models import Q

from bootstrap_api.admin import links, tags
from bootstrap_api.admin.lists import AGE, BY_CLUSTER, BY_NAMESPACE, ListAdmin, column_filter, time_column
from bootstrap_api.models import InitLock, JoinToken, Role


class InitLockAdmin(ListAdmin):
    title = "Init locks"
    list_display = ("cluster", "namespace", "holder", AGE, time_column("fetched_at", "data fetched"))

    def cluster(self, lock: InitLock) -> str:
        return links.link_to("Cluster", lock.namespace, lock.name)

    def holder(self, lock: InitLock) -> str:
        return links.link_to("Machine", lock.namespace, lock.holder_name)


class JoinTokenAdmin(ListAdmin):
    title = "Join tokens"
    list_display = (
        "owner",
        "namespace",
        "cluster_name",
        "origin",
        time_column("refreshed_at", "refreshed"),
        time_column("expires_at", "expires"),
    )
    list_filter = [BY_NAMESPACE, BY_CLUSTER]
    ordering = ["-pk"]

    def owner(self, token: JoinToken) -> str:
        return links.link_to("MachinePool" if token.for_pool else "Machine", token.namespace, token.name)

    def origin(self, token: JoinToken) -> str:
        return "Supplied" if token.supplied else "Generated" if token.machine_uid else "To be deleted"


class ApiTokenAdmin(ListAdmin):
    title = "API tokens"
    list_display = (
        "name",
        "role",
        "namespace",
        "cluster",
        time_column("created_at", "created", "created_at"),
    )
    list_filter = [column_filter("role", "role", lambda: Role.values)]
    ordering = ["name"]


class ActionAdmin(ListAdmin):
    title = "Actions"
    list_display = ("subject", "action", "login", "time")
    list_filter = []
    list_select_related = ["user", "content_type"]
    ordering = ["-pk"]
    search_help_text = "Object or login"

    def search(self, term: str) -> Q:
        return Q(object_repr__icontains=term) | Q(user__username__iexact=term)

    @admin.display(description="object")
    def subject(self, entry: LogEntry) -> str:
        model = entry.content_type and entry.content_type.model_class()
        namespace, _, name = entry.object_repr.partition("/")
        return links.link_to(model.__name__ if model else "", namespace, name)

    def action(self, entry: LogEntry) -> str:
        return entry.change_message

    def login(self, entry: LogEntry) -> str:
        return entry.user.get_username()

    def time(self, entry: LogEntry) -> str:
        return tags.when(entry.action_time)
