import json
import shutil
import subprocess

import pytest

from bootstrap_api import sealing
from bootstrap_api.management.commands.serve import Command
from bootstrap_api.server import environment
from tests.e2e.service import ROOT

pytestmark = pytest.mark.outside


def test_compose_file_runs_each_part_with_the_secrets_that_were_made(docker_compose, tmp_path):
    folder = shutil.copytree(ROOT / "docker", tmp_path / "docker", ignore=shutil.ignore_patterns("secrets"))
    subprocess.run([folder / "make-secrets"], check=True)

    config = json.loads(subprocess.check_output([docker_compose, "config", "--format", "json"], cwd=folder))

    parser = Command().create_parser("bootstrap-api", "serve")
    for part in ("web", "worker", "beat"):
        assert parser.parse_args(config["services"][part]["command"][1:]).only == part
    secrets = {
        name: (folder / secret["file"]).read_text().strip() for name, secret in config["secrets"].items()
    }
    assert environment.parse_database_url(secrets["database-url"])["PASSWORD"] == secrets["postgres-password"]
    assert len(sealing.parse_keys(secrets["encryption-keys"])) == 1
