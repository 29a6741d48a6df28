"""What the service does for Hosts that are reached by SSH."""

import pytest

from bootstrap_api import names
from bootstrap_api.actions.store.public_url import PublicURL, record_public_url
from tests.agents import Site
from tests.clients import SHORTCUTS, observe, work
from tests.hosts.racks import host

REFRESH = f"{SHORTCUTS}/clusters/demo/refresh"


def test_a_refresh_is_pending_until_the_cluster_has_been_observed(api, running):
    observe()
    assert api.call("GET", REFRESH).json() == {"pending": []}
    assert api.call("POST", REFRESH).json() == api.call("GET", REFRESH).json() == {"pending": ["observing"]}
    observe()
    assert api.call("GET", REFRESH).json() == {"pending": []}
    api.call("POST", f"{SHORTCUTS}/clusters/other/refresh", expect=404)


@pytest.mark.slow
def test_only_their_nodes_are_told_an_address_that_hosts_can_call(api, cluster, workload):
    Site(api, workload)
    api.apply(host("w-0", ssh="root@w-0"), host("w-1"))

    def serve(url):
        record_public_url(PublicURL(url, ""))
        work()
        observe()
        annotations = {name: node["metadata"].get("annotations", {}) for name, node in workload.nodes.items()}
        return {
            name: own[key] for name, own in annotations.items() if (key := names.NODE_SERVICE_ADDRESS) in own
        }

    assert serve("https://service.example") == {"w-0": "service.example:443"}
    assert serve("https://[2001:db8::1]:8443") == {"w-0": "[2001:db8::1]:8443"}
    for url in ("https://127.0.0.1:8443", "https://0.0.0.0:8443"):
        assert serve(url) == {"w-0": "[2001:db8::1]:8443"}
