"""What one machine's data costs to render: `python -m benchmarks.render`."""

import timeit
from functools import partial
from typing import Any

from bootstrap_api.names import IGNITION_VERSION, Purpose
from bootstrap_api.render.bootstrap import render_bootstrap
from bootstrap_api.render.inputs import Inputs, KeyPair, Path

SPEC = {
    "files": [{"path": f"/etc/app/{n}.conf", "content": "some-setting: on\n" * 40} for n in range(3)],
    "preKubeadmCommands": ["swapoff -a", "modprobe overlay", "systemctl restart containerd"],
    "users": [{"name": "ops", "sshAuthorizedKeys": ["ssh-ed25519 AAAA ops@example.com"]}],
    "joinConfiguration": {"nodeRegistration": {"name": "{{ local_hostname }}"}},
}
FRAGMENT = """\
systemd:
  units:
  - {name: update-engine.service, mask: true}
  - name: kubeadm.service
    dropins:
    - name: 10-metadata.conf
      contents: |
        [Service]
        EnvironmentFile=/run/metadata/flatcar
"""
IGNITION = {**SPEC, "format": "ignition"}
WITH_FRAGMENT = {**IGNITION, "ignition": {"containerLinuxConfig": {"additionalConfig": FRAGMENT}}}
VARIANTS = {
    "cloud-config": (SPEC, ""),
    "Ignition 2.3": (IGNITION, "2.3"),
    "Ignition 3.3": (IGNITION, "3.3"),
    "2.3, fragment": (WITH_FRAGMENT, "2.3"),
    "3.3, fragment": (WITH_FRAGMENT, "3.3"),
}
PEM_LINE = "A" * 64 + "\n"
CALLS, ROUNDS = 20, 40


def make_inputs(path: Path, spec: dict[str, Any], ignition_version: str) -> Inputs:
    return Inputs(
        path=path,
        spec=spec,
        version="v1.34.3",
        cluster_name="demo",
        endpoint="127.0.0.1:6443",
        annotations={IGNITION_VERSION: ignition_version},
        key_pairs=dict.fromkeys(Purpose, KeyPair(PEM_LINE * 17, PEM_LINE * 26)),  # as long as RSA-2048's
        ca_hashes=("sha256:" + "0" * 64,),
        token="abcdef.0123456789abcdef",
    )


def main() -> None:
    print(f"{'path':<20}{'format':<16}{'ms':>6}{'ratio':>7}{'bytes':>8}")
    for path in Path:
        calls = {name: partial(render_bootstrap, make_inputs(path, *how)) for name, how in VARIANTS.items()}
        # In turns, and the best of each, so that a busy machine favours no variant.
        rounds = [
            {name: timeit.timeit(call, number=CALLS) for name, call in calls.items()} for _ in range(ROUNDS)
        ]
        best = {name: min(times[name] for times in rounds) / CALLS for name in calls}
        for name, seconds in best.items():
            ratio, size = seconds / best["cloud-config"], len(calls[name]().data)
            print(f"{path:<20}{name:<16}{seconds * 1000:>6.2f}{ratio:>7.2f}{size:>8}")


if __name__ == "__main__":
    main()
