"""What each release stored opens whole. tests/released/write.py says what the archives hold."""

import json
import tarfile
from pathlib import Path

import pytest
from lake import KEEP_NOTHING, Lake, dredge

ARCHIVES = sorted((Path(__file__).parents[1] / "released").glob("*.tar.xz"))
ROWS = "SELECT count(*), sum(k), max(v) FROM t"
NOW = [(81, sum(range(20, 101)), "row 99")]
PINNED = [(100, sum(range(100)), "row 99")]


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def stored(request, tmp_path, monkeypatch):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return Lake("sqlite:catalog.sqlite", "data/")


def test_the_tables_of_a_lake(stored):
    (pin,) = stored.report("pin")["pins"]
    snapshots = stored.snapshots()
    assert "an audit" in stored.run("maintain", *KEEP_NOTHING, expect=3).stderr
    assert set(snapshots) <= set(stored.snapshots())
    stored.run("queue", "--release")
    stored.run("maintain", *KEEP_NOTHING)
    assert stored.sql(ROWS) == NOW
    assert stored.sql(f"{ROWS} AT (VERSION => {pin['snapshot']})") == PINNED
    assert stored.value("SELECT count(*) FROM meta.dredge_runs") == 3


def test_a_repository(stored, tmp_path):
    copy = Lake(f"sqlite:{tmp_path}/copy.sqlite", f"{tmp_path}/copy/")
    dredge("restore", "--repo", "repo", "--to", copy.address, "--data-path", copy.data)
    assert copy.sql(ROWS) == NOW
    assert [pin["name"] for pin in copy.report("pin")["pins"]] == ["hundred"]
    assert stored.report("backup", "--repo", "repo")["objects_copied"] == 0


def test_a_run_and_a_schedule(stored):
    shown = dredge("runs", "count", "1").stdout
    assert "succeeded" in shown and "81" in shown
    assert "counted" in shown
    schedule = Path("runs/.schedule.json")
    before = json.loads(schedule.read_text())
    dredge("serve", "--pause", "count")
    assert json.loads(schedule.read_text())["jobs"] == before["jobs"]
