"""The public URL, at which machines reach the service. It is stored, so that any host can write a stub."""

import ipaddress
from typing import NamedTuple
from urllib.parse import urlsplit

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from bootstrap_api.actions.store.conditions import Waiting
from bootstrap_api.models import Machine, MachinePool, Store
from bootstrap_api.render.stubs import Callback

_ADVICE = "Set BOOTSTRAP_API_PUBLIC_URL to where machines reach this service."


class PublicURL(NamedTuple):
    url: str
    ca: str

    def callback(self, credential: str, *, claims: bool = False, reports: bool = True) -> Callback:
        """Returns what a stub calls back to. Raises Waiting if no machine could call it."""
        if (address := self._address()) and address.is_unspecified:
            raise Waiting("PublicURLNeeded", f"A stub cannot name the wildcard address {self.url}. {_ADVICE}")
        return Callback(f"{self.url}/boot/{credential}/", self.ca, claims, reports)

    def warnings(self) -> list[str]:
        if self._is_loopback():
            return [
                f"The stub names the loopback address {self.url}, which no other host can call. {_ADVICE}"
            ]
        return []

    def reachable_address(self) -> str:
        """Returns HOST:PORT, or nothing if no other host could call that."""
        parts, address = urlsplit(self.url), self._address()
        if self._is_loopback() or (address and address.is_unspecified):
            return ""
        return parts.netloc if parts.port else f"{parts.netloc}:443"

    def _is_loopback(self) -> bool:
        address = self._address()
        return address.is_loopback if address else urlsplit(self.url).hostname == "localhost"

    def _address(self) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
        try:
            return ipaddress.ip_address(urlsplit(self.url).hostname or "")
        except ValueError:
            return None


def find_public_url() -> PublicURL:
    url, ca = Store.objects.values_list("public_url", "public_ca").first() or ("", "")
    return PublicURL(url or settings.PUBLIC_URL, ca)


@transaction.atomic
def record_public_url(public_url: PublicURL) -> None:
    """Stores the URL and its CA. After a change, every stub is written again with the same credential."""
    if find_public_url() != public_url or not Store.objects.exclude(public_url="").exists():
        Store.objects.update_or_create(
            id=1, defaults={"public_url": public_url.url, "public_ca": public_url.ca}
        )
        names_it = Q(stub=True, joined_at=None) | Q(agent_digest__isnull=False)
        Machine.objects.filter(names_it).update(due_at=timezone.now())
        MachinePool.objects.update(due_at=timezone.now())
