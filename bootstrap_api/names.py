"""Names that clients rely on: the program's, and those of labels, annotations and Secrets."""

from enum import StrEnum

PROGRAM = "bootstrap-api"
KUBECONFIG_VARIABLE = "BOOTSTRAP_API_KUBECONFIG"

CLUSTER_NAME_LABEL = "cluster.x-k8s.io/cluster-name"
CONTROL_PLANE_LABEL = "cluster.x-k8s.io/control-plane"
SET_NAME_LABEL = "cluster.x-k8s.io/set-name"
DEPLOYMENT_NAME_LABEL = "cluster.x-k8s.io/deployment-name"
CONTROL_PLANE_NAME_LABEL = "cluster.x-k8s.io/control-plane-name"
DELETE_MACHINE = "cluster.x-k8s.io/delete-machine"
AUTOSCALER_MIN_SIZE = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size"
AUTOSCALER_MAX_SIZE = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size"
SKIP_PREFLIGHT_CHECKS = "machineset.cluster.x-k8s.io/skip-preflight-checks"
TOPOLOGY_OWNED_LABEL = "topology.cluster.x-k8s.io/owned"
SKIP_COREDNS = "controlplane.cluster.x-k8s.io/skip-coredns"
SKIP_KUBE_PROXY = "controlplane.cluster.x-k8s.io/skip-kube-proxy"
EXCLUDE_DRAINING = "machine.cluster.x-k8s.io/exclude-node-draining"
EXCLUDE_VOLUME_DETACH = "machine.cluster.x-k8s.io/exclude-wait-for-node-volume-detach"
CONTROL_PLANE_ROLE = "node-role.kubernetes.io/control-plane"
PAUSED = "cluster.x-k8s.io/paused"
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

OWN_PREFIX = "bootstrap-api/"
ADOPT = "bootstrap-api/adopt"
DELIVERY = "bootstrap-api/delivery"
DISCOVERY = "bootstrap-api/discovery"
IGNITION_VERSION = "bootstrap-api/ignition-version"
ON_ERROR = "bootstrap-api/on-error"
PROTECT = "bootstrap-api/protect"
AGENT = "bootstrap-api/agent"
PROFILE = "bootstrap-api/profile"
SNAPSHOTS = "bootstrap-api/snapshots"
SNAPSHOTS_KEPT = "bootstrap-api/snapshots-kept"
VIRTUAL_IP = "bootstrap-api/virtual-ip"
HOST_ID = "bootstrap-api/host-id"  # on the Event about an unknown host
CONVERSION_DATA = "bootstrap-api/conversion-data"
# On a Node, the keys of the labels and taints that its Machine has put there.
NODE_LABELS = "bootstrap-api/labels-from-machine"
NODE_CORDONED_FOR = "bootstrap-api/cordoned-for-machine"
NODE_TAINTS = "bootstrap-api/taints-from-machine"
NODE_SERVICE_ADDRESS = "bootstrap-api/service-address"  # for an agent that was enrolled through SSH

IMPORTED_LABEL = "bootstrap-api/imported"  # on the kubeconfig that `import` has stored

CLUSTER_SECRET_TYPE = "cluster.x-k8s.io/secret"


class Purpose(StrEnum):
    """What a Cluster's Secret holds. The value is the end of the Secret's name."""

    CA = "ca"
    ETCD = "etcd"
    PROXY = "proxy"
    SERVICE_ACCOUNT = "sa"
    ETCD_CLIENT = "apiserver-etcd-client"
    KUBECONFIG = "kubeconfig"

    def secret_name(self, cluster: str) -> str:
        return f"{cluster}-{self}"


def clusters_reserving(secret_name: str) -> list[str]:
    """Returns the names of the Clusters that would keep a certificate or kubeconfig under this name."""
    return [secret_name.removesuffix(f"-{p}") for p in Purpose if secret_name.endswith(f"-{p}")]


# The warnings about the Machines that a fleet gives up have these words, and `up --prune` leaves them out.
SCALING_DOWN = "Scaling down"


def ask_to_continue(operation: str) -> str:
    """Returns the sentence with which an Operation's message ends while it waits for a person."""
    return f"Then run `{PROGRAM} operation continue {operation}`."
