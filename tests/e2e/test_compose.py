"""The compose file's own commands, settings and health checks, as processes."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from bootstrap_api.server import environment
from tests.e2e.scenes import register_worker, start_cluster, wait_for_refresh
from tests.e2e.service import ROOT, until

pytestmark = pytest.mark.outside


@pytest.fixture
def config(docker_compose, tmp_path):
    folder = shutil.copytree(ROOT / "docker", tmp_path / "docker", ignore=shutil.ignore_patterns("secrets"))
    subprocess.run([folder / "make-secrets"], check=True)
    return json.loads(
        subprocess.check_output(
            [docker_compose, "config", "--format", "json"],
            cwd=folder,
            env={"PATH": os.environ["PATH"], "HOME": str(tmp_path), "BOOTSTRAP_API_TOKEN_TTL": "6"},
        )
    )


class Container:
    """Only addresses and paths differ from the file: they are the test's own."""

    def __init__(self, definition, service):
        self.definition, self.service = definition, service

    def launch(self):
        verb, *arguments = self._localized(self.definition["command"])
        assert verb == "serve"
        self.service.launch(*arguments)

    def is_healthy(self):
        form, program, *arguments = self._localized(self.definition["healthcheck"]["test"])
        assert form == "CMD"
        command = [sys.executable, ROOT / "docker" / program, *arguments]
        return subprocess.run(command, env=self.service.environment, capture_output=True).returncode == 0

    def _localized(self, words):
        return [
            word.replace("0.0.0.0", "127.0.0.1").replace("8443", str(self.service.port)) for word in words
        ]


def test_the_parts_become_healthy_and_keep_tokens_alive_with_two_beats(
    config, postgres_url, redis_url, make_service, workload, tmp_path
):
    secrets = tmp_path / "docker/secrets"
    database = environment.parse_database_url((secrets / "database-url").read_text().strip())
    assert database["PASSWORD"] == (secrets / "postgres-password").read_text()
    assert database["USER"] == config["services"]["postgres"]["environment"]["POSTGRES_USER"]
    (secrets / "database-url").write_text(postgres_url)

    def container(number, name):
        definition = config["services"][name]
        mounted = {
            f"/run/secrets/{s['source']}": config["secrets"][s["source"]]["file"]
            for s in definition["secrets"]
        }
        local = {**mounted, "redis://redis:6379/0": redis_url}
        given = {key: local.get(value, value) for key, value in definition["environment"].items() if value}
        return Container(
            definition, make_service(**given, BOOTSTRAP_API_DATA_DIR=f"{tmp_path}/data-{number}")
        )

    web, worker, *_ = containers = [container(*each) for each in enumerate(("web", "worker", "beat", "beat"))]
    assert not any(each.is_healthy() for each in containers)
    for each in containers:
        each.launch()
    until(lambda: all(each.is_healthy() for each in containers), "every health check to pass")

    start_cluster(web.service, workload)
    token = register_worker(web.service, "w")
    wait_for_refresh(workload, token)
    assert list(workload.tokens()) == [token]
    for each in containers:
        assert '"level": "error"' not in each.service.log.read_text()
        assert not (each.service.data / "encryption-key").exists()

    worker.service.stop()
    os.utime(worker.service.data / "worker.alive", (0, 0))
    assert not worker.is_healthy()
