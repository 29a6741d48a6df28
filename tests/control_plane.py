"""A real Kubernetes control plane, started from the service's init data, and Nodes that join it.

kubeadm, etcd, kube-apiserver and kube-controller-manager are the real programs, from PATH. A folder stands
for each host's disk, and kubeadm runs in a chroot there, which needs root. This module plays the kubelet. It
writes the data's files and runs none of its commands.
"""

import base64
import gzip
import ipaddress
import json
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import unquote_to_bytes, urlsplit

import jinja2
import requests
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.e2e.service import free_port, until

PROGRAMS = ("kubeadm", "etcd", "kube-apiserver", "kube-controller-manager")
TOKENS = "/api/v1/namespaces/kube-system/secrets"

_CONFIG_PATHS = ("/run/kubeadm/kubeadm.yaml", "/run/kubeadm/kubeadm-join-config.yaml", "/etc/kubeadm.yml")
_JOIN_CONTROLLERS = "bootstrapsigner,csrapproving,csrsigning,tokencleaner"
_REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
# kubeadm refuses to advertise loopback. This address is reserved for documentation, and nothing dials it.
_ADVERTISED = "203.0.113.1"


def files_in(data, hostname="host"):
    """Returns the files that cloud-init or Ignition would write from the data, as bytes by path."""
    text = data.decode() if isinstance(data, bytes) else data
    if text.startswith("{"):
        return {file["path"]: _ignition_content(file) for file in json.loads(text)["storage"]["files"]}
    if text.startswith("## template: jinja"):
        names = {"local_hostname": hostname, "hostname": hostname, "instance_id": hostname}
        template = jinja2.Template(text, undefined=jinja2.StrictUndefined, keep_trailing_newline=True)
        text = template.render(**names, v1=names, ds={"meta_data": names})
    written = yaml.load(text, yaml.CSafeLoader)["write_files"]
    return {file["path"]: _cloud_config_content(file) for file in written}


def _ignition_content(file):
    contents = file.get("contents", {})
    kind, _, payload = contents.get("source", "data:,").partition(",")
    content = base64.b64decode(payload) if kind.endswith(";base64") else unquote_to_bytes(payload)
    return gzip.decompress(content) if contents.get("compression") else content


def _cloud_config_content(file):
    content, encoding = file.get("content", ""), file.get("encoding", "")
    content = content.encode() if isinstance(content, str) else content
    content = base64.b64decode(content) if "64" in encoding else content
    return gzip.decompress(content) if "gz" in encoding else content


def kubeadm_documents(data, hostname="host"):
    """Returns the documents of the data's kubeadm configuration, by kind."""
    files = files_in(data, hostname)
    [text] = [files[path] for path in _CONFIG_PATHS if path in files]
    return {each["kind"]: each for each in yaml.load_all(text, yaml.CSafeLoader) if each}


def join_token(data):
    discovery = kubeadm_documents(data)["JoinConfiguration"]["discovery"]
    return discovery.get("tlsBootstrapToken") or discovery["bootstrapToken"]["token"]


class Client(requests.Session):
    """A session whose URLs are paths on one server. It ignores the environment's proxies."""

    def __init__(self, server, ca_file, *, certificate_file=None, token=None):
        super().__init__()
        self.server, self.verify, self.trust_env = server, str(ca_file), False
        self.cert = certificate_file and str(certificate_file)
        if token:
            self.headers["Authorization"] = f"Bearer {token}"

    def request(self, method, path, **options):
        return super().request(method, self.server + path, **{"timeout": 60, **options})

    def create(self, path, document):
        reply = self.post(path, json=document)
        assert reply.ok, reply.text
        return reply.json()


