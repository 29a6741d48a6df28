"""Every route. Those of objects follow from the registry."""

from collections.abc import Iterator

from django.contrib import admin
from django.urls import URLPattern, URLResolver, include, path, register_converter
from django.urls.converters import StringConverter
from django.views.generic import RedirectView

from bootstrap_api.actions.registry import KINDS, MACHINE_DEPLOYMENT, MACHINE_POOL, Kind
from bootstrap_api.api import clusters, fleets, health, machines, objects, status
from bootstrap_api.boot.views import boot


class Name(StringConverter):
    regex = r"[^/\x00]+"  # PostgreSQL cannot even search for a NUL


register_converter(Name, "name")


def _object_routes(kind: Kind, version: str) -> Iterator[URLPattern]:
    schema, arguments = kind.schema, {"kind": kind, "api_version": version}
    collection = f"namespaces/<name:namespace>/{schema.plural}" if schema.namespaced else schema.plural
    yield path(collection, objects.Collection.as_view(**arguments))
    yield path(f"{collection}/<name:name>", objects.Item.as_view(**arguments))
    if schema.has_status:
        yield path(f"{collection}/<name:name>/status", objects.Status.as_view(**arguments))
    if schema.namespaced:
        yield path(schema.plural, objects.Collection.as_view(**arguments))


def _group_routes() -> Iterator[URLResolver]:
    groups: dict[str, list[URLPattern]] = {}
    for kind in KINDS:
        for version in kind.schema.versions:
            prefix = f"{'apis' if kind.schema.group else 'api'}/{kind.schema.api_version(version)}/"
            groups.setdefault(prefix, []).extend(_object_routes(kind, version))
    return (path(prefix, include(routes)) for prefix, routes in groups.items())


_shortcuts = [
    path("clusters/<name:cluster>/machines", machines.Registrations.as_view()),
    path("clusters/<name:cluster>/machines/<name:name>", machines.Registration.as_view()),
    path("clusters/<name:name>/kubeconfig", clusters.Kubeconfig.as_view()),
    path("machines/<name:name>/bootstrap-data", machines.BootstrapData.as_view()),
    path("machines/<name:name>/reset", machines.Reset.as_view()),
    path("machines/<name:name>/token", machines.Token.as_view()),
    *(
        path(f"{kind.schema.plural}/<name:name>{tail}", view.as_view(model=kind.model))
        for kind in (MACHINE_DEPLOYMENT, MACHINE_POOL)
        for tail, view in (
            ("", fleets.FleetAnswer),
            ("/bootstrap-data", fleets.FleetData),
            ("/reset", fleets.FleetReset),
        )
    ),
]

urlpatterns = [
    path("v1/namespaces/<name:namespace>/", include(_shortcuts)),
    path("boot/<name:credential>/<name:file>", boot),
    path("boot/<name:credential>/hosts/<name:host_id>/<name:file>", boot),
    path("boot/<name:credential>/", boot),
    path("v1/apply", clusters.Apply.as_view()),
    *_group_routes(),
    path("healthz", health.healthz),
    path("readyz", health.readyz),
    path("admin", RedirectView.as_view(url="/admin/")),
    path("admin/", admin.site.urls),
]

handler400, handler404, handler500 = status.bad_request, status.not_found, status.server_error
