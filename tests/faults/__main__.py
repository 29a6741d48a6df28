"""The fault run: `python -m tests.faults 1 2 3`, or `python -m tests.faults $(seq 20)`.

It starts its own PostgreSQL and Redis, whose programs `source .ci/env` installs.
"""

import argparse
import shutil
import sys
import tempfile
import time

from tests.faults.run import Run
from tests.faults.site import running_site


def main():
    parser = argparse.ArgumentParser("python -m tests.faults", description="Register machines under faults.")
    parser.add_argument("seeds", nargs="+", type=int, metavar="SEED")
    seeds, folder, failed = parser.parse_args().seeds, tempfile.mkdtemp(), []
    with running_site(folder) as site:
        for seed in seeds:
            began = time.monotonic()
            with Run(site, seed) as run:
                broken = run.play()
            verdict = "FAILED" if broken else "ok"
            print(
                f"seed {seed}: {verdict} in {time.monotonic() - began:.0f} s: {run.describe()}",
                *broken,
                sep="\n  ",
                flush=True,
            )
            failed += [seed] if broken else []
    print(f"{len(seeds) - len(failed)} of {len(seeds)} seeds passed")
    if failed:
        sys.exit(f"The logs are in {folder}")
    shutil.rmtree(folder)


main()
