"""The service against what Cluster API itself produced."""

import pytest

pytestmark = [pytest.mark.outside, pytest.mark.usefixtures("tools")]


def test_conforms(database_url, make_service):
    service = make_service(DATABASE_URL=database_url).start()

    suites = [["admission"], ["topology"], ["exact"], ["cases"]]
    if not database_url:  # the rest runs on PostgreSQL alone, to keep CI short
        suites = [["admission"], *([suite, "--format", "cloud-config"] for suite in ("exact", "cases"))]
    results = [service.tool("conform.py", *suite, "--wait", "30") for suite in suites]

    assert [result.stdout + result.stderr for result in results if result.returncode] == []
