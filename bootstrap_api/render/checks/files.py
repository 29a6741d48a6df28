"""Files that something else replaces or trips over, and commands that look for kubeadm's file elsewhere."""

import posixpath
import re
from collections.abc import Iterator

from bootstrap_api.render.checks.patches import PATCH_NAME
from bootstrap_api.render.checks.settings import Finding, Settings, quote
from bootstrap_api.render.cloud_config import KUBEADM_PATHS
from bootstrap_api.render.ignition.rules import KUBEADM_PATH, choose_version
from bootstrap_api.render.key_files import locate_key_files
from bootstrap_api.schema.paths import section

_WRITTEN_BY_KUBEADM = {
    "/var/lib/kubelet/config.yaml": "Patch the target kubeletconfiguration, or use kubeletExtraArgs.",
    "/var/lib/kubelet/kubeadm-flags.env": "Use kubeletExtraArgs.",
}
_STATIC_PODS = {
    f"/etc/kubernetes/manifests/{name}.yaml"
    for name in ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "etcd")
}
_HOST_PATH = r"""path["']?: *["']?/etc/kubernetes/{}\.conf"""


def check_files(settings: Settings) -> Iterator[Finding]:
    yield from _check_paths(settings)
    yield from _check_kubeadm_path(settings)
    yield from _check_patches(settings)
    yield from _check_kube_vip(settings)
    if settings.is_ignition and any("/systemd/system/" in file["path"] for file in settings.files):
        yield from _check_units(settings)


def _check_paths(settings: Settings) -> Iterator[Finding]:
    pairs = () if settings.is_worker else locate_key_files(settings.spec).values()
    keys = {path for pair in pairs if not pair.external for path in (pair.certificate, pair.key)}
    if settings.is_worker:
        must_be_absent = {settings.get("joinConfiguration.caCertPath") or "/etc/kubernetes/pki/ca.crt"}
    else:
        must_be_absent = _STATIC_PODS
    for index, file in enumerate(settings.files):
        field, path = f"files[{index}]", posixpath.normpath(file["path"])
        if path == settings.kubeadm_file and not settings.is_ignition:  # Ignition's renderer says so itself
            message = (
                "The service writes kubeadm's file after this one, so this content is lost. Write it to "
                f"another path, and append it to {path} in a preKubeadmCommand."
            )
            yield Finding(field, message)
        elif path in _WRITTEN_BY_KUBEADM:
            yield Finding(
                field, f"kubeadm writes {path} anew, so this content is lost. {_WRITTEN_BY_KUBEADM[path]}"
            )
        elif path in keys and not file.get("contentFrom"):
            message = (
                f"It replaces the Cluster's own {quote(path)}, which the service and the other machines go "
                "on using. Supply yours in the Cluster's Secret."
            )
            yield Finding(field, message)
        elif path in must_be_absent and not settings.ignores_preflight(check := f"FileAvailable-{path}"):
            message = (
                f"kubeadm's preflight check stops when {quote(path)} exists. Remove the file, or add "
                f"{quote(check.replace('/', '-'))} to ignorePreflightErrors."
            )
            yield Finding(field, message, certain=path not in settings.scripts)
        if re.match(r"#![^\n]*\r\n", file.get("content") or ""):
            message = "The script's lines end in a carriage return, so it cannot be run. Use Unix line ends."
            yield Finding(f"{field}.content", message)
    place = settings.get("joinConfiguration.discovery.file") or {}
    if (path := place.get("kubeConfigPath", "")).startswith("/") and not place.get("kubeConfig"):
        is_written = any(file["path"] == path for file in settings.files) or path in settings.scripts
        if not is_written and settings.is_final(path):
            message = (
                "Nothing here writes this file, and kubeadm stops unless the image has it. Add it to files."
            )
            yield Finding("joinConfiguration.discovery.file.kubeConfigPath", message)


