"""Turns a spec, with the Secrets and keys that it needs, into the description of a host."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from bootstrap_api import names
from bootstrap_api.render.discovery import (
    build_kubeconfig,
    describe_discovery_file,
    discovers_by_file,
    locate_discovery_file,
)
from bootstrap_api.render.file_templates import expand_file_templates, is_template
from bootstrap_api.render.host import Disk, Filesystem, HostPlan, Kubeadm, Ntp, Partition, Storage, User
from bootstrap_api.render.host_file import Documents, File
from bootstrap_api.render.inputs import Inputs, Path, RenderError
from bootstrap_api.render.key_files import locate_key_files
from bootstrap_api.render.restoring import add_restore
from bootstrap_api.schema.paths import section


def describe_host(inputs: Inputs, documents: Documents) -> HostPlan:
    kubeadm = Kubeadm("init" if inputs.path is Path.INIT else "join", documents, inputs.spec.get("verbosity"))
    keys, host = tuple(_key_files(inputs)), describe_config(inputs, kubeadm)
    files = (*keys, *host.files, *_discovery_files(inputs))
    host = replace(host, files=files, discovery_file="" if inputs.path is Path.INIT else host.discovery_file)
    return add_restore(host, inputs.snapshot) if inputs.snapshot else host


def describe_config(inputs: Inputs, kubeadm: Kubeadm) -> HostPlan:
    """Returns the host without the cluster's keys and the discovery file."""
    spec = inputs.spec
    files = (_file(given, f"files[{index}]", inputs) for index, given in enumerate(spec.get("files") or ()))
    users = (_user(given, f"users[{index}]", inputs) for index, given in enumerate(spec.get("users") or ()))
    ntp = section(spec, "ntp")
    host = HostPlan(
        kubeadm=kubeadm,
        files=tuple(files),
        users=tuple(users),
        ntp=Ntp(ntp.get("enabled"), tuple(ntp.get("servers") or ())),
        storage=describe_storage(spec),
        boot_commands=tuple(spec.get("bootCommands") or ()),
        pre_commands=tuple(spec.get("preKubeadmCommands") or ()),
        post_commands=tuple(spec.get("postKubeadmCommands") or ()),
        stop_on_error=inputs.annotations.get(names.ON_ERROR) == "stop",
        discovery_file=locate_discovery_file(inputs),
    )
    return expand_file_templates(host, inputs.control_plane_version)


def describe_storage(spec: Mapping[str, Any]) -> Storage:
    setup = section(spec, "diskSetup")
    return Storage(
        disks=tuple(map(_disk, setup.get("partitions") or ())),
        filesystems=tuple(map(_filesystem, setup.get("filesystems") or ())),
        mounts=tuple(map(tuple, spec.get("mounts") or ())),
    )


def split_owner(file: Mapping[str, Any]) -> tuple[str, str]:
    user, _, group = (file.get("owner") or "").partition(":")
    return user.strip(), group.strip()


def _key_files(inputs: Inputs) -> Iterator[File]:
    if inputs.path is Path.WORKER_JOIN:
        return
    for purpose, paths in locate_key_files(inputs.spec).items():
        pair = inputs.key_pairs.get(purpose)
        if pair is None or not pair.certificate or (paths.key and not pair.key):
            secret = purpose.secret_name(inputs.cluster_name)
            raise RenderError(f'a control plane needs the Secret "{secret}", which is missing or incomplete')
        if paths.certificate:
            yield File(paths.certificate, pair.certificate.encode(), 0o640)
        if paths.key:
            yield File(paths.key, pair.key.encode(), 0o600)


def _discovery_files(inputs: Inputs) -> Iterator[File]:
    given = section(inputs.spec, "joinConfiguration", "discovery", "file")
    if inputs.path is not Path.INIT and given.get("kubeConfig"):
        yield File(given["kubeConfigPath"], (build_kubeconfig(given["kubeConfig"], inputs),), 0o640)
    elif inputs.path is not Path.INIT and discovers_by_file(inputs.spec, inputs.annotations):
        yield describe_discovery_file(inputs)


def _file(given: Mapping[str, Any], path: str, inputs: Inputs) -> File:
    source = given.get("contentFrom")
    origin = f"{path}.contentFrom" if source else f"{path}.content"
    user, group = split_owner(given)
    return File(
        path=given["path"],
        content=_read_secret(source, origin, inputs) if source else given.get("content") or "",
        mode=int(given["permissions"], 8) if given.get("permissions") else None,
        user=user,
        group=group,
        encoding=given.get("encoding") or "",
        append=bool(given.get("append")),
        origin=origin,
        is_template=is_template(given),
    )


def _user(given: Mapping[str, Any], path: str, inputs: Inputs) -> User:
    if source := given.get("passwdFrom"):
        # `mkpasswd > file` leaves a line end, which useradd refuses.
        password = _read_secret(source, f"{path}.passwdFrom", inputs).rstrip(b"\r\n")
    else:
        password = (given.get("passwd") or "").encode(errors="surrogatepass")
    try:
        password.decode()
    except UnicodeDecodeError:
        raise RenderError(f"{path}: the password hash is not UTF-8 text") from None
    sudo = given.get("sudo") or ""
    return User(
        name=given["name"],
        gecos=given.get("gecos") or "",
        groups=given.get("groups") or "",
        primary_group=given.get("primaryGroup") or "",
        home=given.get("homeDir") or "",
        shell=given.get("shell") or "",
        # cloud-init's word for no rule. As a rule it would be a syntax error in sudoers.
        sudo="" if sudo.lower() == "false" else sudo,
        password_hash=password,
        lock_password=given.get("lockPassword"),
        inactive=bool(given.get("inactive")),
        ssh_keys=tuple(given.get("sshAuthorizedKeys") or ()),
    )


def _read_secret(source: Mapping[str, Any], path: str, inputs: Inputs) -> bytes:
    name, key = source["secret"]["name"], source["secret"]["key"]
    if (name, key) not in inputs.secrets:
        raise RenderError(f'{path}: there is no Secret "{name}" with the key "{key}"')
    return inputs.secrets[name, key]


def _disk(given: Mapping[str, Any]) -> Disk:
    parts = given.get("diskLayout") or ()
    partitions = tuple(Partition(part["percentage"], part.get("partitionType") or "") for part in parts)
    layout = partitions or bool(given.get("layout"))
    return Disk(given["device"], layout, given.get("tableType") or "", given.get("overwrite"))


def _filesystem(given: Mapping[str, Any]) -> Filesystem:
    return Filesystem(
        device=given["device"],
        format=given["filesystem"],
        label=given.get("label") or "",
        partition=given.get("partition") or "",
        overwrite=given.get("overwrite"),
        replaces=given.get("replaceFS") or "",
        options=tuple(given.get("extraOpts") or ()),
    )
