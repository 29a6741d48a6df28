"""Objects of every kind, at Kubernetes' own paths and verbs."""

from collections.abc import Callable
from typing import Any, cast

from django.db.models import Q
from rest_framework.exceptions import MethodNotAllowed
from rest_framework.request import Request
from rest_framework.response import Response

from bootstrap_api.actions import fetch, history, objects, registry
from bootstrap_api.actions.change import change
from bootstrap_api.actions.registry import Kind
from bootstrap_api.actions.transaction import Transaction
from bootstrap_api.api import parameters, selection
from bootstrap_api.api.base import Route
from bootstrap_api.api.presentation import present_object, present_success
from bootstrap_api.errors import Refusal, UnsupportedMediaType
from bootstrap_api.models import ApiObject, Json, Role, Secret
from bootstrap_api.schema import patches
from bootstrap_api.schema.documents import read_json, read_object
from bootstrap_api.schema.kind import Admitted

_MERGE, _JSON_PATCH = "application/merge-patch+json", "application/json-patch+json"
_STRATEGIC = "application/strategic-merge-patch+json"


class KindRoute(Route):
    kind: Kind = registry.NAMESPACE
    api_version = ""

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        self.readers = () if self.kind is registry.SECRET else (Role.VIEWER,)
        super().initial(request, *args, **kwargs)

    def present(self, obj: ApiObject) -> Json:
        return present_object(self.kind, obj, self.api_version, self.caller)

    def check_identity(self, document: Any, namespace: str, name: str = "") -> Json:
        """The body must be the object that the path names."""
        if not isinstance(document, dict):
            raise Refusal("The result must be an object.")
        metadata = document["metadata"] if isinstance(document.get("metadata"), dict) else {}
        for field, sent, expected in (
            ("apiVersion", document.get("apiVersion"), self.kind.schema.api_version(self.api_version)),
            ("kind", document.get("kind"), self.kind.schema.kind),
            ("metadata.namespace", metadata.get("namespace"), namespace),
            ("metadata.name", metadata.get("name"), name),
        ):
            if sent and expected and objects.text_of(sent) != expected:
                raise Refusal(f'{field} must be "{expected}", as in the path.')
        return objects.placed(document, namespace)

    def accept(self, admitted: Admitted) -> Json:
        self.warnings += objects.report_admission(admitted, parameters.field_validation(self.request))
        return admitted.object

    def read_delete_options(self) -> tuple[bool, Json]:
        """kubectl puts `dryRun` in the body alone: a server that read only the query would delete."""
        options = read_object(self.request.body) if self.request.body else {}
        preconditions = options.get("preconditions") or {}
        if not isinstance(preconditions, dict):
            raise Refusal("preconditions must be an object.")
        return parameters.dry_run(self.request) or bool(options.get("dryRun")), preconditions


class Collection(KindRoute):
    def get(self, request: Request, namespace: str | None = None) -> Response:
        if parameters.flag(request, "watch"):
            raise MethodNotAllowed("watch")
        token = request.query_params.get("continue")
        place = selection.Place.from_token(token) if token else selection.Place(history.settled_version())
        chosen = selection.Selection(self.kind, namespace, request)
        page, following = chosen.read_page(place, parameters.whole_number(request, "limit"))
        version, token = place.version, following and following.token
        if self.kind is registry.SECRET:
            page = list(fetch.note_secrets_listed(cast(list[Secret], page)))
        return self._list(page, {"resourceVersion": str(version), **({"continue": token} if token else {})})

    def post(self, request: Request, namespace: str = "") -> Response:
        if self.kind.schema.namespaced and not namespace:
            raise MethodNotAllowed("POST")
        document = objects.with_generated_name(self.check_identity(read_object(request.body), namespace))
        stored = self.accept(self.kind.schema.admit(document, self.api_version))
        scope = objects.scope_for_new(self.kind, namespace, stored)
        with change(scope, dry_run=parameters.dry_run(request)) as tx:
            objects.check_object(tx, self.kind, stored, self.api_version)
            obj = objects.create_object(tx, self.kind, namespace, stored)
        self.warnings += tx.outcome.warnings
        return Response(self.present(tx.outcome.latest(obj)), 201)

    def delete(self, request: Request, namespace: str = "") -> Response:
        if not namespace:
            raise MethodNotAllowed("DELETE")
        dry_run, _ = self.read_delete_options()
        rows = selection.Selection(self.kind, namespace, request).rows()
        if self.kind is registry.SECRET:
            rows = rows.filter(Q(data_of=""))
        with change(objects.scope_for(self.kind, namespace, ""), dry_run=dry_run) as tx:
            for obj in (deleted := tx.query(rows)):
                objects.delete_object(tx, self.kind, obj)
        self.warnings += tx.outcome.warnings
        return self._list(deleted, {})

    def _list(self, page: list[ApiObject], metadata: Json) -> Response:
        header = {
            "apiVersion": self.kind.schema.api_version(self.api_version),
            "kind": f"{self.kind.schema.kind}List",
        }
        return Response({**header, "metadata": metadata, "items": list(map(self.present, page))})


