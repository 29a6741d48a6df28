from pathlib import Path

import pytest

from bootstrap_api.actions.snapshots import archive
from tests.clients import work
from tests.snapshots import plant_snapshot

pytestmark = [pytest.mark.usefixtures("server"), pytest.mark.slow]

OLD, NEW = "20270102-060000-aaaa", "20270102-120000-bbbb"


@pytest.fixture
def planted(api, settings):
    for name in (OLD, NEW):
        plant_snapshot(settings.DATA_DIR / "snapshots", name)


def test_a_wrong_name_is_told_from_a_cluster_without_snapshots(run, running):
    assert "has no snapshot" in run("snapshot list demo").stderr
    assert 'no Cluster "dmeo"' in run("snapshot list dmeo", 1).stderr
    assert "has no snapshot" in run("snapshot save demo --file etcd.db", 1).stderr
    assert 'no snapshot "latest"' in run("snapshot save demo latest --file etcd.db", 1).stderr
    assert "does not exist" in run("snapshot create dmeo", 1).stderr
    assert not list(Path().glob("*etcd.db*"))


def test_one_that_fails_says_why(run, running):
    run("snapshot create demo")
    work()
    assert "No member of etcd" in run("operation list demo").stdout


def test_the_latest_is_saved_unless_another_is_named(run, planted):
    assert NEW in run("snapshot save demo --file etcd.db").stderr and Path("etcd.db").read_bytes() == b"etcd"
    piped = run(f"snapshot save demo {OLD} --file -")
    assert OLD in piped.stderr and piped.stdout_bytes == b"etcd"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--file absent/etcd.db", "No such file"),
        ("--file a --keys ./a", "two files"),
        ("--file /dev/null", "not a regular file"),
    ],
)
def test_a_target_that_cannot_be_written_is_refused(run, planted, options, words):
    assert words in run(f"snapshot save demo {options}", 1).stderr


def test_a_download_that_is_cut_off_replaces_no_file(run, planted, monkeypatch):
    Path("etcd.db").write_text("earlier")
    monkeypatch.setattr(archive, "read_data", lambda _: iter([b"et"]))
    assert "cut off" in run("snapshot save demo --file etcd.db", 1).stderr
    assert [file.read_text() for file in Path().glob("*etcd.db*")] == ["earlier"]


def test_a_lost_cluster_starts_empty_only_when_that_is_asked_for(run, api, running):
    running.stop()
    assert "give --empty" in run("cluster reinitialize demo", 1).stderr
    assert "either --snapshot" in run(f"cluster reinitialize demo --empty --snapshot {OLD}", 1).stderr
    assert f'no snapshot "{OLD}"' in run(f"snapshot restore demo {OLD}", 1).stderr
    assert "starts again, empty" in run("cluster reinitialize demo --empty").stderr


def test_the_latest_is_restored_unless_another_is_named(run, planted, running):
    running.stop()
    for options, name in (("", NEW), (f"--snapshot {OLD}", OLD)):
        refusal = run(f"cluster reinitialize demo {options}", 1).stderr
        assert f'Snapshot "{name}" cannot be restored. It is of another cluster' in refusal


def test_the_boot_url_stays_until_it_is_replaced(run, cluster):
    first, again, new = (run(f"cluster boot-url demo {options}").stdout for options in ("", "", "--replace"))
    assert first == again != new and new.startswith("https://bootstrap-api.invalid/boot/c")
