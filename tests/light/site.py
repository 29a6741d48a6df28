"""A site whose hosts are light ones."""

from tests.guests import mirror
from tests.guests.containerd import build_docker_repository
from tests.guests.signing import build_key
from tests.guests.site import VERSION, Site
from tests.light.host import LightHost
from tests.light.image import SUITE, build_light_image


class LightSite(Site):
    suite, host_class = SUITE, LightHost
    version = VERSION  # at which a Keeper makes its cluster
    build_image = staticmethod(build_light_image)

    def __init__(self, folder, programs):
        super().__init__(folder, programs)
        self._published["docker/debian"] = build_docker_repository(SUITE, build_key("Kubernetes stand-in"))

    def describe_mirrors(self, url=mirror.URL):
        """Light hosts get containerd 2, while guests keep their distribution's."""
        containerd = {"url": f"{url}/docker/", "key": self.packages_key}
        return {**super().describe_mirrors(url), "containerd": containerd}

    def create_profile(self, url=mirror.URL, **spec):
        super().create_profile(url, **self.confine_profile(spec))

    @staticmethod
    def confine_profile(spec):
        """Keeps kube-proxy, which has a /proc of its own, from sizing this machine's conntrack table."""
        return {**spec, "kubeProxy": {**spec.get("kubeProxy", {}), "conntrack": {"maxPerCore": 0}}}
