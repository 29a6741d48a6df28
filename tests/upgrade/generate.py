"""Keep a store of this commit for all later ones to open: python -m tests.upgrade.generate RELEASE"""

import argparse
import json
import logging
import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import django
from django.core.management import call_command
from django.utils import timezone

from tests.e2e.service import clean_environment
from tests.upgrade import replies

STORES = Path(__file__).parent / "stores"
NOTICE = "Test data. Every key, token and password in this folder is a throwaway that protects nothing."


def generate(target, data):
    environment = clean_environment(**replies.SETTINGS, BOOTSTRAP_API_DATA_DIR=str(data))
    os.environ.clear()
    os.environ.update(environment)
    django.setup()
    logging.disable(logging.INFO)
    from bootstrap_api.actions.store.public_url import PublicURL, record_public_url
    from bootstrap_api.server import startup, tls
    from tests.stand_in import StandIn
    from tests.upgrade.fill import fill

    tls.load_context([])
    startup.open_store(may_make_key=False)
    record_public_url(PublicURL("https://bootstrap.example", tls.public_ca()))
    workload = StandIn()
    try:
        tokens, requests = fill(workload)
        for _ in range(2):  # the first reading is itself a change: it marks data as served
            now = timezone.now()
            kept = [{"as": role, "url": url, **replies.read(tokens.get(role), url)} for role, url in requests]
    finally:
        workload.stop()

    target.mkdir(exist_ok=True)
    (target / "replies.jsonl").write_text("".join(json.dumps(each) + "\n" for each in kept))
    facts = {"notice": NOTICE, "now": now.isoformat(), "tokens": tokens}
    (target / "facts.json").write_text(json.dumps(facts, indent=2) + "\n")
    with closing(sqlite3.connect(data / "db.sqlite3")) as database:
        (target / "store.sql").write_text("\n".join([f"-- {NOTICE}", *database.iterdump(), ""]))
    shutil.copytree(data / "snapshots", target / "snapshots")
    call_command("backup", target / "backup")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", help="the folder's name, as 0.1.0")
    with tempfile.TemporaryDirectory() as folder:
        generate(STORES / parser.parse_args().release, Path(folder))
