"""A client that asks again as a real one would, and holds every reply to the contract."""

import time
from collections import Counter

import requests

PATIENCE_SECONDS = 120


class Broken(AssertionError):
    """A promise was not kept."""


class Client:
    def __init__(self, service):
        self.service, self.replies = service, Counter()

    def ask(self, method, path, expect=(200, 201), is_ready=lambda reply: True, **options):
        """The first reply that is an answer. Its `asked_at` is when that try began."""
        deadline, pause = time.monotonic() + PATIENCE_SECONDS, 0.1
        while time.monotonic() < deadline:
            reply = self.ask_once(method, path, (*expect, 503), **options)
            if reply is not None and reply.status_code != 503 and is_ready(reply):
                return reply
            # Sooner than Retry-After says, so that more requests meet each fault.
            time.sleep(pause := min(pause * 1.5, 1))
        last = "no reply" if reply is None else reply.text[-400:]
        raise Broken(f"{method} {path} had no answer in {PATIENCE_SECONDS} s: {last}")

    def ask_once(self, method, path, expect, **options):
        """The reply, or None if the connection broke."""
        asked_at = time.time()
        try:
            reply = self.service.request(method, path, **options)
        except requests.ReadTimeout:
            raise Broken(f"{method} {path} hung") from None
        except requests.RequestException:
            self.replies["cut off"] += 1
            return None
        reply.asked_at = asked_at
        self.replies[reply.status_code] += 1
        if reply.status_code not in expect:
            raise Broken(f"{method} {path} answered {reply.status_code}: {reply.text[:400]}")
        if reply.status_code == 503 and not reply.headers.get("Retry-After", "").isdecimal():
            raise Broken(f"{method} {path} answered 503 with no Retry-After")
        return reply
