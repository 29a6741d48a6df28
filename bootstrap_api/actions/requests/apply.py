"""Creates or updates many objects, all or nothing."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import NamedTuple

from bootstrap_api.actions.kinds import objects, registry
from bootstrap_api.actions.kinds.registry import Kind
from bootstrap_api.actions.machines.delivery import Answer, read_answer, request_delivery
from bootstrap_api.actions.machines.findings import warn_of_findings
from bootstrap_api.actions.requests.scripts import check_ssh_host
from bootstrap_api.actions.requests.write import reconcile_queued, write_transaction
from bootstrap_api.actions.store import locks
from bootstrap_api.actions.store.conditions import set_initialization
from bootstrap_api.actions.store.lookups import members_of
from bootstrap_api.actions.store.statements import Key
from bootstrap_api.actions.store.transaction import Transaction, key_of
from bootstrap_api.errors import Fault, Invalid, Refusal
from bootstrap_api.models import (
    ApiObject,
    Cluster,
    Host,
    Json,
    KubeadmConfig,
    Machine,
    MachineFleet,
    Operation,
)
from bootstrap_api.schema.paths import printable
from bootstrap_api.schema.reading.documents import Document
from bootstrap_api.schema.reading.manifests import apply_manifest, outline

SETTINGS_LOST = "It belongs in kubeadm's own file, and no machine gets its settings."

_KUBEADM_GROUPS = ("kubeadm.k8s.io", "kubelet.config.k8s.io", "kubeproxy.config.k8s.io")
_FROM_KUBEADM = "Or make manifests of the whole file: `bootstrap-api new NAME --from-kubeadm FILE`."
_PLACES = {
    f"{name}Configuration": f"Move them to spec.{name.lower()}Configuration of a KubeadmConfig."
    for name in ("Cluster", "Init", "Join")
}


@dataclass(frozen=True)
class Options:
    namespace: str = "default"
    endpoint: Json | None = None
    provisioned: bool | None = None
    dry_run: bool = False
    field_validation: str = "Warn"
    may_dial: bool = True


@dataclass(frozen=True, kw_only=True)
class PlacedFault(Fault):
    sentence: str  # the same with its place first, for a reader who has the files at hand


@dataclass
class Applied:
    objects: list[tuple[Kind, str, ApiObject]] = field(default_factory=list)  # each with its version
    machines: list[Answer] = field(default_factory=list)
    members: list[Machine] = field(default_factory=list)  # those of its fleets, whose data stays unclaimed
    operations: list[Operation] = field(default_factory=list)  # the Updates that it has set off
    warnings: list[str] = field(default_factory=list)
    findings: set[str] = field(default_factory=set)  # those of the warnings that come from the checks
    documents: list[Document] = field(default_factory=list)  # those that were not skipped, as in `objects`


class _Item(NamedTuple):
    document: Document
    kind: Kind
    version: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return f'{self.kind.schema.kind} "{printable(self.name)}"'


def apply_documents(
    documents: Sequence[Document],
    options: Options,
    around: Callable[[Transaction], AbstractContextManager[object]] = nullcontext,
) -> Applied:
    """Stores the documents' objects. `around` does more in the same transaction, before they are reconciled.

    It locks every namespace that they name, and a repeat changes nothing.
    """
    result = Applied()
    items = [
        item for document in documents if (item := _identify(document, options.namespace, result.warnings))
    ]
    _check_request(documents, items, options, result.warnings)
    result.documents = [item.document for item in items]
    scope = locks.whole(*(item.namespace if item.kind.schema.namespaced else item.name for item in items))
    with write_transaction(scope, dry_run=options.dry_run, may_dial=options.may_dial) as tx:
        with around(tx):
            admitted = _admit_all(tx, items, options, result.warnings)
            faults: list[tuple[_Item, Fault]] = []
            for item, stored in zip(items, admitted, strict=True):
                with _gathering(faults, item):
                    result.objects.append((item.kind, item.version, _store(tx, item, stored, options)))
                _refuse(faults)
        _check_ssh_hosts(tx, items, [obj for _, _, obj in result.objects])
        machines = [obj for _, _, obj in result.objects if isinstance(obj, Machine)]
        for machine in machines:
            request_delivery(tx, machine)
        if options.dry_run:  # they would be gone after the block
            reconcile_queued(tx)
            result.objects += _list_generated(tx, result)
            result.members = _list_members(result)
    if not options.dry_run:
        result.members = _list_members(result)
    result.machines = [read_answer(tx.context, machine) for machine in machines]
    result.objects = [(kind, version, tx.context.latest(obj)) for kind, version, obj in result.objects]
    for _, _, obj in result.objects:  # so that the same request warns in the same way a second time
        if not isinstance(obj, KubeadmConfig):
            warn_of_findings(tx.context, obj)
    result.operations = [tx.context.latest(each) for each in tx.context.added_operations]
    result.warnings += tx.context.warnings
    result.findings = tx.context.findings
    return result


def _check_ssh_hosts(tx: Transaction, items: Sequence[_Item], stored: Sequence[ApiObject]) -> None:
    """Names the faults of each fleet once."""
    pairs = zip(items, stored, strict=True)
    hosts = [(item, obj) for item, obj in pairs if isinstance(obj, Host) and obj.spec.get("ssh")]
    if hosts:
        reconcile_queued(tx)  # which gives them their Machines
    faults: dict[tuple[str, str], list[tuple[_Item, Fault]]] = {}
    for item, host in hosts:
        if not (found := faults.setdefault((host.namespace, host.fleet), [])):
            with _gathering(found, item):
                check_ssh_host(tx, host)
    _refuse([each for found in faults.values() for each in found])


def _list_generated(tx: Transaction, result: Applied) -> list[tuple[Kind, str, ApiObject]]:
    """Returns what topologies made or changed, besides the request's own objects."""
    held, kinds = {id(obj) for _, _, obj in result.objects}, registry.BY_MODEL
    generated = {id(obj): obj for obj in tx.context.topologies.written if id(obj) not in held}.values()
    return [(kinds[type(obj)], kinds[type(obj)].schema.versions[0], obj) for obj in generated]


