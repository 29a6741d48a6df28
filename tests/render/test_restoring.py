"""The data of a first control plane that starts from a snapshot, in each of its forms."""

import json

import pytest

from bootstrap_api.render.inputs import Path, SnapshotSource
from tests.render import machine

SOURCE = SnapshotSource("https://service.example/boot/m/", "", 4096, "3.5.16; touch ran", 9)
SCRIPT = "/etc/bootstrap-api/restore.sh"


def list_ignored(spec):
    documents = machine.kubeadm_documents(machine.render(spec, Path.INIT, snapshot=SOURCE))
    return documents["InitConfiguration"]["nodeRegistration"]["ignorePreflightErrors"]


def test_kubeadm_takes_the_folder_that_has_data_beside_the_configs_own_exceptions():
    own = {"initConfiguration": {"nodeRegistration": {"ignorePreflightErrors": ["NumCPU"]}}}
    own["clusterConfiguration"] = {"etcd": {"local": {"dataDir": "/mnt/disk/etcd"}}}
    assert list_ignored({}) == ["DirAvailable--var-lib-etcd"]
    assert list_ignored(own) == ["NumCPU", "DirAvailable--mnt-disk-etcd"]
    assert list_ignored({"initConfiguration": {"nodeRegistration": {"ignorePreflightErrors": ["All"]}}}) == [
        "All"
    ]


@pytest.mark.parametrize("format_", ["cloud-config", "ignition"])
@pytest.mark.parametrize(("status", "printed"), [(0, ["kubeadm init"]), (3, [])])
def test_kubeadm_runs_only_after_the_snapshot_is_in_place(tmp_path, format_, status, printed):
    data = machine.render({"format": format_}, Path.INIT, snapshot=SOURCE)
    if format_ == "ignition":
        files = {path: file.content for path, file in machine.ignition_files(json.loads(data)).items()}
        commands = files["/etc/kubeadm.sh"].decode()
    else:
        files = machine.cloud_config_files(config := machine.read_cloud_config(data))
        commands = "\n".join(config["runcmd"])
    assert files[SCRIPT].decode().endswith("restore_first_member \"$1\" 4096 '3.5.16; touch ran' 9\n")
    (script := tmp_path / SCRIPT[1:]).parent.mkdir(parents=True)
    script.write_text(f"exit {status}")
    (tmp_path / "etc/kubeadm.yml").touch()
    assert machine.run_script("bash", commands, tmp_path) == (status, printed)