class _Disk:
    """One host's files, in a folder."""

    def __init__(self, parent, data, hostname):
        self.root = Path(tempfile.mkdtemp(prefix=f"{hostname}-", dir=parent))
        for path, content in files_in(data, hostname).items():
            self.write(path, content)
        self.documents = kubeadm_documents(data, hostname)
        self.settings = self.documents.get("InitConfiguration") or self.documents["JoinConfiguration"]
        # On a host, kubeadm finds these two by itself.
        found = {"name": hostname, "criSocket": "unix:///run/containerd/containerd.sock"}
        self.settings["nodeRegistration"] = found | (self.settings.get("nodeRegistration") or {})

    def __truediv__(self, path):
        return self.root / path.lstrip("/")

    def write(self, path, content):
        (self / path).parent.mkdir(parents=True, exist_ok=True)
        (self / path).write_bytes(content)
        return self / path

    def load(self, path):
        return yaml.safe_load((self / path).read_bytes())

    def run_phases(self, command, *phases):
        self.write("/kubeadm.yaml", yaml.safe_dump_all(self.documents.values()).encode())
        for phase in phases:
            words = ["kubeadm", command, "phase", *phase.split(), "--config=/kubeadm.yaml"]
            result = subprocess.run(
                [*words, f"--rootfs={self.root}"], capture_output=True, text=True, timeout=120
            )
            # kubeadm only warns about a field that it does not know.
            assert not result.returncode and "unknown field" not in result.stderr, f"{phase}: {result.stderr}"

    def static_pod_flags(self, program):
        """Returns the flags that kubeadm gave the program, with their paths moved into this folder."""
        [container] = self.load(f"/etc/kubernetes/manifests/{program}.yaml")["spec"]["containers"]
        pairs = (word.removeprefix("--").split("=", 1) for word in container["command"][1:])
        return {name: self / value if value.startswith("/") else value for name, value in pairs}

    def describe_node(self):
        """Returns the Node that a kubelet with this host's settings would register."""
        registration = self.settings["nodeRegistration"]
        flags = {each["name"]: each["value"] for each in registration.get("kubeletExtraArgs") or ()}
        labels = [f"kubernetes.io/hostname={registration['name']}", *flags.get("node-labels", "").split(",")]
        return {
            "metadata": {"name": registration["name"], "labels": dict(x.split("=") for x in labels if x)},
            "spec": {"providerID": flags.get("provider-id"), "taints": registration.get("taints")},
        }


