"""A folder that stands for an installed host, with programs that only say that they ran."""

import re
import subprocess

_PROGRAMS = {
    "id": "echo 0",
    "kubeadm": 'echo "kubeadm $1"; mkdir -p /etc/kubernetes; : >/etc/kubernetes/kubelet.conf',
    "sleep": ":",
}


class InstalledHost:
    def __init__(self, folder, name="Node-1.example", **programs):
        self.root, self._programs = folder / "root", folder / "bin"
        self.root.mkdir(), self._programs.mkdir()
        for program, text in {**_PROGRAMS, "uname": f"echo '{name}'", **programs}.items():
            (self._programs / program).write_text(self.relocate(f"#!/bin/sh\n{text}\n"))
            (self._programs / program).chmod(0o755)

    def relocate(self, script):
        """Moves /etc, /run and our state into the folder. Text in base64 stays as it is."""
        return re.sub(r"(?<![\w/.-])(?=/(?:etc|run|var/lib/bootstrap-api)/)", str(self.root), script)

    def run(self, script, shell="dash"):
        """Pipes the script into the shell, as SSH would."""
        environment = {"PATH": f"{self._programs}:/usr/bin:/bin", "TMPDIR": str(self.root)}
        return subprocess.run(
            [shell], input=self.relocate(script), env=environment, capture_output=True, text=True, timeout=60
        )

    def path(self, path):
        return self.root / path.lstrip("/")

    def read(self, path):
        return self.path(path).read_bytes().replace(bytes(self.root), b"")

    def snapshot(self):
        return {path: path.stat().st_mtime_ns for path in self.root.rglob("*")}
