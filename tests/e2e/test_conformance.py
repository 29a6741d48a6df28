"""The service against what Cluster API itself produced."""

import pytest

pytestmark = [pytest.mark.outside, pytest.mark.usefixtures("tools")]


@pytest.mark.parametrize("suite", ["cases", "exact", "admission", "topology"])
def test_conforms(database_url, make_service, suite):
    service = make_service(DATABASE_URL=database_url).start()

    result = service.tool("conform.py", suite, "--wait", "30")

    assert result.returncode == 0, result.stdout + result.stderr
