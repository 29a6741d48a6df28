import pytest
from django.db import connection

from tests.clients import path, secret

_FILL = {
    "sqlite": "PRAGMA max_page_count = 1",  # which it takes as "no more than now"
    "postgresql": """
        CREATE FUNCTION full_disk() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
        CREATE TRIGGER full_disk BEFORE INSERT ON bootstrap_api_secret EXECUTE FUNCTION full_disk()
    """,
}
_FREE = {"sqlite": "PRAGMA max_page_count = 1073741823", "postgresql": "DROP FUNCTION full_disk CASCADE"}


def run(statements):
    with connection.cursor() as cursor:
        cursor.execute(statements[connection.vendor])


@pytest.fixture
def full_disk(api):
    if connection.vendor == "sqlite":
        run({"sqlite": "VACUUM"})  # or the pages that earlier tests freed would be used
    run(_FILL)
    yield
    run(_FREE)


def test_a_full_disk_is_named_and_stores_nothing(api, full_disk):
    reply = api.call("POST", path("Secret"), secret("a", k="x" * 500_000), expect=503)

    assert (reply.json()["reason"], reply["Retry-After"]) == ("InsufficientStorage", "5")
    assert "disk is full" in reply.json()["message"]
    assert api.names("Secret") == []
