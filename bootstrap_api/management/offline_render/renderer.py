"""Makes a subject's data on each of its paths, as if all that it waits for in time had happened."""

import contextlib
import copy
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from bootstrap_api import limits, names
from bootstrap_api.actions.clusters.certificates import load_key_pairs, load_kubeconfig
from bootstrap_api.actions.clusters.versions import find_version
from bootstrap_api.actions.machines import stubs
from bootstrap_api.actions.machines.data import render_data
from bootstrap_api.actions.machines.findings import list_findings, serves_several_hosts
from bootstrap_api.actions.machines.host_values import fill_known_values
from bootstrap_api.actions.machines.inputs import add_discovery, find_options, gather_inputs
from bootstrap_api.actions.machines.reconcile import can_init, join_path, note_pki_layout
from bootstrap_api.actions.store.conditions import Waiting, find_condition
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.errors import Fault, Refusal
from bootstrap_api.management.offline_render import throwaway
from bootstrap_api.management.offline_render.origins import Origins
from bootstrap_api.management.offline_render.store import PUBLIC_URL
from bootstrap_api.management.offline_render.subjects import (
    SampleMachine,
    Subject,
    find_sample,
    list_subjects,
)
from bootstrap_api.models import (
    ApiObject,
    Cluster,
    Host,
    HostProfile,
    KubeadmControlPlane,
    Machine,
    MachineFleet,
    MachinePool,
)
from bootstrap_api.render import needs
from bootstrap_api.render.inputs import Inputs, Path, Rendered, RenderError
from bootstrap_api.render.stubs import Callback
from bootstrap_api.schema.endpoint import parse_endpoint
from bootstrap_api.schema.hosts.values import list_references

_FIELD_FIRST = re.compile(r"(?:([\w.\[\]-]+): )?(.*)", re.DOTALL)
# The field of a machine's spec that each reason is about.
_FIELDS = {
    "WaitingForCluster": "clusterName",
    "WaitingForConfig": "bootstrap.configRef",
    "ConfigNotServed": "bootstrap",
    "VersionMissing": "version",
    "PreflightCheckFailed": "version",
}
_UNHELD = ("FleetFull", "HostNameTaken")
_CURED_BY_PLACEHOLDERS = ("CertificateMissing", "WaitingForHost")
_REMEDY = "Add it, or pass --placeholders"


