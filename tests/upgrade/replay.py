"""Open a kept store with today's code, and fail if it serves anything else: replay FOLDER store.sql|backup"""

import json
import logging
import shutil
import sqlite3
import sys
from contextlib import closing
from datetime import datetime
from pathlib import Path
from unittest import mock

import django
from django.conf import settings
from django.core.management import call_command

from tests.upgrade import replies


def replay(folder, source):
    from django.contrib.auth.models import User

    from bootstrap_api import sealing
    from bootstrap_api.actions.service import keys
    from bootstrap_api.actions.store import history
    from bootstrap_api.models import AuditRecord, Machine
    from bootstrap_api.server import startup
    from tests.clients import Api, secret

    if source == "backup":
        call_command("restore", folder / source)
    else:
        with closing(sqlite3.connect(settings.DATABASES["default"]["NAME"])) as database:
            database.executescript((folder / source).read_text())
    if (folder / "snapshots").exists():
        shutil.copytree(folder / "snapshots", settings.DATA_DIR / "snapshots")
    startup.open_store(may_make_key=False)

    reads = AuditRecord.objects.filter(verb="read")  # before any new one is made
    assert {"Secret", "Machine data"} <= {read.what for read in reads} and reads.filter(part="data").exists()

    tokens = json.loads((folder / "facts.json").read_text())["tokens"]
    kept = list(map(json.loads, (folder / "replies.jsonl").read_text().splitlines()))
    faults = []
    for each in kept:
        role, url = each.pop("as"), each.pop("url")
        faults += replies.differences(each, replies.read(tokens.get(role), url), f"{role} {url} ")
    assert not faults, "\n".join(faults)

    for model in keys.sealed_models():  # also those that no reply shows
        for uid, sealed in model.objects.values_list("uid", "sealed"):
            assert not sealed or sealing.unseal(sealed, uid.bytes)
    assert User.objects.get(username="admin").has_usable_password()
    versions = [
        int(each["body"]["metadata"]["resourceVersion"]) for each in kept if "items" in each.get("body", ())
    ]
    written = Api(tokens["admin"]).create(secret("after-the-upgrade", k="1"))
    assert max(versions) < int(written["metadata"]["resourceVersion"]) == history.latest_version()
    check_what_was_due_is_due(folder)
    for machine in Machine.objects.exclude(retiring_since=None):
        operation = Api(tokens["admin"]).get("Operation", machine.retirement["operation"])
        assert [step["name"] for step in operation["status"]["steps"] if "finishedAt" in step] == ["Cordon"]
    check_nothing_turns_out_of_date()
    print(f"{len(kept)} replies are the same")


def check_what_was_due_is_due(folder):
    """Compares the jobs with the stored release's, which up to 0.2.0 were due times on its Clusters."""
    from bootstrap_api.models import Job

    with closing(sqlite3.connect(":memory:")) as old:
        old.executescript((folder / "store.sql").read_text())
        old.row_factory = sqlite3.Row
        clusters = [dict(row) for row in old.execute("SELECT * FROM bootstrap_api_cluster")]
        wanted = set()
        if "due_at" not in clusters[0]:
            due = "SELECT namespace, name, subject FROM bootstrap_api_job WHERE due_at IS NOT NULL"
            wanted, clusters = set(map(tuple, old.execute(due))), []
    for cluster in clusters:
        subjects = {
            "tokens": cluster["due_at"],
            "joins" if cluster["initialized_at"] else "control-plane": cluster["due_at"],
            "observing": cluster["initialized_at"],
            "init-token": cluster.get("init_token_due_at"),
        }
        wanted |= {
            (cluster["namespace"], cluster["name"], subject) for subject, due in subjects.items() if due
        }
    assert wanted and wanted <= set(
        Job.objects.exclude(due_at=None).values_list("namespace", "name", "subject")
    )


def check_nothing_turns_out_of_date():
    """Reconciles every Machine and fleet. A changed digest would remake data, or mark it as old."""
    from django.utils import timezone

    from bootstrap_api.actions.jobs import reconciles
    from bootstrap_api.actions.store.conditions import UP_TO_DATE, find_condition
    from bootstrap_api.models import FLEETS, Machine, Secret

    def snapshot():
        machines = {
            m.uid: (m.outdated, *(find_condition(m, each).get("status") for each in (UP_TO_DATE, "UpToDate")))
            for m in Machine.objects.all()
        }
        return machines, {s.uid: (s.body, s.data_record) for s in Secret.objects.exclude(data_of="")}

    before = snapshot()
    for model in (Machine, *FLEETS):
        model.objects.update(due_at=timezone.now())
    while reconciles.reconcile_next_batch():
        pass
    assert all(before) and snapshot() == before
    assert all(m.applied["parts"] for m in Machine.objects.exclude(data_path=""))


if __name__ == "__main__":
    django.setup()
    logging.disable(logging.INFO)
    folder = Path(sys.argv[1])
    then = datetime.fromisoformat(json.loads((folder / "facts.json").read_text())["now"])
    # The clocks stand where they stood, so no token, credential or certificate ever runs out.
    with (
        mock.patch("django.utils.timezone.now", lambda: then),
        mock.patch("bootstrap_api.pki.datetime", **{"now.return_value": then}),
    ):
        replay(folder, sys.argv[2])