class ControlPlane:
    """`with ControlPlane(init_data) as plane: plane.join(join_data, "worker-0")`

    The API server listens on `address`, which must be the host of the Cluster's endpoint, at that endpoint's
    port. Only the controllers that a join needs run, unless `all_controllers` is set. `api` is an
    administrator's client, `kubeconfig` the same for kubectl, and `folder` holds the programs' logs.
    """

    def __init__(self, init_data, hostname="cp-0", *, address="127.0.0.1", all_controllers=False):
        self._data, self._hostname, self._address = init_data, hostname, address
        self._all_controllers, self.disks = all_controllers, {}
        endpoint = kubeadm_documents(init_data, hostname)["ClusterConfiguration"]["controlPlaneEndpoint"]
        self.url = f"https://{endpoint}"
        if urlsplit(self.url).hostname != address:
            raise ValueError(f"kubeadm would dial {endpoint}, but this control plane listens on {address}.")

    def __enter__(self):
        with ExitStack() as self._cleanup:
            self.folder = Path(tempfile.mkdtemp(prefix="control-plane-"))
            self._cleanup.callback(shutil.rmtree, self.folder)
            self.first_disk = _Disk(self.folder, self._data, self._hostname)
            self._initialize(self.first_disk)
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def _initialize(self, disk):
        is_loopback = ipaddress.ip_address(self._address).is_loopback
        disk.settings["localAPIEndpoint"] = {
            "advertiseAddress": _ADVERTISED if is_loopback else self._address,
            "bindPort": urlsplit(self.url).port,
        }
        disk.run_phases(
            "init", "certs all", "kubeconfig admin", "kubeconfig super-admin", "control-plane all"
        )
        self.kubeconfig = disk / "/etc/kubernetes/super-admin.conf"
        self.ca_file = disk / "/etc/kubernetes/pki/ca.crt"
        user = yaml.safe_load(self.kubeconfig.read_bytes())["users"][0]["user"]
        pem = b"".join(base64.b64decode(user[f"client-{part}-data"]) for part in ("certificate", "key"))
        self.api = Client(self.url, self.ca_file, certificate_file=disk.write("/admin.pem", pem))
        self._cleanup.enter_context(self.api)

        self._start_api_server(disk, is_loopback)
        flags = disk.static_pod_flags("kube-controller-manager")
        # Its own kubeconfig names the advertised address.
        flags = {name: self.kubeconfig if name.endswith("kubeconfig") else flags[name] for name in flags}
        if not self._all_controllers:
            flags |= {"controllers": _JOIN_CONTROLLERS, "use-service-account-credentials": "false"}
        self._start("kube-controller-manager", flags | {"leader-elect": "false", "secure-port": 0})
        self.api.create("/api/v1/nodes", disk.describe_node())
        disk.run_phases("init", "upload-config all", "bootstrap-token")

    def _start_api_server(self, disk, is_loopback):
        flags = disk.static_pod_flags("kube-apiserver")
        flags = {name: value for name, value in flags.items() if not name.startswith("etcd-")}
        flags |= {"bind-address": self._address, "advertise-address": self._address, **self._start_etcd(disk)}
        if is_loopback:  # which the `kubernetes` Service may not point to
            flags["endpoint-reconciler-type"] = "none"
        self._server_flags = flags
        self.restart_api_server()

    def _start_etcd(self, disk):
        """Returns the flags that lead the API server to it."""
        clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        urls = {"listen-client-urls": clients, "advertise-client-urls": clients, "listen-peer-urls": peers}
        self._start("etcd", {"data-dir": disk / "/var/lib/etcd", **urls})
        self.etcd_url = clients
        return {"etcd-servers": clients}

    def stop_api_server(self):
        self._server.kill()
        self._server.wait()

    def restart_api_server(self):
        server = self._server = self._start("kube-apiserver", self._server_flags)

        def is_ready():
            assert server.poll() is None, (self.folder / "kube-apiserver.log").read_text()[-2000:]
            with suppress(requests.ConnectionError):
                return self.api.get("/readyz").ok

        until(is_ready, "kube-apiserver", 120)

    def _start(self, program, flags):
        with (self.folder / f"{program}.log").open("a") as log:
            words = [f"--{name}={value}" for name, value in flags.items()]
            process = subprocess.Popen([program, *words], stdout=log, stderr=subprocess.STDOUT)
        self._cleanup.callback(process.wait)
        self._cleanup.callback(process.kill)
        return process

    def join(self, data, hostname):
        """Runs kubeadm's discovery and the kubelet's TLS bootstrap, and returns the registered Node."""
        disk = self.disks[hostname] = _Disk(self.folder, data, hostname)
        disk.settings["timeouts"] = {"discovery": "30s"}
        if disk.settings.get("controlPlane") is not None:
            disk.settings["controlPlane"] = {"localAPIEndpoint": {"advertiseAddress": _ADVERTISED}}
            disk.run_phases("join", "control-plane-prepare certs")
        disk.run_phases("join", "kubelet-start")

        token = disk.load("/etc/kubernetes/bootstrap-kubelet.conf")["users"][0]["user"]["token"]
        node, discovered_ca = disk.describe_node(), disk / "/etc/kubernetes/pki/ca.crt"
        with Client(self.url, discovered_ca, token=token) as newcomer:
            pem = _obtain_certificate(newcomer, node["metadata"]["name"])
        with Client(self.url, discovered_ca, certificate_file=disk.write("/kubelet.pem", pem)) as kubelet:
            return kubelet.create("/api/v1/nodes", node)

    def patch(self, path, body):
        reply = self.api.patch(path, json=body, headers={"Content-Type": "application/merge-patch+json"})
        assert reply.ok, reply.text
        return reply.json()

    def report_node(self, name, version="v1.34.3", ready="True"):
        """Posts the status that the Node's kubelet would."""
        status = {
            "conditions": [{"type": "Ready", "status": ready}],
            "nodeInfo": {"kubeletVersion": version, "machineID": name},
            "addresses": [{"type": "InternalIP", "address": _ADVERTISED}],
        }
        self.patch(f"/api/v1/nodes/{name}/status", {"status": status})

    def mirror_pod(self, node, component, image, annotations=None):
        """Creates or replaces the pod by which the Node's kubelet would show a static pod."""
        pods, name = "/api/v1/namespaces/kube-system/pods", f"{component}-{node}"
        self.api.delete(f"{pods}/{name}?gracePeriodSeconds=0")
        metadata = {
            "name": name,
            "labels": {"component": component, "tier": "control-plane"},
            "annotations": {"kubernetes.io/config.mirror": name, **(annotations or {})},
        }
        spec = {"nodeName": node, "containers": [{"name": component, "image": image}]}
        self.api.create(pods, {"metadata": metadata, "spec": spec})

    def nodes(self):
        return self.api.get("/api/v1/nodes").json()["items"]

    def token_secret(self, data):
        """Returns the Secret of the token in the join data, or None if the cluster does not have it."""
        reply = self.api.get(f"{TOKENS}/bootstrap-token-{join_token(data).partition('.')[0]}")
        assert reply.status_code in (200, 404), reply.text
        return reply.json() if reply.ok else None


