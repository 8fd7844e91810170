"""Holds, and the review of what awaits deletion."""

import os
import shutil
from pathlib import Path

import pytest
import shapes
from faults import run_pausing
from lake import KEEP_NOTHING, dredge

DELETING = ("expire", "cleanup", "orphans")
QUEUE = "meta.ducklake_files_scheduled_for_deletion"

pytestmark = pytest.mark.sqlite


def plant(lake, name="ducklake-orphan.parquet"):
    source = lake.files()[0]
    orphan = Path(shutil.copy(source, source.parent / name))
    os.utime(orphan, (0, 0))
    return orphan


def with_queue(lake):
    """Queue three merged files."""
    lake.build(shapes.stream, 3)
    lake.run("maintain")


def skipped(report):
    return {entry["step"]: entry["skipped"] for entry in report["steps"] if entry["skipped"]}


@pytest.mark.duckdb
def test_both_engines_delete_nothing_until_the_release(lake):
    with_queue(lake)
    orphan = plant(lake)
    lake.run("queue", "--hold", "--reason", "it's under review")
    before = lake.state()
    for flags in (("--dry-run",), (), ("--engine", "duckdb")):
        report = lake.report("maintain", *KEEP_NOTHING, *flags, expect=3)
        assert skipped(report) == dict.fromkeys(DELETING, "hold")
        assert report["hold"]["reason"] == "it's under review"
        (problem,) = [n["message"] for n in report["notices"] if n["level"] == "problem"]
        assert "it's under review" in problem and "--release" in problem
    assert lake.state() == before
    released = lake.report("queue", "--release", "--engine", "duckdb")
    assert released["hold"] is None and len(released["files"]) == 3
    lake.run("maintain", *KEEP_NOTHING)
    assert len(lake.files()) == 1 and not orphan.exists()


def test_the_delegated_engine_reads_a_hold_through_a_scanner(served_lake):
    served_lake.sql("CREATE TABLE t (k INT)")
    served_lake.run("queue", "--hold")
    served_lake.run("maintain", *KEEP_NOTHING, "--steps", "expire", "--engine", "duckdb", expect=3)
    assert served_lake.report("queue", "--release")["hold"] is None


def test_a_hold_is_shown_and_lets_compaction_go_on(lake):
    lake.build(shapes.stream, 3)
    assert "no hold" in lake.run("queue", "--release").stdout
    lake.run("queue", "--hold", "--reason", "first")
    lake.run("queue", "--hold", "--reason", "second")
    for command in ("queue", "status", "doctor"):
        assert lake.report(command)["hold"]["reason"] == "first"
        assert "on hold" in lake.run(command).stdout
    lake.run("maintain", "--steps", "flush")
    assert "skipped: on hold" in lake.run("maintain", expect=3).stdout
    assert lake.live_files() == 1


@pytest.mark.parametrize("name", ["cleanup", "orphans"])
def test_a_hold_stops_a_step_before_its_next_batch(served_lake, name):
    served_lake.build(shapes.two_files)
    folder = served_lake.files()[0].parent
    for i in range(4005):
        (folder / f"ducklake-old-{i}.parquet").touch()
    if name == "cleanup":
        served_lake.tamper(
            f"INSERT INTO {QUEUE} SELECT 100 + i, 'main/t/ducklake-old-' || i || '.parquet', true,"
            " '2020-01-01' FROM range(4005) r(i)"
        )
    args = ("maintain", served_lake.address, *KEEP_NOTHING, "--steps", name, "--force-orphans")
    run_pausing(args, lambda: served_lake.run("queue", "--hold"), "store_remove", expect=(3,))
    assert len(served_lake.files()) == 2 + 5


def test_a_hold_placed_during_the_flush_stops_expiry(served_lake):
    served_lake.build(shapes.trickle, 3)
    snapshots = served_lake.snapshots()
    args = ("maintain", served_lake.address, *KEEP_NOTHING)
    run_pausing(args, lambda: served_lake.run("queue", "--hold"), expect=(3,))
    assert set(snapshots) < set(served_lake.snapshots())


def test_the_review_lists_the_queue_and_the_orphans(lake):
    with_queue(lake)
    gone, *queued, live = lake.files()
    gone.unlink()
    orphan = plant(lake)
    (orphan.parent / "notes.txt").write_text("not the lake's")
    lake.tamper(f"INSERT INTO {QUEUE} VALUES (99, '{live}', false, '2020-01-01 00:00:00+00')")
    before = lake.state()
    assert lake.report("queue")["orphans"] is None
    report = lake.report("queue", "--orphans")
    listed = {f["path"]: (f["bytes"], f["in_use"], f["gone"]) for f in report["files"]}
    assert listed == {
        str(gone): (0, False, True),
        str(live): (live.stat().st_size, True, False),
        **{str(path): (path.stat().st_size, False, False) for path in queued},
    }
    assert min(f["queued_at"] for f in report["files"]) == "2020-01-01T00:00:00Z"
    assert [(f["path"], f["modified_at"]) for f in report["orphans"]] == [
        (str(orphan), "1970-01-01T00:00:00Z")
    ]
    text = lake.run("queue", "--orphans").stdout
    assert "4 queued files" in text and "1 still in use" in text and orphan.name in text
    assert lake.state() == before


def test_the_sizes_in_a_bucket_come_from_one_listing(bucket):
    lake, gateway, _ = bucket
    lake.build(shapes.stream, 6)
    wanted = lake.value("SELECT sum(file_size_bytes) FROM meta.ducklake_data_file")
    lake.run("maintain")
    before = gateway.requests
    assert sum(f["bytes"] for f in lake.report("queue")["files"]) == wanted
    assert gateway.requests - before < 6


@pytest.mark.parametrize("flags", [("--hold", "--release"), ("--reason", "why")])
def test_contradictory_flags_are_refused(flags):
    assert flags[0] in dredge("queue", "lake.ducklake", *flags, expect=2).stderr
