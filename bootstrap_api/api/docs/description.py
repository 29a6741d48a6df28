"""The OpenAPI description of every `/v1` route."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

from bootstrap_api import limits
from bootstrap_api.api.docs import examples
from bootstrap_api.api.docs.schemas import describe_messages, describe_objects, refer
from bootstrap_api.models import Json

_NAMESPACE = "/v1/namespaces/{namespace}"
_JSON, _YAML = "application/json", "application/yaml"
_TEXT = {"type": "string"}

_INTRODUCTION = """\
Send Cluster API manifests, and get each machine's cloud-init or Ignition data back. These are the shortcuts \
under `/v1`. The objects themselves are at Kubernetes' own paths, which `/openapi/v3` describes to kubectl.

Every route takes an API token as `Authorization: Bearer TOKEN`. An `admin` may do everything, and each \
route names the other roles that may call it. A body is read as JSON or YAML, whatever its `Content-Type`."""

_QUERY: dict[str, tuple[Json, str]] = {
    "wait": (
        {"type": "number", "minimum": 0, "maximum": limits.WAIT_SECONDS, "default": 0},
        "Hold the request for up to this many seconds, until the data is ready.",
    ),
    "dryRun": ({**_TEXT, "enum": ["All", "true"]}, "Check and answer, but store nothing and give no data."),
    "fieldValidation": (
        {**_TEXT, "enum": ["Warn", "Strict", "Ignore"], "default": "Warn"},
        "What an unknown field gets: a warning, a 400 or nothing.",
    ),
    "cluster": (_TEXT, "Only the Cluster of this name. A host name that several Clusters have needs it."),
    "reason": (_TEXT, "List only the machines with this reason."),
    "all": (
        {"type": "boolean"},
        f"List every machine. Without it, more than {limits.MACHINES_IN_STATUS} are counted by reason.",
    ),
    "force": ({"type": "boolean"}, "Evict no pod and wait for no volume, because the host is dead."),
    "node": ({"type": "boolean"}, "The name is a Node's or an etcd member's, even if a Machine has it too."),
    "removeNode": ({"type": "boolean"}, "First take the Node out of the cluster, as retiring does."),
    "namespace": ({**_TEXT, "default": "default"}, "For the objects that name none."),
    "endpoint": (
        {**_TEXT, "pattern": r"^(\[[0-9A-Fa-f:.]+\]|[A-Za-z0-9_.-]+):[0-9]{1,5}$"},
        "`HOST:PORT` of the control plane of the request's one Cluster. It wins over the manifest, and a "
        "later apply without it keeps it.",
    ),
    "user": (
        {**_TEXT, "minLength": 1, "maxLength": 64},
        "The user's name in the workload cluster. Without it, `kubernetes-admin`.",
    ),
    "group": (
        {"type": "array", "items": {**_TEXT, "minLength": 1, "maxLength": 64}, "maxItems": 32},
        "A group of that user, given once for each. With neither `user` nor `group`, "
        "`kubeadm:cluster-admins`, or `system:masters` before Kubernetes 1.29.",
    ),
    "ttl": (
        {"type": "integer", "minimum": 1, "maximum": 365 * 24 * 3600, "default": 3600},
        "For how many seconds the certificate is valid. It cannot be revoked.",
    ),
    "provisioned": (
        {"type": "boolean"},
        "Whether the infrastructure of the request's Clusters exists. A later apply without it keeps it.",
    ),
}
_FAILURES = {
    400: "A parameter or the body cannot be read.",
    401: "The token is missing, unknown or expired.",
    403: "The token's role or namespace does not allow this.",
    404: "The object in the path does not exist.",
    409: "It contradicts what is stored. The message says how.",
    413: f"Past a limit: {limits.REQUEST_BYTES // limits.MIB} MiB a request, "
    f"{limits.OBJECT_BYTES / limits.MIB:g} MiB an object, {limits.OBJECTS_PER_APPLY:,} objects an apply.",
    422: "Fields are faulty. `details.causes` lists them all.",
    503: "Not yet: the data waits, or the database is away. Ask again after `Retry-After` seconds.",
}
_ALWAYS = (400, 401, 403, 503)
_DATA = {
    "description": "cloud-config as text, or Ignition as JSON.",
    "content": {"text/plain": {"schema": _TEXT}, _JSON: {"schema": {"type": "object"}}},
}


def _json(schema: str, description: str) -> Json:
    return {"description": description, "content": {_JSON: {"schema": refer(schema)}}}


def _body(schema: Json, bodies: Json) -> Json:
    shown = {
        summary.lower().replace(",", "").replace(" ", "-"): {"summary": summary, "value": value}
        for summary, value in bodies.items()
    }
    return {
        "required": True,
        "content": {_JSON: {"schema": schema, "examples": shown}, _YAML: {"schema": schema}},
    }


@dataclass(frozen=True)
class _Route:
    id: str
    method: str
    path: str
    summary: str
    description: str
    replies: dict[int, Json]
    names: Json = field(default_factory=dict)  # each path parameter's example, besides the namespace
    query: Sequence[str] = ("wait",)
    failures: Sequence[int] = ()
    body: Json | None = None


def _cluster_routes() -> Iterator[_Route]:
    yield _Route(
        "apply",
        "post",
        "/v1/apply",
        "Apply manifests",
        "Creates or updates every object, all or nothing, in v1beta1 or v1beta2. Kinds that are not served "
        "are skipped with a warning. The same request again changes nothing.",
        {200: _json("Applied", "Everything was stored.")},
        query=("namespace", "endpoint", "provisioned", "wait", "dryRun", "fieldValidation"),
        failures=(409, 413, 422),
        body=_body(refer("Manifests"), examples.MANIFESTS),
    )
    yield _Route(
        "registerMachine",
        "post",
        f"{_NAMESPACE}/clusters/{{cluster}}/machines",
        "Register or claim a machine",
        "Makes a Machine and its KubeadmConfig, or claims a free Machine of a fleet, and answers with the "
        "data if it is ready. A different request under the same name, or a claim on a full fleet, is a "
        "409. A `registrar` may, for workers of its cluster, from a template or a fleet.",
        {
            201: _json("Answer", "The machine is new."),
            200: _json("Answer", "The same request was made before."),
        },
        {"cluster": "demo"},
        ("wait", "dryRun", "fieldValidation"),
        (409, 413, 422),
        _body({"anyOf": [refer("Registration"), refer("Claim")]}, examples.REGISTRATIONS),
    )
    yield _Route(
        "getKubeconfig",
        "get",
        f"{_NAMESPACE}/clusters/{{name}}/kubeconfig",
        "Get a kubeconfig",
        "For the workload cluster: by default an admin's, good for an hour. It waits for an endpoint and a "
        "CA, and is a 409 where the service lacks the CA's key.",
        {200: {"description": "A kubeconfig.", "content": {_YAML: {"schema": {"type": "object"}}}}},
        {"name": "demo"},
        ("user", "group", "ttl"),
        (409,),
    )
    boot_url = f"{_NAMESPACE}/clusters/{{name}}/boot-url"
    yield _Route(
        "getBootURL",
        "get",
        boot_url,
        "Get the boot URL of a cluster's Hosts",
        "Under it, `hosts/ID/` serves each Host's NoCloud files, `ignition` and `script`. A control plane's "
        "data goes only to a Host whose `spec.approved` is true.",
        {200: _json("BootURL", "The same until it is replaced.")},
        {"name": "demo"},
        (),
    )
    yield _Route(
        "replaceBootURL",
        "post",
        boot_url,
        "Replace the boot URL",
        "The old one stops working. Hosts that have their Machine's own stub go on with that.",
        {200: _json("BootURL", "The new one.")},
        {"name": "demo"},
        ("dryRun",),
    )
    refresh, pending = (
        f"{_NAMESPACE}/clusters/{{name}}/refresh",
        {200: _json("Pending", "What is left to do.")},
    )
    yield _Route(
        "refreshCluster",
        "post",
        refresh,
        "Observe a cluster now",
        "Has the service read the cluster's Nodes and certificates now, and not when that is next due.",
        pending,
        {"name": "demo"},
        (),
    )
    yield _Route(
        "listPendingJobs",
        "get",
        refresh,
        "List a cluster's pending jobs",
        "Once the list is empty after a refresh, the Cluster and its Machines show the present state.",
        pending,
        {"name": "demo"},
        (),
    )
    yield _Route(
        "importCluster",
        "post",
        f"{_NAMESPACE}/clusters/{{name}}/import",
        "Take over a running cluster",
        "Applies the manifests, and gives each Node a Machine whose host counts as being what they say, all "
        "or nothing. `bootstrap-api import` reads the cluster and makes this request.",
        {200: _json("Imported", "The cluster is stored.")},
        {"name": "running"},
        (),
        (409, 413, 422),
        _body(refer("Import"), examples.IMPORTS),
    )
    yield _Route(
        "reinitializeCluster",
        "post",
        f"{_NAMESPACE}/clusters/{{name}}/reinitialize",
        "Start a lost cluster again",
        "After the loss of every control plane: keeps the CAs, resets every Machine and frees the init "
        "lock. With `snapshot`, the workers that have joined stay, and the first control plane gets that "
        "snapshot. It is a 409 while the endpoint answers under this cluster's CA, and for a Cluster that is "
        "paused, adopted or not initialized.",
        {200: _json("Reinitialized", "A control plane may run `kubeadm init` again.")},
        {"name": "demo"},
        ("dryRun",),
        (409, 413, 422),
        _body(refer("Confirmation"), {"Confirmed by name": {"confirm": "demo"}}),
    )


def _machine_routes() -> Iterator[_Route]:
    registered, machine = (
        f"{_NAMESPACE}/clusters/{{cluster}}/machines/{{name}}",
        f"{_NAMESPACE}/machines/{{name}}",
    )
    yield _Route(
        "getMachine",
        "get",
        registered,
        "Read a machine and its data",
        "The answer of its registration, as it is now. Data that a reply has carried is never made again. A "
        "`viewer` may, and gets no data; a `registrar` may, for the machines that it registered.",
        {200: _json("Answer", "Also while the data waits.")},
        {"cluster": "demo", "name": "cp-0"},
    )
    yield _Route(
        "getMachineData",
        "get",
        f"{machine}/bootstrap-data",
        "Get a machine's data alone",
        "Ready to be its user-data; under stub delivery, the stub. While it waits, the reply is a 503 with "
        "the reason. A `registrar` may, for the machines that it registered.",
        {200: _DATA},
        {"name": "cp-0"},
        ("cluster", "wait"),
        (409,),
    )
    yield _Route(
        "getMachineScript",
        "get",
        f"{machine}/script",
        "Get a machine's data as a shell script",
        "To pipe into `sudo sh` on a host that is already installed; under stub delivery, a script that "
        "fetches it. A config that needs cloud-init is a 422, and data that is out of date a 409. For a "
        "joined host that is to have an agent and lacks one, an `admin` gets a script that installs only "
        "that. A `registrar` may, for the machines that it registered.",
        {200: {"description": "A POSIX shell script.", "content": {"text/plain": {"schema": _TEXT}}}},
        {"name": "cp-0"},
        ("cluster", "wait"),
        (409, 422),
    )
    yield _Route(
        "revokeToken",
        "delete",
        f"{machine}/token",
        "Revoke a join token",
        "The machine gets no other until it is reset. It is a 409 where the service made no token for it.",
        {200: _json("AnswerWithWarnings", "The token is revoked.")},
        {"name": "worker-0"},
        ("cluster", "dryRun"),
        (409,),
    )
    yield _Route(
        "resetMachine",
        "post",
        f"{machine}/reset",
        "Reset a machine",
        "Its host is being reinstalled: forgets the join, and issues a new token, boot credential and data. "
        "It is a 409 while paused, and with `removeNode` wherever retiring is.",
        {
            200: _json("AnswerWithWarnings", "With the new data, if it is ready."),
            202: _json("AnswerWithWarnings", "The Node is being removed, and the reset follows."),
        },
        {"name": "worker-0"},
        ("cluster", "removeNode", "force", "wait", "dryRun"),
        (409,),
    )
    yield _Route(
        "acceptMachine",
        "post",
        f"{machine}/accept",
        "Accept a host that was changed by hand",
        "Takes the host as being what the manifests say, so that its Machine is up to date. It is a 409 "
        "until its data has been fetched, while paused, and while the host is seen to run another version.",
        {200: _json("AnswerWithWarnings", "The Machine, with its fleet's present template.")},
        {"name": "cp-0"},
        ("cluster", "dryRun"),
        (409,),
    )
    yield _Route(
        "retireMachine",
        "post",
        f"{machine}/retire",
        "Retire a machine",
        "Cordons its Node, evicts its pods, removes a control plane's etcd member, deletes the Node and then "
        "the Machine. It is a 409 while paused, for the last control plane, and where etcd would lose its "
        "quorum. If no Machine has the name, it may be a Node's or an etcd member's.",
        {202: _json("AnswerWithWarnings", "The Operation that it names has the steps.")},
        {"name": "cp-0"},
        ("cluster", "force", "node", "dryRun"),
        (409,),
    )
    yield _Route(
        "removeMachine",
        "delete",
        registered,
        "Remove a machine",
        "With its config, data and token. Its host and its Node are left alone. A `registrar` may, for the "
        "machines that it registered.",
        {200: _json("Removed", "It is gone.")},
        {"cluster": "demo", "name": "worker-0"},
        ("dryRun",),
    )
    yield _Route(
        "removeMachineByName",
        "delete",
        machine,
        "Remove a machine by its name alone",
        "The same, for a caller who does not know its cluster.",
        {200: _json("Removed", "It is gone.")},
        {"name": "host-17"},
        ("cluster", "dryRun"),
        (409,),
    )


def _status_routes() -> Iterator[_Route]:
    for id_, path, where, names in (
        ("getStatus", "/v1/status", "every namespace", {}),
        ("getNamespaceStatus", f"{_NAMESPACE}/status", "one namespace", {"namespace": "default"}),
    ):
        yield _Route(
            id_,
            "get",
            path,
            f"Read where the machines of {where} stand",
            "What `bootstrap-api status` prints. It does not count as a fetch of any data. A `viewer` may.",
            {200: _json("Report", "Each cluster with its machines.")},
            names,
            ("cluster", "reason", "all"),
            (404,),
        )


def _fleet_routes(kind: str, example: str, data: str, reset: str) -> Iterator[_Route]:
    path, names = f"{_NAMESPACE}/{kind.lower()}s/{{name}}", {"name": example}
    reply = {200: _json("NamedBootstrap", "Also while the data waits.")}
    yield _Route(f"get{kind}", "get", path, f"Read a {kind}'s user-data", data, reply, names)
    yield _Route(
        f"get{kind}Data",
        "get",
        f"{path}/bootstrap-data",
        f"Get a {kind}'s user-data alone",
        "The same, as the whole body. While it waits, the reply is a 503 with the reason.",
        {200: _DATA},
        names,
    )
    yield _Route(
        f"reset{kind}",
        "post",
        f"{path}/reset",
        f"Reset a {kind}",
        reset,
        reply,
        names,
        ("wait", "dryRun"),
        (409,),
    )


def _operation_routes() -> Iterator[_Route]:
    for verb, description in {
        "continue": "Finishes the step that waits for a person. It is a 409 if none does.",
        "cancel": "It stops at its next safe point, and lifts the cordons that it set. It is a 409 once it "
        "has succeeded or failed.",
        "retry": "Takes up a failed or cancelled one where it stopped, or tries a blocked one at once. It is "
        "a 409 once it has succeeded, and wherever starting it would be.",
    }.items():
        yield _Route(
            f"{verb}Operation",
            "post",
            f"{_NAMESPACE}/operations/{{name}}/{verb}",
            f"{verb.capitalize()} an operation",
            description,
            {200: _json("Steered", "The Operation, as it is now.")},
            {"name": examples.OPERATION},
            ("dryRun",),
            (409,),
        )


def _snapshot_routes() -> Iterator[_Route]:
    path = f"{_NAMESPACE}/clusters/{{name}}/snapshots"
    yield _Route(
        "listSnapshots",
        "get",
        path,
        "List a cluster's snapshots",
        "Those that are in the storage, also of a Cluster that does not exist. A `viewer` may. An Operation "
        "of the type `Snapshot` takes one.",
        {200: _json("Snapshots", "Also if there is none.")},
        {"name": "demo"},
        (),
    )
    for part, media_type, schema, description in (
        (
            "data",
            "application/octet-stream",
            {**_TEXT, "format": "binary"},
            "The file that `etcdutl` reads, which holds every Secret of the cluster. All of it is checked "
            "first, and it is a 409 if it was truncated or altered.",
        ),
        (
            "keys",
            _YAML,
            {"type": "object"},
            "The cluster's keys and encryption configuration of that time, as Secrets.",
        ),
    ):
        yield _Route(
            f"getSnapshot{part.capitalize()}",
            "get",
            f"{path}/{{snapshot}}/{part}",
            f"Read a snapshot's {part}",
            f"{description} The read is in the audit record.",
            {200: {"description": "It is not encrypted.", "content": {media_type: {"schema": schema}}}},
            {"name": "demo", "snapshot": examples.SNAPSHOT},
            (),
            (409,),
        )


def _routes() -> dict[str, list[_Route]]:
    return {
        "Clusters": [*_cluster_routes(), *_status_routes()],
        "Machines": [*_machine_routes()],
        "Operations": [*_operation_routes()],
        "Snapshots": [*_snapshot_routes()],
        "Fleets": [
            *_fleet_routes(
                "MachineDeployment",
                "md-0",
                "One stub for all of its hosts. With it, each host claims a Machine at boot.",
                "Replaces the credential in the stub. Machines that were claimed keep their own.",
            ),
            *_fleet_routes(
                "MachinePool",
                "pool-0",
                "One document for all of its hosts: join data whose token is replaced at half its life, or a "
                "stub that always leads to a live token.",
                "Replaces its credential and deletes its tokens. It is a 409 while paused.",
            ),
        ],
    }


def _describe_operation(operation: _Route, tag: str) -> Json:
    names = {"namespace": "default", **operation.names} if operation.names else {}
    in_path = [
        {
            "name": name,
            "in": "path",
            "required": True,
            "schema": {**_TEXT, "minLength": 1},
            "example": example,
        }
        for name, example in names.items()
    ]
    in_query = [
        {"name": name, "in": "query", "schema": _QUERY[name][0], "description": _QUERY[name][1]}
        for name in operation.query
    ]
    warning = {"Warning": {"description": 'Each as `299 - "text"`.', "schema": _TEXT}}
    failures = sorted({*_ALWAYS, *operation.failures, *([404] if names else [])})
    return {
        "operationId": operation.id,
        "tags": [tag],
        "summary": operation.summary,
        "description": operation.description,
        "parameters": in_path + in_query,
        **({"requestBody": operation.body} if operation.body else {}),
        "responses": {
            **{str(code): {**reply, "headers": warning} for code, reply in operation.replies.items()},
            **{str(code): {"$ref": f"#/components/responses/{code}"} for code in failures},
        },
    }


def _describe_failures() -> Json:
    failures = {str(code): _json("Failure", description) for code, description in _FAILURES.items()}
    failures["503"]["headers"] = {"Retry-After": {"required": True, "schema": {"type": "integer"}}}
    return failures


def list_operations() -> Iterator[tuple[str, str, Json]]:
    """Each with its method and path, in the order in which their examples work."""
    for tag, operations in _routes().items():
        for operation in operations:
            yield operation.method, operation.path, _describe_operation(operation, tag)


@cache
def describe_api() -> Json:
    paths: Json = {}
    for method, path, operation in list_operations():
        paths.setdefault(path, {})[method] = operation
    return {
        "openapi": "3.0.3",
        "info": {"title": "bootstrap-api", "version": "1", "description": _INTRODUCTION},
        "servers": [{"url": "/"}],
        "security": [{"token": []}],
        "tags": [{"name": tag} for tag in _routes()],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "responses": _describe_failures(),
            "schemas": describe_messages() | describe_objects(),
        },
    }
