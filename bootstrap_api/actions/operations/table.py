"""The types of operation."""

from bootstrap_api.actions.operations.base import OperationType
from bootstrap_api.actions.operations.reboot import Reboot
from bootstrap_api.actions.operations.renew import RenewCertificates
from bootstrap_api.actions.operations.restore import Restore
from bootstrap_api.actions.operations.retire import Retire
from bootstrap_api.actions.operations.rotation import RotateKeys
from bootstrap_api.actions.operations.snapshot import Snapshot
from bootstrap_api.actions.operations.update import Update

TYPES: dict[str, OperationType] = {
    "Reboot": Reboot(),
    "RenewCertificates": RenewCertificates(),
    "Restore": Restore(),
    "Retire": Retire(),
    "RotateKeys": RotateKeys(),
    "Update": Update(),
    "Snapshot": Snapshot(),
}
