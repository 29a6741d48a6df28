"""Has the host that runs `kubeadm init` start etcd from a snapshot, which it fetches just before."""

import shlex
from dataclasses import replace

from bootstrap_api.render.host import HostPlan
from bootstrap_api.render.host_file import File
from bootstrap_api.render.inputs import SnapshotSource
from bootstrap_api.render.profile.programs import read_template
from bootstrap_api.schema.paths import section

_SCRIPT, _CA = "/etc/bootstrap-api/restore.sh", "/etc/bootstrap-api/restore-ca.crt"


def add_restore(host: HostPlan, source: SnapshotSource) -> HostPlan:
    lines = [
        "set -e",
        "export LC_ALL=C",
        "unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY",
        f"BOOT_URL={shlex.quote(source.url)} SERVICE_CA={_CA}",
        'fail() { echo "bootstrap-api: $*" >&2 && exit 1; }',
        *map(read_template, ("../stubs/service.sh", "../agent/restore.sh")),
        f'restore_first_member "$1" {source.size} {shlex.quote(source.etcd_version)} {source.bump}\n',
    ]
    files = File(_SCRIPT, "\n".join(lines).encode(), 0o600), File(_CA, source.ca.encode(), 0o600)
    documents = {document["kind"]: dict(document) for document in host.kubeadm.documents}
    init = documents["InitConfiguration"]
    ignored = section(init, "nodeRegistration").get("ignorePreflightErrors", [])
    if "all" not in map(str.lower, ignored):
        folder = section(documents["ClusterConfiguration"], "etcd", "local").get("dataDir") or "/var/lib/etcd"
        ignored = [*ignored, f"DirAvailable-{folder.replace('/', '-')}"]
    init["nodeRegistration"] = {**section(init, "nodeRegistration"), "ignorePreflightErrors": ignored}
    kubeadm = replace(host.kubeadm, documents=tuple(documents.values()), first_script=_SCRIPT)
    return replace(host, kubeadm=kubeadm, files=(*files, *host.files))
