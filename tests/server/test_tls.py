import pytest

from bootstrap_api.errors import Refusal
from bootstrap_api.server import tls

HOSTS = ["boot.example", "fd00:0::0010"]


@pytest.fixture
def issue(data_folder):
    def run(hosts=HOSTS):
        tls.load_context(hosts)
        return (data_folder / "ca.crt").read_text(), (data_folder / "server.pem").read_text()

    return run


def test_a_good_certificate_is_kept(issue):
    assert issue() == issue()


def test_other_hosts_get_another_certificate_from_the_same_ca(issue):
    (ca, first), (same_ca, second) = issue(), issue(["other.example"])

    assert ca == same_ca
    assert first != second


def test_certificate_near_its_end_is_renewed(issue, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(tls, "_SERVER_DAYS", 30)
        ca, first = issue()

    same_ca, second = issue()

    assert ca == same_ca
    assert first != second


def test_removing_the_ca_replaces_the_certificate_too(issue, data_folder):
    _, first = issue()
    (data_folder / "ca.crt").unlink()

    assert issue()[1] != first


def test_ca_without_its_key_is_refused_not_replaced(issue, data_folder):
    issue()
    (data_folder / "ca.key").unlink()

    with pytest.raises(Refusal, match="not a usable CA"):
        issue()
