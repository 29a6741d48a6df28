import pytest

from bootstrap_api.server.address import Address


@pytest.mark.parametrize(
    ("bind", "dialable"),
    [
        ("0.0.0.0:8443", "127.0.0.1:8443"),
        ("[::]:8443", "[::1]:8443"),
        ("[fd00::10]:443", "[fd00::10]:443"),
        ("boot.example:443", "boot.example:443"),
    ],
)
def test_only_a_wildcard_is_dialled_on_loopback(bind, dialable):
    assert str(Address.parse(bind).dialable()) == dialable


@pytest.mark.parametrize(
    "bind", ["8443", ":8443", "host", "host:0", "host:99999", "::1:8443", "https://host:1"]
)
def test_anything_but_host_and_port_is_refused(bind):
    with pytest.raises(ValueError):
        Address.parse(bind)