class OfflineRenderer:
    """Gathers faults and warnings, each once. It changes the store, which must be a private one."""

    def __init__(
        self, tx: Transaction, origins: Origins, *, placeholders: bool, strict: bool, prints_data: bool
    ) -> None:
        self._tx, self._origins, self._placeholders, self._strict = tx, origins, placeholders, strict
        self.faults: dict[str, None] = {}
        self.warnings: dict[str, None] = {}
        self.knows_version = True  # that of the last subject that was run
        samples = _list_samples(tx)
        _note_first_control_planes(samples)
        # The keys show only in data that is printed, and in the size of data that no stub fetches.
        self._needs_lifelike_keys = prints_data or not all(
            _has_stub(find_options(each.config, each.machine, each.cluster)) for each in samples
        )

    def check_topologies(self) -> None:
        """Reports each topology that is blocked, and so has made no fleet to render."""
        for cluster in self._tx.query(Cluster.objects.exclude(class_key="")):
            if (state := find_condition(cluster, "TopologyReconciled")).get("status") == "False":
                self.faults[self._origins.explain(cluster, Fault("spec.topology", state["message"]))] = None

    def run(self, subject: Subject, only: Path | None = None, *, every: bool) -> dict[Path, Rendered | None]:
        """Returns the data by path, with None for a fault.

        Unless `every` is set, it renders only the given path or else the first.
        """
        try:
            sample = find_sample(self._tx, subject)
        except Waiting as wait:
            self._report(subject, wait)
            return {}
        if sample is None:
            own = Fault(
                _machine_field(subject, "bootstrap.dataSecretName"), "the service makes no data for it"
            )
            (self.warnings if every else self.faults)[self._origins.explain(subject, own)] = None
            return {}
        self._provide_host(subject, sample)
        paths = _list_paths(sample)
        if only and only not in paths:
            raise Refusal(f"That machine never takes the path {only}. It can take {' or '.join(paths)}.")
        chosen = paths if every else [only or paths[0]]
        results = {path: self._attempt(subject, sample, path) for path in chosen}
        failing = self._report_findings(subject, sample, chosen)
        return {path: None if path in failing else rendered for path, rendered in results.items()}

    def _provide_host(self, subject: Subject, sample: SampleMachine) -> None:
        """Warns of a Host that gets no Machine and, with placeholders, makes up one that a fleet needs."""
        if isinstance(subject, Host) and (state := find_condition(subject, "Ready"))["reason"] in _UNHELD:
            self.warnings[self._origins.explain(subject, Fault("spec.from", state["message"]))] = None
        member, references = sample.machine, list_references(sample.config.spec)
        if self._placeholders and references and isinstance(member, Machine) and not member.held_by:
            member.held_by = throwaway.provide_host(self._tx, member.namespace, references)
            message = "the files hold no Host for its {{ .host }} placeholders. A placeholder stands in."
            self.warnings[self._origins.explain(subject, Fault("", message))] = None

    def _report_findings(self, subject: Subject, sample: SampleMachine, paths: list[Path]) -> list[Path]:
        """Returns the paths on which a finding is a fault."""
        cluster, config = sample.cluster, sample.config
        version, options = (
            find_version(cluster, sample.machine),
            find_options(config, sample.machine, cluster),
        )
        spec = fill_known_values(self._tx, sample.machine, config)
        check = partial(list_findings, self._tx, cluster, spec, version, options)
        shared = config.spec if serves_several_hosts(subject) else None
        self.knows_version = True
        for finding in check(paths, in_fleet=isinstance(subject, MachineFleet | Host), shared=shared):
            if finding.on_version:
                self.knows_version = False
                told = self._origins.explain(
                    subject, Fault(_machine_field(subject, "version"), finding.message)
                )
            elif finding.on_cluster or finding.on_profile:
                owner: ApiObject = cluster
                if finding.on_profile:
                    owner = self._tx.require(HostProfile, cluster.namespace, options[names.PROFILE])
                told = self._origins.explain(owner, Fault(f"spec.{finding.field}", finding.message))
            else:
                told = self._origins.explain_config(sample.holder, Fault(finding.field, finding.message))
            (self.faults if self._strict and finding.certain else self.warnings)[told] = None
        return [path for path in paths if self._strict and any(f.certain for f in check([path]))]

    def _attempt(self, subject: Subject, sample: SampleMachine, path: Path) -> Rendered | None:
        has_secrets = self._provide_secrets(sample)
        try:
            inputs = self._gather(sample, path)
            rendered = throwaway.mark_data(render_data(inputs, callback := _find_callback(sample, inputs)))
        except Waiting as wait:
            if wait.faults:
                self._report_config(subject, sample, *wait.faults)
            elif has_secrets or wait.reason != "WaitingForSecret":
                self._report(subject, wait)
            return None
        except RenderError as error:
            self._report_config(subject, sample, _as_fault(str(error)))
            return None
        for warning in rendered.warnings:
            self.warnings[self._origins.explain_config(sample.holder, _as_fault(warning))] = None
        if not callback and len(rendered.data.encode()) > limits.AWS_USER_DATA_BYTES:
            message = (
                f"its data is over the {limits.AWS_USER_DATA_BYTES:,} bytes of user-data that AWS takes. "
                f"There, compress it or use {names.DELIVERY}: stub."
            )
            self.warnings[self._origins.explain(subject, Fault("", message))] = None
        return rendered

    def _provide_secrets(self, sample: SampleMachine) -> bool:
        """Returns whether all that the config reads are there now."""
        namespace, is_whole = sample.cluster.namespace, True
        for fault, entry in throwaway.find_missing_secrets(self._tx, namespace, sample.config.spec):
            if self._placeholders:
                throwaway.provide_placeholder(self._tx, namespace, entry)
                found, tail = self.warnings, "A placeholder stands in"
            else:
                found, tail, is_whole = self.faults, _REMEDY, False
            told = replace(fault, message=f"{fault.message}. {tail}.")
            found[self._origins.explain_config(sample.holder, told)] = None
        return is_whole

    def _gather(self, sample: SampleMachine, path: Path) -> Inputs:
        tx, cluster = self._tx, sample.cluster
        inputs = gather_inputs(tx, cluster, sample.machine, sample.config, path)
        throwaway.provide_keys(
            tx,
            cluster,
            path,
            dict(inputs.spec),
            placeholders=self._placeholders,
            lifelike=self._needs_lifelike_keys,
        )
        if path is Path.INIT:
            pairs = load_key_pairs(tx, cluster, needs.key_pair_needs(path, inputs.spec))
            return throwaway.mark_inputs(tx, cluster, replace(inputs, key_pairs=pairs))
        if needs.needs_token(inputs.spec, inputs.annotations):
            load_kubeconfig(tx, cluster)  # the token could not be made with a faulty one
        if needs.needs_endpoint(inputs.spec) and not cluster.endpoint:
            message = f"is not set, so joins wait. {throwaway.ENDPOINT} stands in; pass --endpoint for yours."
            self.warnings[self._origins.explain(cluster, Fault("spec.controlPlaneEndpoint", message))] = None
            cluster, inputs = copy.copy(cluster), replace(inputs, endpoint=throwaway.ENDPOINT)
            cluster.assign({"spec": {"controlPlaneEndpoint": parse_endpoint(throwaway.ENDPOINT)}})
        return throwaway.mark_inputs(tx, cluster, add_discovery(tx, cluster, inputs))

    def _report(self, subject: Subject, wait: Waiting) -> None:
        field = _machine_field(subject, _FIELDS[wait.reason]) if wait.reason in _FIELDS else ""
        remedy = f" {_REMEDY}." if wait.reason in _CURED_BY_PLACEHOLDERS and not self._placeholders else ""
        message = self._origins.explain_missing(f"{wait}{remedy}")
        self.faults[self._origins.explain(subject, Fault(field, message))] = None

    def _report_config(self, subject: Subject, sample: SampleMachine, *faults: Fault) -> None:
        for fault in faults:
            if fault.field == "version":
                told = self._origins.explain(
                    subject, replace(fault, field=_machine_field(subject, "version"))
                )
            else:
                told = self._origins.explain_config(sample.holder, fault)
            self.faults[told] = None


