"""The `serve` that most benchmarks measure."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import django

from tests.e2e.service import MANAGE, Service, fresh_database


@contextmanager
def serve_on_postgres(program: Sequence[str] = MANAGE, **settings: str) -> Iterator[Service]:
    """Yields a running service, with a new database on the server that DATABASE_URL names."""
    with (
        tempfile.TemporaryDirectory() as folder,
        fresh_database(os.environ["DATABASE_URL"]) as url,
        Service(folder, program, DATABASE_URL=url, **settings) as service,
    ):
        yield service.start()


def share_database(service: Service) -> None:
    """Lets this process use the service's models and actions."""
    os.environ.update(service.environment, DJANGO_SETTINGS_MODULE="bootstrap_api.settings")
    django.setup()


def cpu_seconds(service: Service) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in service.descendants())
