"""Whichever call goes wrong, the lake is whole and the next run finishes the work."""

import faults
import pytest
from lake import KEEP_HISTORY, Lake, one, rows, step
from oracle import snapshot_ids

FLAGS = (*KEEP_HISTORY, "--threads", "1")
PARTS = 4  # so that parallel workers can share the sweep
KEPT = 3  # the first snapshot that does not expire


def work_for_every_step(lake):
    lake.sql(
        "CREATE TABLE dropped AS FROM range(20)",
        "BEGIN",
        "DROP TABLE dropped",
        "CREATE TABLE merged AS FROM range(50) r(k)",
        "CREATE TABLE rewritten AS FROM range(1000) r(k)",
        "COMMIT",
        "INSERT INTO merged FROM range(50, 100)",
        "BEGIN",
        "DELETE FROM merged WHERE k = 7",
        "DELETE FROM rewritten WHERE k >= 20",
        "COMMIT",
        "INSERT INTO merged VALUES (100)",  # apart from the delete, or it would pass for an update
    )
    lake.tamper(
        "UPDATE meta.ducklake_snapshot SET snapshot_time = now() - INTERVAL 30 DAY"
        f" WHERE snapshot_id <= {KEPT}"
    )
    lake.sql(f"COPY (FROM range(9)) TO '{lake.data}main/merged/ducklake-orphan.parquet'")


def digests(db):
    """The rows and row ids of each snapshot."""
    tables = {0: [], 1: ["dropped"]}
    parts = [
        f"SELECT {snapshot} AS snapshot, hash('{table}', r, rowid) AS digest"
        f" FROM {table} r AT (VERSION => {snapshot})"
        for snapshot in snapshot_ids(db)
        for table in tables.get(snapshot, ["merged", "rewritten"])
    ]
    return dict(
        rows(db, f"SELECT snapshot, sum(digest) FROM ({' UNION ALL '.join(parts)}) GROUP BY 1")
    )


class Trial:
    """A lake with work for every step, and what an unharmed run makes of it."""

    def __init__(self, lake, folder, client=None):
        work_for_every_step(lake)
        self.lake, self.pristine = lake, faults.Pristine(lake, folder, client)
        with lake.open() as db:
            self.history = digests(db)
        self.faults = faults.possible_faults(self.command(), lake.env)
        self.result = self.outcome()

    def command(self):
        return ("maintain", self.lake.address, *FLAGS)

    def assert_whole(self, db):
        now, head = digests(db), max(self.history)
        assert set(range(KEPT, head + 1)) <= set(now), "a snapshot within the window is gone"
        assert now == {snapshot: self.history[min(snapshot, head)] for snapshot in now}

    def outcome(self):
        with self.lake.open() as db:
            self.assert_whole(db)
            names = (
                "SELECT path FROM meta.ducklake_data_file"
                " UNION ALL SELECT path FROM meta.ducklake_delete_file"
            )
            stored = sorted(
                name.rpartition("/")[2]
                for (name,) in rows(db, f"FROM glob('{self.lake.data}**/ducklake-*')")
            )
            assert sorted(name for (name,) in rows(db, names)) == stored
            queue = "SELECT count(*) FROM meta.ducklake_files_scheduled_for_deletion"
            assert one(db, queue) == 0
            files = (
                "SELECT table_id, record_count, end_snapshot IS NULL FROM meta.ducklake_data_file"
            )
            return snapshot_ids(db)[0], sorted(rows(db, files)), len(stored)

    def survive(self, fault):
        print(fault)  # shown if an assertion fails
        self.pristine.restore()
        done = faults.run_with(fault, self.command(), self.lake.env)
        with self.lake.open() as db:
            self.assert_whole(db)
        self.lake.run("maintain", *FLAGS)
        assert self.outcome() == self.result
        return done


@pytest.fixture
def sqlite_lake(tmp_path):
    return Lake(f"sqlite:{tmp_path}/catalog.sqlite", f"{tmp_path}/data/")


def test_the_lake_gives_every_step_work(sqlite_lake):
    work_for_every_step(sqlite_lake)
    report = sqlite_lake.report("maintain", *FLAGS)
    assert step(report, "expire")["snapshots"]
    assert all(step(report, name)["files_out"] for name in ("flush", "merge", "rewrite"))
    assert all(step(report, name)["files"] for name in ("cleanup", "orphans"))


@pytest.mark.parametrize("part", range(PARTS))
@pytest.mark.sampled(4)
def test_a_fault_at_any_call_costs_nothing(sqlite_lake, tmp_path, part):
    trial = Trial(sqlite_lake, tmp_path / "pristine")
    assert {fault.call for fault in trial.faults} >= set(faults.WRITING) - {"store_rename"}
    for fault in faults.chosen(trial.faults, others=12)[part::PARTS]:
        trial.survive(fault)


@pytest.mark.parametrize("part", range(3 * PARTS))
@pytest.mark.sampled(3 * PARTS)
@pytest.mark.occasional(2)
def test_a_fault_on_postgres_and_in_a_bucket_costs_nothing(
    new_database, bucket, object_store, tmp_path, part
):
    lake = bucket[0]
    lake.catalog = new_database()
    trial = Trial(lake, tmp_path / "pristine", object_store[1])
    for fault in faults.chosen(trial.faults, others=12)[part :: 3 * PARTS]:
        trial.survive(fault)


def test_a_compaction_whose_commit_gets_no_reply_looks_it_up(any_lake, tmp_path):
    trial = Trial(any_lake, tmp_path / "pristine")
    published, commits = False, []
    for fault in trial.faults:
        if fault.mode == "lose" and fault.call == "store_publish":
            published = True
        elif fault.mode == "lose" and fault.call == "sql_commit" and published:
            published = False
            commits.append(fault)
    assert len(commits) >= 3, "flush, merge and rewrite"
    for fault in commits:
        assert trial.survive(fault).returncode == 0, "the commit landed, so the run goes on"
    assert trial.survive(commits[-1]._replace(mode="drop")).returncode == 3
