"""Restoring to a snapshot, which cuts the catalog back and rewrites the files that span it.

REWIND_SEEDS=100 runs more random histories.
"""

import os
import random

import pytest
from faults import thinned
from lake import KEEP_HISTORY, Lake, dredge
from oracle import content, feed, snapshot_ids, unbroken_from
from test_model import Writer, maintenance
from test_rollback import BAD_WRITES, assert_bounds_hold, spoil

SEEDS = int(os.environ.get("REWIND_SEEDS", 1))


def history(db, last):
    snapshots = [i for i in snapshot_ids(db) if i <= last]
    return {i: content(db, i) for i in snapshots}, feed(db, unbroken_from(snapshots, last), last)


def restore_and_verify(lake, folder, snapshot, catalog=None):
    with lake.open() as db:
        wanted = history(db, snapshot)
    lake.run("backup", "--repo", folder / "repo")
    copy = Lake(catalog or f"{folder}/copy.ducklake", f"{folder}/copy/")
    where = ("--repo", folder / "repo", "--to", copy.address, "--data-path", copy.data)
    dredge("restore", *where, "--snapshot", snapshot)
    with copy.open() as db:
        assert snapshot_ids(db)[-1] == snapshot
        assert history(db, snapshot) == wanted
        assert_bounds_hold(db)

    # Later rows that a file still held would return as their snapshot ids are used again.
    newest = lake.head()
    with copy.open() as db:
        db.execute("CREATE TABLE later (k INT)")
        for i in range(newest - snapshot):
            db.execute(f"INSERT INTO later VALUES ({i})")
        assert content(db, newest + 1)["main", "t"] == wanted[0][snapshot]["main", "t"]
        db.execute("INSERT INTO t (k) VALUES (-1); DELETE FROM t WHERE k % 7 = 0")
    copy.run("maintain", "--steps", "flush,merge,rewrite")
    with copy.open() as db:
        assert history(db, snapshot) == wanted
    findings = copy.report("check", "--deep")["findings"]
    assert [finding for finding in findings if finding["severity"] == "error"] == []


def test_later_changes_leave_no_trace(lake, tmp_path):
    later = (
        "CALL ducklake_flush_inlined_data('lake')",
        "DELETE FROM t WHERE k > 80",
        "CALL ducklake_rewrite_data_files('lake', delete_threshold => 0.1)",  # narrows the bounds
        "ALTER TABLE t ALTER k TYPE BIGINT",
        "INSERT INTO t (k) VALUES (1e12)",
        "DROP TABLE t",
    )
    good = spoil(lake, *BAD_WRITES, *later)
    lake.run("maintain", *KEEP_HISTORY)
    restore_and_verify(lake, tmp_path, good + 1)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_histories(seed, lake, tmp_path, new_database):
    rng = random.Random(seed)
    writer = Writer(rng)
    lake.sql("CREATE TABLE t (k BIGINT, p INT, v INT, s VARCHAR)")
    for _ in thinned(range(2), 2):
        lake.sql(*(writer.statement() for _ in range(8)))
        lake.run("maintain", *maintenance(rng))
    lake.sql(*(writer.statement() for _ in range(3)))
    catalogs = (f"sqlite:{tmp_path}/copy.sqlite", None, f"{tmp_path}/copy.ducklake")
    snapshot = rng.choice([i for i in lake.snapshots() if i][:-3])
    restore_and_verify(lake, tmp_path, snapshot, catalogs[seed % 3] or new_database())
