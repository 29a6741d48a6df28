"""The service as it runs on several hosts: web, worker and beat apart, over PostgreSQL and Redis."""

from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from tests.e2e.service import Service, until
from tests.faults.servers import Postgres, Redis

TOKEN_TTL = 9  # short enough for tokens to expire during a fault


@dataclass(frozen=True)
class Site:
    postgres: Postgres
    redis: Redis
    web: Service
    worker: Service
    beat: Service


@contextmanager
def running_site(folder):
    with ExitStack() as stack:
        postgres, redis = stack.enter_context(Postgres()), stack.enter_context(Redis(folder))
        settings = {
            "DATABASE_URL": postgres.url,
            "CELERY_BROKER_URL": redis.url,
            "BOOTSTRAP_API_TOKEN_TTL": str(TOKEN_TTL),
        }
        web, worker, beat = (Service(folder, **settings) for _ in range(3))
        for service, part in ((web, "web"), (worker, "worker"), (beat, "beat")):
            service.launch("--only", part)
            stack.callback(service.stop)
            web.wait_until_ready()
        until(lambda: worker.descendants() and beat.descendants(), "the worker and beat")
        yield Site(postgres, redis, web, worker, beat)
