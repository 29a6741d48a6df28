import pytest
from django.test import Client

from bootstrap_api.actions import logins
from bootstrap_api.actions.site import Site, record_site


@pytest.fixture
def stubs(api):
    record_site(Site("https://bootstrap.example", ""))


@pytest.fixture
def viewer(db):
    client = Client()
    assert client.login(username="guest", password=logins.create_login("guest", "viewer"))
    return client
