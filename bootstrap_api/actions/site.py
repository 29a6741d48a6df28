"""Where machines reach the service. The web server records it, so that any host can write a stub."""

import ipaddress
from dataclasses import dataclass
from urllib.parse import urlsplit

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from bootstrap_api.actions.conditions import Waiting
from bootstrap_api.models import Machine, MachinePool, Store
from bootstrap_api.render.stubs import Callback

_ADVICE = "Set BOOTSTRAP_API_PUBLIC_URL to where machines reach this service."


@dataclass(frozen=True)
class Site:
    url: str
    ca: str

    def callback(self, credential: str, *, claims: bool = False, reports: bool = True) -> Callback:
        """Raises Waiting if no machine could call it."""
        if (address := self._address()) and address.is_unspecified:
            raise Waiting("PublicURLNeeded", f"A stub cannot name the wildcard address {self.url}. {_ADVICE}")
        return Callback(f"{self.url}/boot/{credential}/", self.ca, claims, reports)

    def warnings(self) -> list[str]:
        address = self._address()
        if (address and address.is_loopback) or urlsplit(self.url).hostname == "localhost":
            return [
                f"The stub names the loopback address {self.url}, which no other host can call. {_ADVICE}"
            ]
        return []

    def _address(self) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
        try:
            return ipaddress.ip_address(urlsplit(self.url).hostname or "")
        except ValueError:
            return None


def find_site() -> Site:
    url, ca = Store.objects.values_list("public_url", "public_ca").first() or ("", "")
    return Site(url or settings.PUBLIC_URL, ca)


@transaction.atomic
def record_site(site: Site) -> None:
    """A change has every stub written again, with the same credential: the old ones lead nowhere."""
    if find_site() != site or not Store.objects.exclude(public_url="").exists():
        Store.objects.update_or_create(id=1, defaults={"public_url": site.url, "public_ca": site.ca})
        Machine.objects.filter(stub=True, joined_at=None).update(due_at=timezone.now())
        MachinePool.objects.update(due_at=timezone.now())