def _list_members(result: Applied) -> list[Machine]:
    """Returns the Machines of the request's fleets, and of the fleets of its Clusters."""
    found: dict[int, Machine] = {}
    for _, _, obj in result.objects:
        if isinstance(obj, MachineFleet):
            rows = members_of(obj)
        elif isinstance(obj, Cluster):
            rows = obj.select(Machine).exclude(fleet="")
        else:
            continue
        found |= {machine.id: machine for machine in rows.only("name", "status")}
    held = {obj.id for _, _, obj in result.objects if isinstance(obj, Machine)}
    return [found[id_] for id_ in sorted(found.keys() - held)]


def _identify(document: Document, default_namespace: str, warnings: list[str]) -> _Item | None:
    value = objects.with_generated_name(document.value)
    api_version, kind_name, metadata = value.get("apiVersion"), value.get("kind"), value.get("metadata")
    if not (isinstance(api_version, str) and isinstance(kind_name, str) and api_version and kind_name):
        raise Refusal(f"{document.locate()}: an object needs an apiVersion and a kind")
    metadata = metadata if isinstance(metadata, dict) else {}
    name, (group, _, version) = objects.text_of(metadata.get("name")), api_version.rpartition("/")
    kind = next((k for k in registry.KINDS if (k.schema.group, k.schema.kind) == (group, kind_name)), None)
    if kind is None:
        warnings.append(
            f'Skipped {printable(kind_name)} "{printable(name)}": {printable(api_version)} is '
            f"not served for it.{_explain_skip(group, kind_name)}"
        )
        return None
    if version not in kind.schema.versions:
        served = " and ".join(kind.schema.versions)
        raise Refusal(
            f"{document.locate('apiVersion')}: {kind_name} is served in {served}, not {printable(version)}"
        )
    namespace = (
        objects.text_of(metadata.get("namespace")) or default_namespace if kind.schema.namespaced else ""
    )
    return _Item(replace(document, value=objects.placed(value, namespace)), kind, version, namespace, name)


def _explain_skip(group: str, name: str) -> str:
    """Returns a hint for a misspelt kind or one of kubeadm's own, which would be skipped unnoticed."""
    if group in _KUBEADM_GROUPS:
        cure = _PLACES.get(name, "Move them to spec.kubelet or spec.kubeProxy of a HostProfile.")
        return f" {SETTINGS_LOST} {cure} {_FROM_KUBEADM}"
    kinds = ["List", *(kind.schema.kind for kind in registry.KINDS if kind.schema.group == group)]
    served = {kind.lower(): kind for kind in kinds}
    near = get_close_matches(printable(name.strip()).lower(), served, n=1, cutoff=0.85)
    return f" Did you mean {served[near[0]]}?" if near else ""


