"""The JSON of requests and replies. That of objects and registrations is derived from their schemas."""

from functools import cache

from bootstrap_api import limits
from bootstrap_api.actions.kinds.registry import KINDS, MACHINE
from bootstrap_api.actions.machines import lifecycle
from bootstrap_api.api.kube.openapi import describe_node
from bootstrap_api.models import Json
from bootstrap_api.schema.kind import Schema
from bootstrap_api.schema.machines.registration import CLAIM, REGISTRATION

_REQUEST_FIELDS = {
    "name": "The host's name. A registration also gives it to the Machine and its KubeadmConfig.",
    "role": "In a claim, it must be the fleet's.",
    "version": "The Kubernetes version, such as `v1.37.4`.",
    "configTemplate": "The name of a KubeadmConfigTemplate. A `config` beside it is a merge patch on it.",
    "config": "A v1beta2 KubeadmConfig's `spec`. With neither this nor a template, the spec is empty.",
    "from": "`MachineDeployment/NAME`, `MachineSet/NAME` or `KubeadmControlPlane/NAME`.",
    "labels": "For the Machine. One that contradicts the role is refused.",
    "annotations": "For the Machine, such as `bootstrap-api/delivery: stub`.",
}


def refer(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def _text(description: str, *choices: str) -> Json:
    return {"type": "string", "description": description, **({"enum": list(choices)} if choices else {})}


def _list(item: Json, description: str) -> Json:
    return {"type": "array", "items": item, "description": description}


def _record(description: str, required: Json, optional: Json | None = None) -> Json:
    return {
        "type": "object",
        "description": description,
        "properties": required | (optional or {}),
        "required": list(required),
        "additionalProperties": False,
    }


def _describe_kind(schema: Schema) -> Json:
    version = schema.versions[0]
    described = describe_node(schema.shape(version), (schema.kind,))
    identity = {
        "apiVersion": {"type": "string", "enum": [schema.api_version(version)]},
        "kind": {"type": "string", "enum": [schema.kind]},
    }
    return {
        **described,
        "properties": described["properties"] | identity,
        "required": sorted({*described.get("required", ()), *identity}),
    }


def _describe_request(description: str, derived: Json) -> Json:
    fields = {
        name: {**each, "description": _REQUEST_FIELDS[name]} for name, each in derived["properties"].items()
    }
    return {**derived, "description": description, "properties": fields}


def describe_objects() -> Json:
    """Every kind, in its preferred version."""
    return {kind.schema.kind: _describe_kind(kind.schema) for kind in KINDS}


def _describe_report() -> Json:
    def count(description: str) -> Json:
        return {"type": "integer", "description": description}

    states = list(lifecycle.state_rules())
    why = {"reason": _text("For programs."), "message": _text("For people.")}
    machine = _record(
        "One Machine, with the reason and the message of its `Ready` condition.",
        {
            "name": _text("The Machine's name."),
            "host": _text("The host name that claimed it, or else its own."),
            "role": _text("Its role.", "control-plane", "worker"),
            "phase": _text("Its `status.phase`."),
            "state": _text("`failed` and `stuck` need a person.", *states),
            **why,
        },
    )
    stuck = {"type": "boolean", "description": "Whether it needs a person."}
    note = _record("A condition.", {"object": _text("Its subject, as `KIND/NAME`."), **why, "stuck": stuck})
    group = _record(
        "The machines with one reason and state.", {"count": count("How many."), "example": machine}
    )
    operation = _record(
        "One Operation.",
        {
            "name": _text("Its name."),
            "type": _text("Its `spec.type`."),
            "phase": _text("Its `status.phase`.", "Pending", "Running", "Blocked", "Failed"),
            "message": _text("What it waits for, or why it failed."),
            "awaitsOperator": {"type": "boolean", "description": "Whether it waits for `continue`."},
            "steps": count("How many steps it has."),
            "stepsDone": count("How many of them are done."),
            "recent": {"type": "boolean", "description": "False if it failed over ten minutes ago."},
        },
    )
    cluster = _record(
        "A Cluster, or the machines that name a missing one.",
        {
            "namespace": _text("Its namespace."),
            "name": _text("Its name."),
            "version": _text("The version in its kubeadm-config. Empty until that has been read."),
            "total": count("How many Machines it has."),
            "joined": count("How many of them have joined."),
            "states": _record("How many are in each state.", {state: count("") for state in states}),
            "complete": {
                "type": "boolean",
                "description": "Whether its fleets have made all their Machines, and every edit "
                "has reached those with an agent.",
            },
            "notes": _list(note, "What holds up the cluster or a fleet, and where each pool stands."),
            "operations": _list(
                operation, "Those under way, and failed ones with no later one of their type."
            ),
            "machines": _list(machine, "Control planes first. Empty where `reasons` counts them."),
            "reasons": _list(group, "For a large cluster, in place of `machines`."),
        },
    )
    warnings = _list({"type": "string"}, "The service's own processes that keep dying.")
    return _record(
        "Where the machines stand.", {"clusters": _list(cluster, "By name."), "warnings": warnings}
    )


@cache
def describe_messages() -> Json:
    any_object = {
        "type": "object",
        "description": "An object of any kind and version. `kubectl explain` describes each.",
        "properties": {"apiVersion": {"type": "string"}, "kind": {"type": "string"}},
        "required": ["apiVersion", "kind"],
    }
    manifest = {"anyOf": [*(refer(kind.schema.kind) for kind in KINDS), refer("Object")]}
    manifests = {"type": "array", "items": manifest, "maxItems": limits.OBJECTS_PER_APPLY}
    warnings = _list({"type": "string"}, "What the `Warning` header holds, in full.")
    answer = {
        "name": _text("The host's name."),
        "machine": refer(MACHINE.schema.kind),
        "bootstrap": refer("Bootstrap"),
    }
    head = {"kind": _text("", "Status"), "apiVersion": _text("", "v1"), "metadata": {"type": "object"}}
    cause = _record(
        "One faulty field.",
        {
            "field": _text("Its path as it was sent, such as `spec.files[2].path`."),
            "message": _text("What is wrong. After an apply, also the object, document and line."),
            "reason": _text("Kubernetes' word for it, such as `FieldValueRequired`."),
        },
    )
    fields = {"name": _text("The first faulty object."), "kind": _text("Its kind.")}
    removed = {key: {"type": "string"} for key in ("name", "group", "kind", "uid")}
    return {
        "Manifests": {
            "description": "A YAML stream, one object, a JSON array or a List.",
            "anyOf": [refer("List"), manifests, *manifest["anyOf"]],
        },
        "List": {
            "type": "object",
            "description": "Several objects in one document.",
            "properties": {"apiVersion": _text("", "v1"), "kind": _text("", "List"), "items": manifests},
            "required": ["kind", "items"],
        },
        "Object": any_object,
        "Registration": _describe_request("A new machine.", describe_node(REGISTRATION, ())),
        "Claim": _describe_request("A free Machine of a fleet, for one host.", describe_node(CLAIM, ())),
        "Bootstrap": _record(
            "A machine's data, or why it waits.",
            {
                "ready": {"type": "boolean", "description": "Whether there is data."},
                "reason": _text("`Ready`, or what it waits for, such as `WaitingForControlPlane`."),
                "message": _text("What to do about the wait. Beside ready data, its warnings."),
            },
            {
                "format": _text("`cloud-config` or `ignition`. Empty without data."),
                "data": _text(
                    "The user-data, or the stub, as text. Empty while it waits, for a viewer "
                    "and in a dry run."
                ),
                "bootURL": _text("Under stub delivery, where the host calls. It holds a credential."),
            },
        ),
        "Applied": _record(
            "What an apply stored.",
            {
                "objects": _list(refer("Object"), "Each in the version that it was sent in."),
                "operations": _list(refer("Object"), "The Operations that it has set off, with their plans."),
                "warnings": warnings,
                "machines": _list(
                    refer("NamedBootstrap"), "Only the Machines that the request itself holds have `data`."
                ),
            },
        ),
        "BootURL": _record(
            "Where a Cluster's Hosts boot from.",
            {"bootURL": _text("It holds a credential. Empty in a dry run.")},
        ),
        "Report": _describe_report(),
        "NamedBootstrap": _record(
            "The data of a Machine or a fleet.", {"name": _text("Its name."), "bootstrap": refer("Bootstrap")}
        ),
        "Answer": _record("A machine and its data.", answer),
        "AnswerWithWarnings": _record(
            "A machine after a change.",
            {**answer, "warnings": warnings},
            {"operation": _text("The name of the Operation that removes its Node, if one does.")},
        ),
        "Steered": _record(
            "An Operation after a change.", {"operation": refer("Operation"), "warnings": warnings}
        ),
        "Snapshots": _record(
            "A cluster's snapshots.",
            {"snapshots": _list(refer("Snapshot"), "Oldest first."), "warnings": warnings},
        ),
        "Snapshot": _record(
            "A snapshot of etcd.",
            {
                "name": _text("Its time in UTC, and a random part."),
                "takenAt": {"type": "string", "format": "date-time"},
                "operation": _text("The Operation that took it."),
                "kubernetesVersion": _text("That of the oldest API server, or empty if none had been seen."),
                "etcdVersion": _text("That of the member that gave it."),
                "revision": {"type": "integer", "description": "etcd's revision just before it."},
                "size": {"type": "integer", "description": "The bytes of etcd's file."},
                "storedSize": {"type": "integer", "description": "Its bytes in the storage."},
            },
        ),
        "Pending": _record(
            "The jobs that are due or running.",
            {"pending": {"type": "array", "items": _text("A job's name.")}},
        ),
        "Import": _record(
            "A running cluster.",
            {
                "manifests": _text("Its objects in YAML. The Cluster must have `bootstrap-api/adopt`."),
                "nodes": {"type": "object", "description": "By the name of each Host, its Node."},
                "ca": _text("Its CA's certificate, which a Cluster of that name must have too."),
            },
        ),
        "Imported": _record("What there is to say of an import.", {"warnings": warnings}),
        "Confirmation": _record(
            "Guards against a slip.",
            {"confirm": _text("The Cluster's name.")},
            {"snapshot": _text("The snapshot of etcd to start from. Without one, the cluster is empty.")},
        ),
        "Reinitialized": _record(
            "A Cluster after a change.",
            {
                "cluster": refer("Cluster"),
                "operations": _list(refer("Object"), "The Restore, if a snapshot was named."),
                "warnings": warnings,
            },
        ),
        "Removed": _record(
            "A Kubernetes Status.",
            {
                **head,
                "status": _text("", "Success"),
                "details": _record("The Machine.", removed),
                "warnings": warnings,
            },
        ),
        "Failure": _record(
            "A Kubernetes Status. Every error is one.",
            {
                **head,
                "status": _text("", "Failure"),
                "code": {"type": "integer", "description": "The HTTP status."},
                "reason": _text("For programs. With a 503, what the data waits for."),
                "message": _text("For people."),
            },
            {"details": _record("With a 422.", {**fields, "causes": _list(cause, "Every faulty field.")})},
        ),
    }
