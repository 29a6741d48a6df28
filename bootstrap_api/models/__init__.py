from bootstrap_api.models.base import ApiObject, Json, Row
from bootstrap_api.models.clusters import Cluster, InitLock
from bootstrap_api.models.core import Event, Namespace, Secret
from bootstrap_api.models.history import Revision
from bootstrap_api.models.machines import JoinToken, KubeadmConfig, KubeadmConfigTemplate, Machine
from bootstrap_api.models.service import ApiToken, Role, Store

__all__ = [
    "ApiObject",
    "ApiToken",
    "Cluster",
    "Event",
    "InitLock",
    "JoinToken",
    "Json",
    "KubeadmConfig",
    "KubeadmConfigTemplate",
    "Machine",
    "Namespace",
    "Revision",
    "Role",
    "Row",
    "Secret",
    "Store",
]
