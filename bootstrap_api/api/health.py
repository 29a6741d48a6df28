"""Probes, which need no credential and so tell nothing but up or down."""

from django.db import DatabaseError
from django.http import HttpRequest, HttpResponse

from bootstrap_api.actions import history
from bootstrap_api.api.status import failure


def healthz(request: HttpRequest) -> HttpResponse:
    return HttpResponse("ok", content_type="text/plain")


def readyz(request: HttpRequest) -> HttpResponse:
    try:
        history.latest_version()
    except DatabaseError:
        return failure(503, "ServiceUnavailable", "The database is not available.")
    return healthz(request)
