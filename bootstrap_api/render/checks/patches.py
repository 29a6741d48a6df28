"""What is inside kubeadm's patches. Their names and their folder are checked in `files`."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from bootstrap_api.errors import Refusal
from bootstrap_api.render.checks.flags import judge_flag
from bootstrap_api.render.checks.settings import Finding, Flag, Settings
from bootstrap_api.render.checks.versions import LAST_KNOWN
from bootstrap_api.render.checks.written import WrittenFile, find_files
from bootstrap_api.schema.hosts.component_configs import KUBELET
from bootstrap_api.schema.hosts.shapes import Items, Keys, find_misfits, keys, words

PATCH_NAME = re.compile(
    r"(etcd|kube-apiserver|kube-controller-manager|kube-scheduler|kubeletconfiguration|corednsdeployment"
    r"|kubeproxy)[^+]*(?:\+(strategic|merge|json))?\.(?:json|yaml)"
)
QUANTITY = re.compile(r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]++)?")

# Each static pod, with a flag of kubeadm's that it cannot do without.
_PODS = {
    "etcd": "--data-dir",
    "kube-apiserver": "--etcd-servers",
    "kube-controller-manager": "--kubeconfig",
    "kube-scheduler": "--kubeconfig",
}
_POD_FIELDS = ("apiVersion", "kind", "metadata", "spec", "status")
_OPERATIONS = Items(keys((words("add remove replace move copy test"), "op!"), (str, "path!"), others=object))
_NOT_IN_THE_POD = re.compile(r"(/spec/containers/0/args|/spec/containers(?=/[1-9][0-9]*/))/.+")
_AMOUNTS = (Keys(others=(str, float, None)), None)
_TEXTS = (Keys(others=(str, None)), None)
_CONTAINER = keys(
    (str, "name!"),
    ((Items(str), None), "command args"),
    ((Items(keys((str, "name!"), ((str, None), "value"), others=object)), None), "env"),
    ((keys((_AMOUNTS, "requests limits"), others=object), None), "resources"),
    ((Items(keys((str, "mountPath!"), others=object)), None), "volumeMounts"),
    others=object,
)
_POD = keys(
    (keys((_TEXTS, "labels annotations"), others=object), "metadata"),
    (keys((Items(_CONTAINER), "containers"), others=object), "spec"),
    others=object,
)
_POD_WORDS = {*_CONTAINER.shapes, *_POD_FIELDS, "containers", "labels", "annotations", "value", "mountPath"}
_STOPS = "so kubeadm stops"


class Patch(NamedTuple):
    file: WrittenFile
    target: str
    type: str
    documents: list[Any] | None  # None if they are unknown, or the text is not YAML
    is_yaml: bool = True

    def list_fields(self) -> Iterator[Mapping[str, Any]]:
        """Yields the fields that it sets as a whole."""
        for document in self.documents or ():
            if self.type != "json" and isinstance(document, dict):
                yield document
            elif self.type == "json" and not any(find_misfits(_OPERATIONS, document, ())):
                steps = (step for step in document if step["op"] in ("add", "replace"))
                yield {step["path"][1:]: step.get("value") for step in steps if step["path"].count("/") == 1}


def find_patches(settings: Settings) -> Iterator[Patch]:
    """Yields those that kubeadm applies on this machine, in its order."""
    if not (folder := settings.get(f"{settings.node}.patches.directory")):
        return
    files = find_files(settings, f"{re.escape(posixpath.normpath(folder))}/[^/]+")
    for file in sorted(files, key=lambda file: file.path):
        name = PATCH_NAME.fullmatch(posixpath.basename(file.path))
        if name and (name[1] == "kubeletconfiguration" or not settings.is_worker):
            try:
                yield Patch(file, name[1], name[2] or "strategic", file.read_yaml())
            except Refusal:
                yield Patch(file, name[1], "", None, is_yaml=False)


def check_patches(settings: Settings) -> Iterator[Finding]:
    for patch in find_patches(settings):
        if not patch.is_yaml:
            yield patch.file.report(
                f"The patch is neither YAML nor JSON, {_STOPS}. Correct it.", certain=True
            )
        for document in patch.documents or ():
            for message, is_certain in _judge(settings, patch, document):
                yield patch.file.report(message, certain=is_certain)


def _judge(settings: Settings, patch: Patch, document: Any) -> Iterator[tuple[str, bool]]:
    if patch.type == "json":
        if any(find_misfits(_OPERATIONS, document, ())):
            cure = "Give a list with an op and a path in each item, or name the file +merge or +strategic."
            yield f"A patch named +json must be a JSON patch, and this is none, {_STOPS}. {cure}", True
        elif patch.target in _PODS:
            yield from _judge_operations(settings, patch, document)
    elif not isinstance(document, dict):
        yield f"A {patch.type} patch must be an object, {_STOPS}. Name a list of operations +json.", True
    elif patch.target in _PODS or patch.target == "kubeletconfiguration":
        fields = _POD_FIELDS if patch.target in _PODS else KUBELET.fields
        if settings.minor <= LAST_KNOWN and any(k not in fields and str(k)[:1] != "$" for k in document):
            owner = "a Pod" if patch.target in _PODS else "a KubeletConfiguration"
            yield (
                f"A key at its top is no field of {owner}, so it is lost. Check its spelling and indent.",
                False,
            )
        if patch.target in _PODS:
            yield from _judge_pod(settings, patch, document)


def _judge_operations(settings: Settings, patch: Patch, steps: list[Any]) -> Iterator[tuple[str, bool]]:
    made = {
        step["path"].removesuffix("/-") for step in steps if step["path"].endswith(("args", "containers/-"))
    }
    for step in steps:
        if (found := _NOT_IN_THE_POD.fullmatch(step["path"])) and found[1] not in made:
            cure = "Add a flag at /spec/containers/0/command/-."
            yield (
                f"The pod has one container and no args, {_STOPS} unless another patch adds them. {cure}",
                False,
            )
        elif step["op"] == "add" and step["path"] == "/spec/containers/0/command/-":
            yield from _judge_flags(settings, patch.target, [step.get("value")])


def _judge_pod(settings: Settings, patch: Patch, pod: Mapping[str, Any]) -> Iterator[tuple[str, bool]]:
    if "$patch" in (patch.file.text or ""):  # such an item follows other rules
        return
    if misfit := next(find_misfits(_POD, pod, ()), None):
        place = ".".join(str(step) for step in misfit[0] if step in _POD_WORDS)  # a user's key may be secret
        yield f"In the patch, {place} {misfit[1]}. Otherwise kubeadm stops, or the pod is refused.", True
        return
    for container in pod.get("spec", {}).get("containers", ()):
        is_own, command = container["name"] == patch.target, container.get("command") or []
        resources = container.get("resources") or {}
        amounts = [v for name in ("requests", "limits") for v in (resources.get(name) or {}).values()]
        if any(isinstance(v, str) and settings.is_final(v) and not QUANTITY.fullmatch(v) for v in amounts):
            yield f"A resource is no quantity, {_STOPS}. Write one such as 200m, 512Mi or 1G.", True
        if "image" not in container and patch.type == "merge":
            yield "A merge patch replaces all containers, and this has no image. Name it +strategic.", True
        elif "image" not in container and not is_own and settings.is_final(container["name"]):
            yield f"It adds a container with no image. To change kubeadm's, name it {patch.target}.", False
        elif is_own and command and _PODS[patch.target] not in " ".join(command):
            message = (
                f"command replaces the whole list, so {patch.target} loses kubeadm's flags. Give a flag in "
                "extraArgs, or add it with a +json patch."
            )
            yield message, command[0].startswith("-")
        elif is_own:
            yield from _judge_flags(settings, patch.target, [*command, *(container.get("args") or ())])


def _judge_flags(settings: Settings, program: str, items: list[Any]) -> Iterator[tuple[str, bool]]:
    for item in items:
        if found := isinstance(item, str) and re.fullmatch(r"--([\w-]+)=(.*)", item):
            flag = Flag("", found[1].replace("_", "-"), found[2])
            if any(judge_flag(settings, program, flag, "")):
                yield (
                    f"It adds a flag or a value that {program} does not take in this version. Correct it.",
                    True,
                )
