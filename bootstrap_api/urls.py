"""Every route. Those of objects follow from the registry."""

from collections.abc import Callable, Iterator
from functools import partial

from django.urls import URLPattern, URLResolver, include, path, register_converter
from django.urls.converters import StringConverter
from django.views.generic import RedirectView

from bootstrap_api import admin
from bootstrap_api.actions.kinds.registry import MACHINE_DEPLOYMENT, MACHINE_POOL, Kind
from bootstrap_api.api import (
    clusters,
    fleets,
    health,
    machines,
    metrics,
    objects,
    operations,
    snapshots,
    status,
)
from bootstrap_api.api.docs.page import docs, kind_reference
from bootstrap_api.api.kube import discovery, openapi, reviews
from bootstrap_api.boot.views import boot
from bootstrap_api.models import Json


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
    if schema.has_scale:
        yield path(f"{collection}/<name:name>/scale", objects.Scale.as_view(**arguments))
    if schema.namespaced:
        yield path(schema.plural, objects.Collection.as_view(**arguments))


def _group_routes() -> Iterator[URLResolver]:
    for root, kinds in discovery.kinds_by_root().items():
        yield path(f"{root}/", include([route for each in kinds for route in _object_routes(*each)]))


def _description_routes() -> Iterator[URLPattern]:
    documents: dict[str, Callable[[], Json]] = {
        "version": discovery.describe_version,
        "api": discovery.describe_core,
        "apis": discovery.describe_groups,
        "openapi/v3": openapi.describe_index,
    }
    for group in discovery.named_groups():
        documents[f"apis/{group}"] = partial(discovery.describe_group, group)
    for root in discovery.kinds_by_root():
        documents[root] = partial(discovery.describe_resources, root)
        documents[f"openapi/v3/{root}"] = partial(openapi.describe_root, root)
    for route, describe in documents.items():
        for slash in ("", "/"):  # the Python client adds one
            yield path(route + slash, discovery.Description.as_view(describe=describe))
    yield path("openapi/v2", openapi.Swagger.as_view())


_shortcuts = [
    path("clusters/<name:cluster>/machines", machines.Registrations.as_view()),
    path("clusters/<name:cluster>/machines/<name:name>", machines.Registration.as_view()),
    path("clusters/<name:name>/kubeconfig", clusters.Kubeconfig.as_view()),
    path("clusters/<name:name>/refresh", clusters.Refresh.as_view()),
    path("clusters/<name:name>/import", clusters.Import.as_view()),
    path("clusters/<name:name>/boot-url", clusters.BootURL.as_view()),
    path("clusters/<name:name>/snapshots", snapshots.Snapshots.as_view()),
    path("clusters/<name:name>/snapshots/<name:snapshot>/data", snapshots.Data.as_view()),
    path("clusters/<name:name>/snapshots/<name:snapshot>/keys", snapshots.Keys.as_view()),
    path("status", clusters.StatusReport.as_view()),
    path("machines/<name:name>", machines.Removal.as_view()),
    path("clusters/<name:name>/reinitialize", clusters.Reinitialize.as_view()),
    path("machines/<name:name>/bootstrap-data", machines.BootstrapData.as_view()),
    path("machines/<name:name>/script", machines.Script.as_view()),
    path("machines/<name:name>/reset", machines.Reset.as_view()),
    path("machines/<name:name>/retire", machines.Retire.as_view()),
    path("machines/<name:name>/accept", machines.Accept.as_view()),
    *(
        path(f"operations/<name:name>/{verb}", operations.Steer.as_view(verb=verb))
        for verb in operations.ACTIONS
    ),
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
    path("v1/status", clusters.StatusReport.as_view()),
    *_group_routes(),
    *_description_routes(),
    path(f"apis/{reviews.API_VERSION}/selfsubjectaccessreviews", reviews.AccessReview.as_view()),
    path(f"apis/{reviews.API_VERSION}/selfsubjectrulesreviews", reviews.RulesReview.as_view()),
    path("docs", docs),
    path("docs/", docs),
    path("docs/openapi.json", docs, {"as_json": True}),
    path("docs/kinds/<name:name>", kind_reference),
    path("docs/kinds/<name:name>/<name:version>", kind_reference),
    path("healthz", health.healthz),
    path("readyz", health.readyz),
    path("metrics", metrics.Metrics.as_view()),
    path("", RedirectView.as_view(url="/admin/")),
    path(
        "admin/admin/logentry/",
        RedirectView.as_view(pattern_name="admin:bootstrap_api_auditrecord_changelist"),
    ),
    path("admin", RedirectView.as_view(url="/admin/")),
    path("admin/", admin.site.urls),
]

handler400, handler404, handler500 = status.bad_request, status.not_found, status.server_error
