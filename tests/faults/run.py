"""One seed: the load and the faults together, in a namespace of its own, and then the checks."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from functools import partial
from random import Random

from tests.e2e.service import until
from tests.faults import checks, schedule
from tests.faults.client import PATIENCE_SECONDS, Broken, Client
from tests.faults.load import Rack
from tests.faults.site import TOKEN_TTL
from tests.stand_in import stamp

# One cluster runs before the first fault. The others are applied this long after it.
_STARTS = (None, 0, schedule.SECONDS / 3)


class Run:
    def __init__(self, site, seed):
        self.site, self.seed, self.client = site, seed, Client(site.web)
        self.racks = [Rack(self.client, f"seed-{seed}", f"c{number}") for number in range(len(_STARTS))]
        self._broken, self._closed = [], threading.Event()

    def __enter__(self):
        threading.Thread(target=self._clean_tokens, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self.client.ask("DELETE", f"/api/v1/namespaces/{self.racks[0].namespace}", (200, 404))
        for rack in self.racks:
            rack.workload.stop()

    def play(self):
        """The promises that were broken, during the faults or after them."""
        begun, ended = threading.Event(), threading.Event()
        lanes = schedule.plan_lanes(self.site, self.client, [rack.workload for rack in self.racks])

        def inject():
            # However slow the machine, the faults must meet a cluster that is handing out tokens.
            with suppress(TimeoutError):  # then its clients say why
                until(lambda: len(self.racks[0].hosts) >= 5, "the load", PATIENCE_SECONDS)
            begun.set()
            try:
                self._together(
                    partial(schedule.run_lane, lane, self._random(n)) for n, lane in enumerate(lanes)
                )
            finally:
                self._healed = stamp(timedelta(seconds=TOKEN_TTL))
                ended.set()

        self._together(
            [
                inject,
                *(
                    partial(self._operate, *each, begun, ended)
                    for each in zip(self.racks, _STARTS, strict=True)
                ),
            ]
        )
        if self._broken:  # the record is then incomplete
            return self._broken
        with suppress(TimeoutError):
            until(lambda: not self._check_tokens(), "the tokens to be renewed")
        return self.check()

    def check(self):
        found = self._check_tokens()  # first, because a fetch would revive a token
        for rack in self.racks:
            found += [*checks.check_writes(rack), *checks.check_identity(rack)]
        return found

    def describe(self):
        hosts = sum(len(rack.hosts) for rack in self.racks)
        expired = sum(len(rack.workload.cleaned) for rack in self.racks)
        replies = ", ".join(f"{count} {kind}" for kind, count in self.client.replies.most_common())
        return f"{hosts} hosts, {expired} tokens expired on the way; replies: {replies}"

    def _check_tokens(self):
        return [found for rack in self.racks for found in checks.check_tokens(rack, self._healed)]

    def _operate(self, rack, delay, begun, ended):
        if delay is not None:
            begun.wait()
            time.sleep(delay)
        rack.apply()
        self._together(rack.clients(partial(self._random, rack.name), ended))

    def _random(self, *names):
        return Random(repr((self.seed, *names)))

    def _together(self, jobs):
        with ThreadPoolExecutor(64) as pool:
            for future in [pool.submit(job) for job in jobs]:
                try:
                    future.result()
                except Broken as broken:
                    self._broken.append(str(broken))

    def _clean_tokens(self):
        while not self._closed.wait(0.1):
            for rack in self.racks:
                rack.workload.clean()