class Editable(KindRoute):
    def get(self, request: Request, name: str, namespace: str = "") -> Response:
        obj = Transaction().require(self.kind.model, namespace, name)
        if isinstance(obj, Secret) and obj.data_of:
            obj = fetch.fetch_data_secret(obj)
        return Response(self.present(obj))

    def put(self, request: Request, name: str, namespace: str = "") -> Response:
        document = read_object(request.body)
        return self._edit(namespace, name, lambda obj: document)

    def patch(self, request: Request, name: str, namespace: str = "") -> Response:
        media_type = request.content_type.partition(";")[0].strip()
        # The core kinds have no list that a strategic patch would merge, so there the two are the same.
        merges = (_MERGE,) if self.kind.schema.group else (_MERGE, _STRATEGIC)
        if media_type not in (*merges, _JSON_PATCH):
            raise UnsupportedMediaType(
                f"A patch must be sent as {' or '.join((*merges, _JSON_PATCH))}. "
                "With kubectl, use `patch --type merge`, and `apply` without --server-side."
            )
        apply, patch = (
            patches.merge_patch if media_type in merges else patches.json_patch,
            read_json(request.body),
        )
        return self._edit(namespace, name, lambda obj: apply(self.present(obj), patch))

    def write(self, tx: Transaction, obj: ApiObject, document: Json) -> None:
        raise NotImplementedError

    def _edit(self, namespace: str, name: str, make_document: Callable[[ApiObject], Any]) -> Response:
        with change(
            objects.scope_for(self.kind, namespace, name), dry_run=parameters.dry_run(self.request)
        ) as tx:
            obj = tx.require(self.kind.model, namespace, name)
            document = self.check_identity(make_document(obj), namespace, name)
            if isinstance(metadata := document.get("metadata"), dict):
                objects.check_preconditions(obj, metadata)
            self.write(tx, obj, document)
        self.warnings += tx.outcome.warnings
        return Response(self.present(tx.outcome.latest(obj)))


class Item(Editable):
    def write(self, tx: Transaction, obj: ApiObject, document: Json) -> None:
        stored = self.accept(self.kind.schema.admit(document, self.api_version, obj.document()))
        objects.check_object(tx, self.kind, stored, self.api_version)
        objects.update_object(tx, self.kind, obj, stored)

    def delete(self, request: Request, name: str, namespace: str = "") -> Response:
        dry_run, preconditions = self.read_delete_options()
        with change(objects.scope_for(self.kind, namespace, name), dry_run=dry_run) as tx:
            obj = tx.require(self.kind.model, namespace, name)
            objects.check_preconditions(obj, preconditions)
            objects.delete_object(tx, self.kind, obj)
        self.warnings += tx.outcome.warnings
        return Response(present_success(self.kind, obj))


class Status(Editable):
    def write(self, tx: Transaction, obj: ApiObject, document: Json) -> None:
        objects.update_status(
            tx, self.kind, obj, self.accept(self.kind.schema.admit_status(document, self.api_version))
        )