def _check_kubeadm_path(settings: Settings) -> Iterator[Finding]:
    own = {file["path"] for file in settings.files}
    # A control plane's config serves init and join alike, so either of those paths may be meant.
    others = [*KUBEADM_PATHS.values()] if settings.is_ignition else [KUBEADM_PATH]
    others += [KUBEADM_PATHS["init"]] * settings.is_worker
    for field, text in settings.list_texts("preKubeadmCommands"):
        wrong = next((path for path in others if path in text and path not in own), None)
        if wrong and not settings.edits_kubeadm_file:
            message = (
                f"It names {wrong}, but on this machine kubeadm reads {settings.kubeadm_file}, so the "
                "command fails or has no effect. Use that path."
            )
            yield Finding(field, message)


def _check_patches(settings: Settings) -> Iterator[Finding]:
    field = f"{settings.node}.patches.directory"
    folder = (settings.get(field) or "").rstrip("/")
    places = [posixpath.split(file["path"]) for file in settings.files]
    for index, (parent, name) in enumerate(places):
        if folder and parent == folder and not PATCH_NAME.fullmatch(name):
            message = (
                f"kubeadm does not apply a patch named {quote(name)}. Name it TARGET[SUFFIX][+TYPE].yaml, "
                "such as kubeletconfiguration+merge.yaml."
            )
            yield Finding(f"files[{index}].path", message)
        elif not folder and parent.endswith("/patches") and PATCH_NAME.fullmatch(name):
            is_for_this_role = not settings.is_worker or name.startswith("kubelet")
            if (
                is_for_this_role
                and (settings.is_init or settings.takes_path)
                and not settings.edits_kubeadm_file
            ):
                yield Finding(
                    f"files[{index}]",
                    f"kubeadm {settings.verb} does not apply this patch. Set {field} to its folder.",
                )
    is_made = folder in settings.scripts or any(parent.startswith(folder) for parent, _ in places)
    if folder and not is_made and settings.is_final(folder):
        message = (
            "Nothing here makes this folder, and kubeadm stops unless the image has it. Add a patch to "
            "files, or remove the field."
        )
        yield Finding(field, message)


def _check_kube_vip(settings: Settings) -> Iterator[Finding]:
    """Since 1.29, admin.conf has no rights until kubeadm init has reached the API server at the VIP."""
    if settings.minor < 29 or settings.is_worker or "kube-vip" not in settings.scripts:
        return
    texts = [
        *settings.list_texts("preKubeadmCommands"),
        *((f"files[{index}]", file.get("content") or "") for index, file in enumerate(settings.files)),
    ]
    texts = [(field, text) for field, text in texts if "kube-vip" in text]
    mentions = settings.scripts.count("super-admin")  # one more than the manifest's is a swap
    for field, text in texts:
        uses_admin = re.search(_HOST_PATH.format("admin") + r"|\bmanifest pod\b", text)
        uses_super_admin = "kind: Pod" in text and re.search(_HOST_PATH.format("super-admin"), text)
        if settings.is_init and uses_admin and not mentions:
            message = (
                "kube-vip gets admin.conf, which since 1.29 has no rights until kubeadm init is over, so the "
                "address does not come up. On the first control plane, mount "
                "/etc/kubernetes/super-admin.conf."
            )
            yield Finding(field, message)
        elif not settings.is_init and settings.takes_path and uses_super_admin and mentions == 1:
            message = (
                "kube-vip gets super-admin.conf, which a control plane that joins does not have, so it "
                "will not run there. Mount admin.conf, and swap it in a command only for kubeadm init."
            )
            yield Finding(field, message)


def _check_units(settings: Settings) -> Iterator[Finding]:
    # Only Ignition pays for this import.
    from bootstrap_api.render.ignition.fragment import Surroundings, read_fragment

    version = choose_version(settings.inputs.annotations)
    fragment, taken = read_fragment(settings.spec, version, Surroundings((), ())), set()
    for unit in section(fragment.part, "systemd").get("units", ()):
        path = f"/etc/systemd/system/{unit.get('name')}"
        taken |= {path} if unit.get("contents") else set()
        taken |= {f"{path}.d/{dropin.get('name')}" for dropin in unit.get("dropins", ())}
    for index, file in enumerate(settings.files):
        if file["path"] in taken:
            message = (
                f"additionalConfig also writes {quote(file['path'])}, as a unit or drop-in. Ignition refuses "
                "that, or its older releases replace this file. Rename one of the two."
            )
            yield Finding(f"files[{index}].path", message)