def _check_request(
    documents: Sequence[Document], items: Sequence[_Item], options: Options, skips: Sequence[str]
) -> None:
    if not documents:
        raise Refusal("The request holds no objects.")
    seen: dict[object, _Item] = {}
    for item in items:
        first = seen.setdefault((item.kind.model, item.namespace, item.name), item)
        if first is not item and item.name:
            raise Refusal(f"{item.document.locate()}: {item} is also in {first.document.locate()}")
    clusters = sum(item.kind is registry.CLUSTER for item in items)
    cause = next((f" {skip}" for skip in skips if skip.endswith("Did you mean Cluster?")), "")
    if options.endpoint and clusters != 1:
        raise Refusal(
            f"?endpoint= is for the request's one Cluster, and this request holds {clusters}.{cause}"
        )
    if options.provisioned is not None and not clusters:
        raise Refusal(f"?provisioned= is for the request's Cluster, and this request holds none.{cause}")


def _admit_all(tx: Transaction, items: Sequence[_Item], options: Options, warnings: list[str]) -> list[Json]:
    """Checks each object alone, and then each against the others as they will be."""
    admitted: dict[tuple[type[ApiObject], str, str], Json] = {}
    faults: list[tuple[_Item, Fault]] = []
    reads: list[Key] = []
    storable = filter(_is_storable, items)
    tx.load(*(key_of(item.kind.model, namespace=item.namespace, name=item.name) for item in storable))
    for item in items:
        old = tx.get(item.kind.model, item.namespace, item.name) if _is_storable(item) else None
        with _gathering(faults, item):
            if old:
                sent = item.document.value["metadata"].get("resourceVersion")
                objects.check_preconditions(old, {"resourceVersion": sent})
            manifest = _merge(item, old, options)
            result = item.kind.schema.admit(manifest, item.version, old.document() if old else None)
            warnings += objects.report_admission(result, options.field_validation, f"{item}: ")
            admitted[item.kind.model, item.namespace, item.name] = result.object
            reads += item.kind.list_reads(item.namespace, result.object, old)
    tx.load(*reads)
    for item in items:
        if stored := admitted.get((item.kind.model, item.namespace, item.name)):
            with _gathering(faults, item):
                old = tx.get(item.kind.model, item.namespace, item.name)
                objects.check_object(tx, item.kind, old, stored, item.version, admitted)
    _refuse(faults)
    return list(admitted.values())


def _is_storable(item: _Item) -> bool:
    return (item.namespace + item.name).isprintable()  # admission refuses the rest with a path


def _refuse(faults: Sequence[tuple[_Item, Fault]]) -> None:
    if faults:
        first = faults[0][0]
        raise Invalid(first.kind.schema.kind, printable(first.name), [fault for _, fault in faults])


@contextmanager
def _gathering(faults: list[tuple[_Item, Fault]], item: _Item) -> Iterator[None]:
    try:
        yield
    except Invalid as invalid:
        for fault in invalid.faults:
            where = item.document.locate(fault.field)
            message, sentence = f"{fault.message} ({item}, {where})", f"{where}: {item}: {fault}"
            faults.append((item, PlacedFault(fault.field, message, fault.reason, sentence=sentence)))
    except Refusal as refusal:
        refusal.args = (f"{item.document.locate()}: {refusal}",)
        raise


def _merge(item: _Item, old: ApiObject | None, options: Options) -> Json:
    manifest = item.document.value
    if old:
        current, last = item.kind.schema.present(old.document(), item.version), old.last_applied or {}
        is_comparable = last.get("version") == item.version
        if not is_comparable:  # the manifest then stands for the whole spec
            current["metadata"] = {**current["metadata"], "annotations": old.annotations}
        parts = ("metadata", "spec") if is_comparable else ("metadata",)
        merged = {
            part: apply_manifest(current.get(part), manifest.get(part) or {}, last.get(part))
            for part in parts
            if part in current
        }
        manifest = {**manifest, **merged}
    endpoint = options.endpoint or (isinstance(old, Cluster) and old.given_endpoint)
    if item.kind is registry.CLUSTER and endpoint and isinstance(spec := manifest.get("spec") or {}, dict):
        manifest = {**manifest, "spec": {**spec, "controlPlaneEndpoint": endpoint}}
    return manifest


def _store(tx: Transaction, item: _Item, stored: Json, options: Options) -> ApiObject:
    if obj := tx.get(item.kind.model, item.namespace, item.name):
        objects.update_object(tx, item.kind, obj, stored)
    else:
        obj = objects.create_object(tx, item.kind, item.namespace, stored)
    written = {part: outline(item.document.value.get(part)) for part in ("metadata", "spec")}
    obj.last_applied = {"version": item.version, **written}
    if isinstance(obj, Cluster):
        if options.endpoint:
            obj.given_endpoint = obj.spec["controlPlaneEndpoint"]
        if options.provisioned is not None:
            set_initialization(tx, obj, infrastructureProvisioned=options.provisioned)
    return obj
