"""What an operator does from their own computer: the manual's commands, kubectl and the admin UI."""

import json
import os
import re
import shlex
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from urllib.parse import parse_qs, urljoin, urlsplit

import requests
import yaml

from tests.guests.building import write
from tests.guests.network import HOST, VIRTUAL_IP
from tests.guests.site import CLUSTER
from tests.light.host import PATIENCE
from tests.manual import read_blocks, with_addresses, with_tested_version


class Operator:
    """Works in a folder of their own, where `bootstrap-api` finds the site's service."""

    def __init__(self, site):
        self.site, self.folder = site, site.folder / "operator"
        program = shlex.join(site.service.program)
        write(self.folder / "bin/bootstrap-api", f'#!/bin/sh\nexec {program} "$@"\n', 0o755)
        path = f"{self.folder}/bin:{os.environ['PATH']}"
        self._environment = {**site.service.environment, "PATH": path, "HOME": str(self.folder)}

    def try_run(self, script):
        options = {"cwd": self.folder, "env": self._environment, "timeout": PATIENCE}
        return subprocess.run(["bash", "-euc", script], capture_output=True, text=True, **options)

    def run(self, script):
        """Runs shell commands, and returns what they print on standard output."""
        done = self.try_run(script)
        assert done.returncode == 0, f"`{script}` failed:\n{done.stdout}{done.stderr}"
        return done.stdout

    def read_manual(self, page, heading):
        """Returns the last commands of a section, with the site's addresses."""
        commands, _ = read_blocks(page, heading)[-1]
        commands = with_tested_version(commands)
        return with_addresses(commands, f"{HOST}:{self.site.service.port}", f"{VIRTUAL_IP}:6443")

    def kubectl(self, arguments):
        """Runs kubectl against the workload cluster."""
        file = f"{CLUSTER}.kubeconfig"
        make = f"[ -s {file} ] || bootstrap-api kubeconfig {CLUSTER} >{file}"
        return self.run(f"{make}\nkubectl --kubeconfig {file} {arguments}")

    @contextmanager
    def edit(self, file):
        """Yields the objects of a file of manifests by kind, and writes them back."""
        documents = list(yaml.safe_load_all((self.folder / file).read_text()))
        yield {document["kind"]: document for document in documents}
        (self.folder / file).write_text(yaml.safe_dump_all(documents))

    def boot(self, name):
        """Boots a host with the user-data in NAME.user-data."""
        return self.site.boot(name, (self.folder / f"{name}.user-data").read_text())

    def list_machines(self):
        """Returns what `status` says of each machine, by its host's name."""
        [cluster] = json.loads(self.run(f"bootstrap-api status {CLUSTER} -o json"))["clusters"]
        return {machine["host"] or machine["name"]: machine for machine in cluster["machines"]}

    def look_everywhere(self):
        """Opens `status`, kubectl's columns for every kind and every admin page. Returns all their text."""
        kubectl = f"kubectl --kubeconfig {self.site.service.data}/kubeconfig"
        kinds = f"$({kubectl} api-resources --verbs list -o name | paste -sd,)"
        shown = self.run(f"bootstrap-api status {CLUSTER}; {kubectl} get -o wide {kinds}")
        shown += "".join(self._open_admin_pages())
        assert "PRIVATE KEY" not in shown and not re.search(r"/boot/[\w-]{20}", shown)
        return shown

    def _open_admin_pages(self):
        """Follows every link. Of those that differ only in a number or a query's values, it follows one."""
        from tests.admin.pages import links  # which needs Django, as a benchmark does not

        service = self.site.service
        with requests.Session() as browser:
            browser.trust_env, browser.verify = False, str(service.data / "ca.crt")
            browser.get(login := f"{service.url}/admin/login/?next=/admin/")
            form = {"username": "admin", "password": (service.data / "admin-password").read_text().strip()}
            form["csrfmiddlewaretoken"] = next(c.value for c in browser.cookies if "csrf" in c.name)
            browser.post(login, form, headers={"Referer": login})
            queue, seen = ["/admin/"], set()
            while queue:
                page = browser.get(urljoin(service.url, address := queue.pop()))
                is_page = page.status_code == 200 and page.headers["Content-Type"].startswith("text/html")
                assert is_page and "/login/" not in page.url, (
                    f"{address}: {page.status_code} {page.text[:500]}"
                )
                yield page.text
                for link in sorted(links(page)):
                    parts = urlsplit(link)
                    shape = (re.sub(r"/\d+/", "/0/", parts.path), *sorted(parse_qs(parts.query)))
                    if shape not in seen:
                        seen.add(shape)
                        queue.append(link)


class ApiClient:
    """Inside `with ApiClient(site) as client`, reads the workload cluster's API several times a second."""

    def __init__(self, site):
        self._workload, self._stopped, self._answers = site.workload, threading.Event(), [time.monotonic()]
        self._thread = threading.Thread(target=self._call)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopped.set()
        self._thread.join()
        self._answers.append(time.monotonic())

    def _call(self):
        while not self._stopped.wait(0.2):
            with suppress(requests.RequestException):
                if self._workload.get("/api/v1/namespaces/default", timeout=1).ok:
                    self._answers.append(time.monotonic())

    def has_answered_since(self, moment):
        return self._answers[-1] > moment

    @property
    def longest_outage(self):
        """The most seconds that passed between two good answers."""
        return max(later - earlier for earlier, later in zip(self._answers, self._answers[1:], strict=False))
