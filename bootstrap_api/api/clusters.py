"""The shortcuts for whole clusters."""

from django.http import HttpResponse
from rest_framework.request import Request
from rest_framework.response import Response

from bootstrap_api.actions.clusters.reachability import request_observation
from bootstrap_api.actions.kinds import registry
from bootstrap_api.actions.machines.delivery import describe_bootstrap
from bootstrap_api.actions.requests.apply import Options, apply_documents
from bootstrap_api.actions.requests.clusters import list_pending_jobs
from bootstrap_api.actions.requests.host_boot import provide_boot_url
from bootstrap_api.actions.requests.importing import import_cluster
from bootstrap_api.actions.requests.kubeconfigs import admit_grant, issue_kubeconfig
from bootstrap_api.actions.requests.perform import perform
from bootstrap_api.actions.requests.reinitializing import ReinitializeCluster
from bootstrap_api.actions.service.status_report import build_report, redact_messages
from bootstrap_api.actions.store import audit
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.api import parameters
from bootstrap_api.api.base import Route
from bootstrap_api.api.presentation import present_bootstrap, present_object, present_state
from bootstrap_api.errors import Fault, Invalid, Refusal
from bootstrap_api.models import Cluster, Role
from bootstrap_api.schema.endpoint import parse_endpoint
from bootstrap_api.schema.formats import subdomain
from bootstrap_api.schema.reading.documents import read_documents, read_object
from bootstrap_api.workload.nodes import read_node
from bootstrap_api.workload.replies import SHAPE_ERRORS


class Apply(Route):
    confines_itself = True  # `write_transaction` refuses any other namespace
    audit_verb = ""

    def post(self, request: Request) -> Response:
        endpoint, wait = request.query_params.get("endpoint"), self.read_wait()
        options = Options(
            namespace=request.query_params.get("namespace") or self.caller.namespace or "default",
            endpoint=None if endpoint is None else parse_endpoint(endpoint),
            provisioned=parameters.flag(request, "provisioned"),
            dry_run=parameters.dry_run(request),
            field_validation=parameters.field_validation(request),
        )
        applied = self.once(lambda: apply_documents(read_documents(request.body), options))
        if options.dry_run:  # nothing was stored, so no data may be taken for real
            answers = [(machine, describe_bootstrap(machine)) for machine, _ in applied.machines]
        else:
            answers = self.await_bootstraps(applied.machines, wait)
        self.warnings += applied.warnings
        machines = [{"name": m.name, "bootstrap": present_bootstrap(bootstrap)} for m, bootstrap in answers]
        for member in applied.members:
            machines.append({"name": member.name, "bootstrap": present_state(describe_bootstrap(member))})
        return Response(
            {
                "objects": [
                    present_object(kind, obj, version, self.caller) for kind, version, obj in applied.objects
                ],
                "warnings": applied.warnings,
                "machines": machines,
                "operations": [
                    present_object(registry.BY_MODEL[type(each)], each, "v1", self.caller)
                    for each in applied.operations
                ],
            }
        )


class Import(Route):
    def post(self, request: Request, namespace: str, name: str) -> Response:
        body = read_object(request.body)
        try:
            nodes = {str(host): read_node(node) for host, node in body["nodes"].items()}
            documents, ca = read_documents(body["manifests"].encode()), str(body["ca"])
        except SHAPE_ERRORS:
            raise Refusal(
                "The body needs `manifests`, `ca`, and under `nodes` a Node for each Host."
            ) from None
        if parameters.dry_run(request):
            raise Refusal("An import has no dry run.")
        self.warnings += import_cluster(name, documents, nodes, ca, Options(namespace)).warnings
        return Response({"warnings": self.warnings})


class StatusReport(Route):
    readers = (Role.VIEWER,)
    confines_itself = True

    def get(self, request: Request, namespace: str = "") -> Response:
        report = build_report(
            namespace or self.caller.namespace,
            request.query_params.get("cluster", ""),
            reason=request.query_params.get("reason", ""),
            list_all=bool(parameters.flag(request, "all")),
        )
        if self.caller.role != Role.ADMIN:
            redact_messages(report)
        return Response(report)


class Kubeconfig(Route):
    def get(self, request: Request, namespace: str, name: str) -> HttpResponse:
        query = request.query_params
        ttl = parameters.whole_number(request, "ttl") if "ttl" in query else None
        grant = admit_grant(namespace, name, query.get("user"), query.getlist("group"), ttl)
        kubeconfig, warnings = issue_kubeconfig(namespace, name, grant)
        self.warnings += warnings
        audit.note_read("Cluster kubeconfig", namespace, name, str(grant))
        return HttpResponse(kubeconfig, content_type="application/yaml")


class BootURL(Route):
    audit_verb = "replace-boot-url"

    def get(self, request: Request, namespace: str, name: str) -> Response:
        return self._respond(namespace, name, replace=False, dry_run=False)

    def post(self, request: Request, namespace: str, name: str) -> Response:
        return self._respond(namespace, name, replace=True, dry_run=parameters.dry_run(request))

    def _respond(self, namespace: str, name: str, *, replace: bool, dry_run: bool) -> Response:
        url, warnings = provide_boot_url(namespace, name, replace=replace, dry_run=dry_run)
        self.warnings += warnings
        if url:
            audit.note_read("Cluster boot URL", namespace, name)
        return Response({"bootURL": url})


class Refresh(Route):
    audit_verb = ""  # it changes no object

    def get(self, request: Request, namespace: str, name: str) -> Response:
        return Response({"pending": list_pending_jobs(Transaction().require(Cluster, namespace, name))})

    def post(self, request: Request, namespace: str, name: str) -> Response:
        perform(namespace, lambda tx: tx.require(Cluster, namespace, name), request_observation)
        return self.get(request, namespace, name)


class Reinitialize(Route):
    def post(self, request: Request, namespace: str, name: str) -> Response:
        dry_run = parameters.dry_run(request)
        body = read_object(request.body) if request.body else {}
        if body.get("confirm") != name:
            fault = Fault("confirm", "must be the Cluster's name, since its Machines are to be reset")
            raise Invalid("Cluster", name, [fault])
        # A misspelt field or an unset variable must not start the cluster empty.
        if unknown := sorted(map(str, body.keys() - {"confirm", "snapshot"})):
            raise Invalid("Cluster", name, [Fault(unknown[0], "is no field of this request")])
        if "snapshot" in body and (not isinstance(body["snapshot"], str) or subdomain(body["snapshot"])):
            raise Invalid("Cluster", name, [Fault("snapshot", "must be a snapshot's name")])
        action = ReinitializeCluster(body.get("snapshot", ""))
        cluster, context = perform(
            namespace, lambda tx: tx.require(Cluster, namespace, name), action, dry_run=dry_run
        )
        self.warnings += context.warnings
        shown = present_object(registry.CLUSTER, context.latest(cluster), "v1beta2", self.caller)
        started = [
            present_object(registry.OPERATION, context.latest(each), "v1", self.caller)
            for each in context.added_operations
        ]
        return Response({"cluster": shown, "operations": started, "warnings": self.warnings})
