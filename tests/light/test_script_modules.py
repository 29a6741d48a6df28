"""A script's users, keys, mounts and packages, beside what cloud-init makes of the same config."""

import pytest

from bootstrap_api.render.bootstrap import render_bootstrap
from bootstrap_api.render.inputs import Profile
from bootstrap_api.render.installed import render_script
from tests.render.machine import make_inputs

pytestmark = [pytest.mark.outside, pytest.mark.light, pytest.mark.life]

KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGJ1dCBub2JvZHkgaGFzIGl0cyBvdGhlciBoYWxm"
SPEC = {
    "users": [
        {
            "name": "ops",
            "gecos": "O'Neil $(id)",
            "groups": "adm, wheel",
            "primaryGroup": "staff2",
            "homeDir": "/srv/ops",
            "shell": "/bin/bash",
            "sudo": "ALL=(ALL) NOPASSWD:ALL",
            "passwd": "$6$salt$hash",
            "lockPassword": False,
            "sshAuthorizedKeys": [f"{KEY} ops"],
        },
        {"name": "locked", "passwd": "$6$salt$other", "inactive": True},
    ],
    "mounts": [["tmpfs", "/srv/data", "tmpfs", "size=1m"], ["/var/tmp", "/srv/bound", "none", "bind"]],
    "files": [
        {"path": "/srv/data/note", "content": "on the mount\n", "owner": "ops:wheel", "permissions": "0640"},
        {"path": "/etc/hosts", "content": "192.0.2.99 more\n", "append": True},
    ],
}
MODULES = {
    "users": ["default", {"name": "daemonic", "system": True, "uid": 777, "sudo": ["ALL=/bin/true"]}],
    "ssh_authorized_keys": [f"{KEY} default"],
    "packages": ["nftables"],
    "write_files": [{"path": "/etc/late", "content": "bGF0ZQo=", "encoding": "b64", "defer": True}],
    "runcmd": ["echo ran >/etc/ran"],
}
# The profile's steps and kubeadm have stories of their own.
END_BEFORE_THEM = {"path": "/etc/bootstrap-api/profile/prepare.sh", "content": "exit 0\n"}
STATE = """
for user in ops locked daemonic; do
    getent passwd $user | cut -d: -f1,5-; getent shadow $user | cut -d: -f2,8
    id -Gn $user; sudo -lU $user | tail -n 1
done | sed "s/$(hostname)//"
id -u daemonic; ls /home
stat -c '%n %U %G %a' /srv/ops/.ssh /srv/ops/.ssh/authorized_keys /srv/data/note /etc/late
cat /srv/ops/.ssh/authorized_keys ~debian/.ssh/authorized_keys /srv/data/note /etc/late /etc/ran /etc/hosts
findmnt -no FSTYPE,SIZE /srv/data; mountpoint /srv/bound
grep /srv /etc/fstab | sed 's/,comment=[a-z-]*//' | xargs -L 1 | sort
dpkg-query -W -f '${Status}\n' nftables
"""


def make(spec=SPEC, **modules):
    spec = {**spec, "files": [*spec.get("files", ()), END_BEFORE_THEM]}
    return make_inputs(spec, profile=Profile("p", {"cloudConfig": modules}))


def test_a_script_run_twice_leaves_what_cloud_init_does_and_locks_nobody_out(site):
    inputs = make(**MODULES)
    booted, installed = site.boot("booted", render_bootstrap(inputs).data), site.boot("installed", "")
    installed.wait_for_cloud_init()

    def run(inputs):
        installed.path("/root/script").write_text(render_script(inputs))
        return installed.run("SUDO_USER=debian sh </root/script", check=False)

    for _ in range(2):
        assert "kubeadm: not found" in run(inputs)
    booted.wait_for_cloud_init()
    assert installed.run(STATE) == booted.run(STATE)
    assert "ops:O'Neil $(id):/srv/ops:/bin/bash\n$6$salt$hash:\nstaff2 adm wheel\n" in installed.run(STATE)

    installed.run("echo debian:pa55-word | chpasswd")
    kept = "getent shadow debian; cat /etc/fstab /etc/sudoers.d/*; ls /etc/fstab*"
    before = installed.run(kept)
    for spec, modules, said in (
        ({"users": [{"name": "debian", "sshAuthorizedKeys": [KEY]}]}, {}, "kubeadm: not found"),
        ({"users": [{"name": "ops", "sudo": "no rule at all ("}]}, {}, "syntax error"),
        ({"mounts": [["LABEL=absent", "/srv/absent"]]}, {}, "LABEL=absent cannot be mounted at /srv/absent"),
        ({}, {"packages": ["absent"]}, "Unable to locate package absent"),
    ):
        assert said in run(make(spec, **modules))
        assert installed.run(kept) == before

    installed.run("echo 'other /srv/own tmpfs defaults' >>/etc/fstab")
    assert "/etc/fstab has other at /srv/own" in run(make({"mounts": [["tmpfs", "/srv/own", "tmpfs"]]}))
    installed.reboot()
    installed.wait_for_cloud_init()
    assert installed.run("findmnt -no FSTYPE /srv/data") == "tmpfs\n"
