"""A class's template, with the inline patches that select it."""

import copy
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jsonpatch
import jsonpointer

from bootstrap_api import limits
from bootstrap_api.errors import Invalid, Refusal, list_faults
from bootstrap_api.schema.clusters.cluster_class_patches import SELECTED_AS, names_class, names_template
from bootstrap_api.schema.kind import Schema, Stored
from bootstrap_api.schema.nodes import Anything, ListOf, MapOf, Node, Object, Record
from bootstrap_api.schema.paths import printable
from bootstrap_api.schema.reading.documents import load_yaml
from bootstrap_api.topology.go_templates import render_template
from bootstrap_api.topology.sandbox import Failed, Sandbox

_VARIABLE_STEP = re.compile(r"\[([0-9]+)\]|([^.\[\]]+)")


class Blocked(Exception):
    """The topology gives no objects for now. The message is for a condition, and quotes no variable."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Target(NamedTuple):
    """One fleet's use of a template."""

    schema: Schema
    template: Stored
    holder: Object  # the part of the class that refers to the template
    group: str  # machineDeployments or machinePools; empty for the control plane
    class_name: str
    variables: Object
    label: str  # for messages

    @property
    def version(self) -> str:
        return str(self.holder["templateRef"]["apiVersion"].partition("/")[2])

    def is_selected_by(self, selector: Object) -> bool:
        resources = selector["matchResources"]
        if not names_template(selector, self.holder):
            return False
        if not self.group:
            return bool(resources.get("controlPlane"))
        patterns = resources.get(SELECTED_AS[self.group], {}).get("names", ())
        return any(names_class(pattern, self.class_name) for pattern in patterns)


def patch_template(target: Target, patches: Sequence[Object], sandbox: Sandbox) -> Stored:
    """Returns the admitted result. Patches see the template in the version that the class refers to."""
    document = copy.deepcopy(target.schema.present(target.template, target.version))
    applied: list[tuple[Object, list[Object]]] = []
    added = 0
    for patch in patches:
        operations = []
        try:
            for operation in _operations(patch, target, sandbox):
                if (added := added + len(json.dumps(operation))) > limits.REQUEST_BYTES:
                    raise Failed(
                        f"the patches add more than the limit of {limits.REQUEST_BYTES // limits.MIB} MiB"
                    )
                _apply(operation, document, target.schema.shape(target.version))
                operations.append(operation)
        except Failed as failure:
            raise _failure(patch, target, str(failure)) from None
        if operations:
            applied.append((patch, operations))
    if not applied:
        return target.template
    try:
        return _admit(document, target)
    except Failed as failure:
        raise _failure(_blame(applied, target), target, str(failure)) from None


def _failure(patch: Object, target: Target, why: str) -> Blocked:
    return Blocked("PatchFailed", f'Patch "{printable(patch["name"])}" fails for {target.label}: {why}.')


def _operations(patch: Object, target: Target, sandbox: Sandbox) -> Iterator[Object]:
    definitions = [each for each in patch.get("definitions", ()) if target.is_selected_by(each["selector"])]
    if not definitions:
        return
    if "enabledIf" in patch:
        try:
            if _evaluate(patch["enabledIf"], target.variables, sandbox, keep_text=False) is not True:
                return
        except Failed as failure:
            raise Failed(f"enabledIf {failure}") from None
    for operation in (each for definition in definitions for each in definition["jsonPatches"]):
        value = None if operation["op"] == "remove" else _value_of(operation, target.variables, sandbox)
        yield {"op": operation["op"], "path": operation["path"], "value": value}


def _value_of(operation: Object, variables: Object, sandbox: Sandbox) -> Any:
    if "value" in operation:
        return operation["value"]
    if "variable" in operation["valueFrom"]:
        return _read_variable(operation["valueFrom"]["variable"], variables)
    try:
        return _evaluate(operation["valueFrom"]["template"], variables, sandbox, keep_text=True)
    except Failed as failure:
        raise Failed(f"the template for {printable(operation['path'])} {failure}") from None


def _evaluate(source: str, variables: Object, sandbox: Sandbox, *, keep_text: bool) -> Any:
    return sandbox.run(_render_value, source, variables, keep_text)


def _render_value(source: str, variables: Object, keep_text: bool) -> Any:
    """Runs in the sandbox, since a template also chooses how long its output takes to read."""
    try:
        return load_yaml(render_template(source, variables), keep_text=keep_text)
    except Refusal:
        raise Failed("does not give one document of valid YAML") from None


def _read_variable(path: str, variables: Object) -> Any:
    value: Any = variables
    for index, name in _VARIABLE_STEP.findall(path):
        if name and isinstance(value, dict) and name in value:
            value = value[name]
        elif index and isinstance(value, list) and int(index) < len(value):
            value = value[int(index)]
        else:
            raise Failed(
                f'the variable "{printable(path)}" is not set; give it a value, or the patch an enabledIf'
            )
    return value


def _apply(operation: Object, document: Object, shape: Node) -> None:
    op, steps = operation["op"], jsonpointer.JsonPointer(operation["path"]).parts
    if op != "remove":
        _restore_empty_values(document, shape, steps if op == "replace" else steps[:-1], op == "add")
    try:
        jsonpatch.apply_patch(document, [copy.deepcopy(operation)], in_place=True)
    except (jsonpatch.JsonPatchException, jsonpointer.JsonPointerException, LookupError, TypeError):
        raise Failed(
            f"cannot {op} {printable(operation['path'])}, as the template has no such place"
        ) from None


def _restore_empty_values(value: Any, node: Node, steps: Sequence[str], at_any_depth: bool) -> None:
    """Puts back `files: []` and `imageTag: ""`, which admission drops but patches expect to find."""
    for number, step in enumerate(steps, 1):
        if isinstance(node, ListOf) and isinstance(value, list) and step == "0" and value:
            node, value = node.item, value[0]
        elif isinstance(node, Record) and isinstance(value, dict) and step in node.fields:
            node = node.fields[step]
            if value.get(step) is None and (at_any_depth or number == len(steps)):
                is_map = isinstance(node, Record | MapOf | Anything)
                value[step] = [] if isinstance(node, ListOf) else {} if is_map else None
            value = value.get(step)
        else:
            return


def _admit(document: Object, target: Target) -> Stored:
    try:
        admitted = target.schema.admit(document, target.version)
    except Invalid as invalid:
        raise Failed(f"the result is invalid: {list_faults(invalid.faults)}") from None
    except Refusal as refusal:
        raise Failed(str(refusal)) from None
    if admitted.unknown:
        raise Failed(f"{target.schema.kind} has no field {admitted.unknown[0]} in {target.version}")
    return admitted.object


def _blame(applied: list[tuple[Object, list[Object]]], target: Target) -> Object:
    """Returns a patch that made a valid template invalid. It bisects, as admission is the costly part."""
    sound, faulty = 0, len(applied)
    while faulty - sound > 1:
        middle = (sound + faulty) // 2
        document = copy.deepcopy(target.schema.present(target.template, target.version))
        for operation in (each for _, operations in applied[:middle] for each in operations):
            _apply(operation, document, target.schema.shape(target.version))
        try:
            _admit(document, target)
            sound = middle
        except Failed:
            faulty = middle
    return applied[sound][0]
