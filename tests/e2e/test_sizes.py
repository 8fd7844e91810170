"""Frequent maintenance costs less than it saves, and `--full` leaves nothing to wait for."""

import pytest
import shapes
from lake import KEEP_HISTORY, KEEP_NOTHING, dredge, step
from oracle import current, unchanged

ROUNDS = 8
STORED_ROWS = "SELECT sum(record_count) FROM meta.ducklake_data_file WHERE end_snapshot IS NULL"
WRITES = {
    "appends": lambda lake, turn: lake.build(shapes.append, 1, 200, 500 + turn),
    "updates": lambda lake, turn: lake.sql(f"UPDATE events SET score = -1 WHERE id % 100 = {turn}"),
}


def compacted(report):
    steps = [step(report, name) for name in ("flush", "merge", "rewrite")]
    return sum(entry["files_out"] + entry.get("deletes_flushed", 0) for entry in steps)


def is_flagged(lake):
    (table,) = lake.report("status")["tables"]
    return table["needs_maintenance"]


@pytest.mark.sampled(1)
@pytest.mark.parametrize("write", WRITES)
@pytest.mark.occasional(2)
def test_small_commits_to_a_settled_table(lake, write):
    lake.build(shapes.append, 1, 20_000)
    ingested = maintained = 0
    for turn in range(ROUNDS):
        before = lake.disk_bytes()
        WRITES[write](lake, turn)
        written, flagged = lake.disk_bytes(), is_flagged(lake)
        assert bool(compacted(lake.report("maintain"))) == flagged
        ingested += written - before
        maintained += lake.disk_bytes() - written
    assert 0 < maintained <= 3 * ingested
    assert lake.live_files() <= 4


def test_a_second_run_has_nothing_to_do_and_full_leaves_one_file(lake):
    lake.build(shapes.append, 1, 20_000)
    lake.build(shapes.append, 5, 200, 500)
    lake.run("maintain")
    assert lake.live_files() == 2 and not is_flagged(lake)
    assert compacted(lake.report("maintain")) == 0
    assert lake.run("plan").stdout == ""
    assert len(lake.run("plan", env={"DREDGE_FULL": "true"}).stdout.splitlines()) == 1
    with unchanged(lake):
        lake.run("maintain", "--full", *KEEP_HISTORY)
    assert lake.live_files() == 1
    assert "full" not in lake.run("policy").stdout


def test_versions_of_the_same_rows_wait_until_full_drops_the_old_ones(lake, tmp_path):
    lake.build(shapes.append, 1, 5000)
    lake.sql("UPDATE events SET score = -1 WHERE id % 10 > 0")
    lake.build(shapes.append, 1, 200, 500)
    assert not is_flagged(lake) and compacted(lake.report("maintain")) == 0
    wanted = current(lake)
    project = f"lakes:\n  shop: {{catalog: {lake.catalog}, maintain: {{full: true}}}}\n"
    (tmp_path / "dredge.yaml").write_text(project)
    planned = lake.report("maintain", "--full", "--dry-run")
    dredge("maintain", "shop", cwd=tmp_path)
    assert (lake.live_files(), lake.value(STORED_ROWS), current(lake)) == (1, 5200, wanted)
    assert step(planned, "rewrite")["files_out"] == 2 and step(planned, "rewrite")["files_in"] == 3
    assert compacted(lake.report("maintain", "--full")) == 0


def test_inlined_deletes_wait_for_a_large_delete_file(lake):
    lake.sql(
        "CREATE TABLE t AS SELECT range AS k FROM range(50000)",
        "DELETE FROM t WHERE hash(k) % 5 = 0 AND k > 9",
        "DELETE FROM t WHERE k = 1",
    )
    assert not is_flagged(lake) and compacted(lake.report("maintain")) == 0
    with unchanged(lake):
        report = lake.report("maintain", "--full", "--steps", "flush")
    assert step(report, "flush")["deletes_flushed"] == 1


def test_status_sees_deletes_that_the_feed_would_misdate(lake):
    lake.build(shapes.two_files)
    lake.run("maintain")
    lake.sql("DELETE FROM t WHERE k < 20")
    assert is_flagged(lake)
    lake.run("maintain")
    assert not is_flagged(lake)


@pytest.mark.sampled(1)
@pytest.mark.parametrize("engine", ("native", "duckdb"))
def test_only_a_run_that_changes_something_takes_a_backup(lake, repo, engine):
    def backups(*flags):
        report = lake.report("maintain", "--repo", repo, "--engine", engine, *flags)
        return len(report["failsafe"]["backups"])

    lake.build(shapes.two_files)
    assert (backups(), backups()) == (1, 0), "the merged files wait in the queue"
    assert (backups(*KEEP_NOTHING, "--steps", "cleanup"), lake.queued()) == (1, 0)
    assert (backups(*KEEP_NOTHING), len(lake.snapshots())) == (1, 1)
    assert backups(*KEEP_NOTHING) == 0
    orphan = lake.files()[0].with_name("ducklake-orphan.parquet")
    orphan.write_text("left by a writer")
    assert backups() == 0 and orphan.exists()
    assert backups(*KEEP_NOTHING) == 1 and not orphan.exists()
    assert b"left by a writer" in [copy.read_bytes() for copy in repo.glob("objects/*/*")]