class StackedControlPlane(ControlPlane):
    """Its API server runs on three etcd members, cp-0 to cp-2, which trust only the etcd CA."""

    members = 3

    def _start_etcd(self, disk):
        disk.run_phases("init", "etcd local")
        own = disk.static_pod_flags("etcd")
        tls = {name: own[name] for name in own if name.endswith(("-file", "-cert-auth"))}
        self.etcd_urls, peers = (
            {f"cp-{n}": f"https://127.0.0.1:{free_port()}" for n in range(self.members)} for _ in "ab"
        )
        self.etcd_members = {}
        for name, url in self.etcd_urls.items():
            flags = {
                "name": name,
                "data-dir": disk / f"/var/lib/{name}",
                "initial-cluster": ",".join(f"{member}={peer}" for member, peer in peers.items()),
                "election-timeout": 3000,  # a busy machine must not look like a lost leader
                **dict.fromkeys(("listen-client-urls", "advertise-client-urls"), url),
                **dict.fromkeys(("listen-peer-urls", "initial-advertise-peer-urls"), peers[name]),
            }
            self.etcd_members[name] = self._start("etcd", tls | flags)
        client = disk.static_pod_flags("kube-apiserver")
        self.etcd_client = [client[f"etcd-{part}file"] for part in ("ca", "cert", "key")]
        return {name: client[name] for name in client if name.startswith("etcd-")} | {
            "etcd-servers": ",".join(self.etcd_urls.values())
        }

    def publish_etcd(self, *members):
        for name in members:
            urls = {"kubeadm.kubernetes.io/etcd.advertise-client-urls": self.etcd_urls[name]}
            self.mirror_pod(name, "etcd", "etcd", urls)

    def list_members(self):
        return until(lambda: self.etcdctl("cp-0", "member", "list"), "etcd's members")["members"]

    def member_names(self):
        return sorted(member.get("name", "") for member in self.list_members())

    def kill_member(self, name):
        """Has cp-0 lead first, since the API fails during an election, and the service then stops asking."""
        [first] = [member["ID"] for member in self.list_members() if member.get("name") == "cp-0"]
        if self.etcd_members[name].poll() is None:
            self.etcdctl(name, "move-leader", f"{first:x}")
        self.etcd_members[name].kill()
        self.etcd_members[name].wait()

    def etcdctl(self, member, *words):
        """Returns what the command prints, or None if it fails or prints no JSON."""
        options = [
            f"--{name}={file}" for name, file in zip(("cacert", "cert", "key"), self.etcd_client, strict=True)
        ]
        program = Path(shutil.which("etcd")).resolve().with_name("etcdctl")
        command = [
            program,
            f"--endpoints={self.etcd_urls[member]}",
            "--command-timeout=30s",
            *options,
            *words,
        ]
        result = subprocess.run([*command, "-wjson"], capture_output=True, text=True)
        return json.loads(result.stdout) if result.stdout.startswith(("{", "[")) else None


def _obtain_certificate(client, node_name):
    """Returns a kubelet's client certificate and key, as PEM, once the controller manager has signed it."""
    key, pem = ec.generate_private_key(ec.SECP256R1()), serialization.Encoding.PEM
    subject = [
        x509.NameAttribute(x509.NameOID.ORGANIZATION_NAME, "system:nodes"),
        x509.NameAttribute(x509.NameOID.COMMON_NAME, f"system:node:{node_name}"),
    ]
    request = x509.CertificateSigningRequestBuilder(x509.Name(subject)).sign(key, hashes.SHA256())
    spec = {
        "signerName": "kubernetes.io/kube-apiserver-client-kubelet",
        "usages": ["client auth", "digital signature"],
        "request": base64.b64encode(request.public_bytes(pem)).decode(),
    }
    name = client.create(_REQUESTS, {"metadata": {"generateName": "csr-"}, "spec": spec})["metadata"]["name"]
    signed = until(
        lambda: client.get(f"{_REQUESTS}/{name}").json()["status"].get("certificate"), "a node certificate"
    )
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return base64.b64decode(signed) + private