def _list_samples(tx: Transaction) -> list[SampleMachine]:
    samples = []
    for _, subject in list_subjects(tx):
        with contextlib.suppress(Waiting):  # it is reported if this subject is rendered
            samples.append(find_sample(tx, subject))
    return list(filter(None, samples))


def _note_first_control_planes(samples: list[SampleMachine]) -> None:
    for first in samples:
        if Path.INIT in _list_paths(first) and first.cluster.pki_layout is None:
            note_pki_layout(first.cluster, first.config.spec.get("clusterConfiguration", {}))


def _has_stub(options: Mapping[str, str]) -> bool:
    return options.get(names.DELIVERY) == "stub"


def _list_paths(sample: SampleMachine) -> list[Path]:
    may_be_first = can_init(sample.machine, sample.config.spec) and not sample.cluster.adopted
    return [Path.INIT] * may_be_first + [join_path(sample.machine)]


def _find_callback(sample: SampleMachine, inputs: Inputs) -> Callback | None:
    if is_pool := isinstance(sample.machine, MachinePool):
        stubs.refuse_shared_keys(stubs.shape_of(sample.config.spec, inputs.annotations))
    if not _has_stub(inputs.annotations):
        return None
    host_name = "" if isinstance(sample.machine, MachinePool) else sample.machine.host_name
    return replace(PUBLIC_URL.callback(throwaway.CREDENTIAL, reports=not is_pool), host_name=host_name)


def _machine_field(subject: Subject, field: str) -> str:
    if isinstance(subject, Host):
        return "spec.from"
    if isinstance(subject, KubeadmControlPlane):
        return "spec.version" if field == "version" else ""
    return f"spec.{field}" if isinstance(subject, Machine) else f"spec.template.spec.{field}"


def _as_fault(text: str) -> Fault:
    """Splits a renderer's message into the field that it starts with, if any, and the rest."""
    found = _FIELD_FIRST.fullmatch(text)
    assert found
    return Fault(found[1] or "", found[2])
