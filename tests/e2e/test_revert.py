"""dredge revert, judged by DuckLake's reader and a model. REVERT_SEEDS=100 runs more histories."""

import os
import random
from collections import Counter

import faults
import pytest
from formats import as_1_1
from lake import KEEP_HISTORY, Lake, rows
from oracle import content, snapshot_ids
from test_rollback import (
    assert_bounds_hold,
    assert_life_goes_on,
    assert_sound,
    changes_in,
    table_at,
)

SEEDS = int(os.environ.get("REVERT_SEEDS", 3))
TABLES = (
    "CREATE TABLE t AS SELECT k::INT AS k, k % 3 AS p, 's' || k AS s FROM range(100) r(k)",
    "INSERT INTO t VALUES (100, 1, NULL), (101, 2, 'inlined')",
    "CREATE TABLE u AS SELECT k FROM range(50) r(k)",
)
MISTAKE = (
    "BEGIN; DELETE FROM t WHERE k < 30 OR k = 100; UPDATE t SET s = 'bad' WHERE k IN (60, 101);"
    " INSERT INTO t SELECT k, 0, 'bad' FROM range(200, 240) r(k); {}; COMMIT"
)
LATER = ("INSERT INTO t VALUES (300, 0, 'later')", "UPDATE t SET s = 'later' WHERE k IN (70, 71)")
SUMMARY = "SELECT count(*), count(*) FILTER (s = 'bad'), count(*) FILTER (s = 'later') FROM t"
MENDED = [(103, 0, 3)]

pytestmark = pytest.mark.sqlite


def revert(lake, snapshot, *args, **kwargs):
    return lake.report("revert", "--snapshot", snapshot, *args, **kwargs)


def refusal(lake, snapshot):
    error = revert(lake, snapshot, expect=1)["error"]
    return f"{error['code']}: {error['message']}"


def commit(lake, *statements):
    with lake.open() as db:
        for statement in statements:
            db.execute(statement)
        return snapshot_ids(db)[-1]


def spoil(lake, also="DELETE FROM u WHERE k < 20"):
    """Return the snapshot of a mistake in two tables, which good work follows."""
    return commit(lake, *TABLES, MISTAKE.format(also), *LATER) - len(LATER)


def command(lake, snapshot):
    return ("revert", lake.address, "--snapshot", snapshot, "--threads", 1)


def test_one_commit_undoes_two_tables_and_keeps_later_work(any_lake):
    lake = any_lake
    bad = spoil(lake)
    lake.run("maintain", "--rewrite-delete-threshold", 0.1, *KEEP_HISTORY)
    head, before = lake.head(), lake.state()
    planned = revert(lake, bad, "--dry-run")
    assert lake.state() == before
    report = revert(lake, bad)
    assert (planned["new_snapshot"], report["new_snapshot"]) == (None, head + 1)
    assert (
        report["tables"]
        == planned["tables"]
        == [
            {"table": "main.t", "method": "in_place", "rows_returned": 33, "rows_removed": 42},
            {"table": "main.u", "method": "in_place", "rows_returned": 20, "rows_removed": 0},
        ]
    )
    with lake.open() as db:
        good, spoilt, then, now = (table_at(db, i)[1] for i in (bad - 1, bad, head, head + 1))
        assert now == then - (spoilt - good) + (good - spoilt)
        assert changes_in(db, head + 1) == (good - spoilt, spoilt - good)
        assert table_at(db, head + 1, "u") == table_at(db, bad - 1, "u")
        assert_bounds_hold(db)
    assert "already undone" in lake.run("revert", "--snapshot", bad).stdout


def test_a_later_change_of_the_same_rows_stops_all_of_it_until_that_is_reverted(lake):
    bad = spoil(lake)
    mend = commit(lake, "UPDATE t SET s = s", "UPDATE t SET s = 'x' WHERE k IN (60, 80, 200)")
    before = lake.state()
    report = revert(lake, bad, expect=1)
    assert (report["error"]["code"], report["conflicting_rows"]) == ("conflict", 2)
    assert "2 in main.t" in report["error"]["message"]
    assert "left all rows as they were" in lake.run("revert", "--snapshot", mend - 1).stdout
    assert lake.state() == before
    revert(lake, mend)
    assert "main.t: Rows brought back: 33." in lake.run("revert", "--snapshot", bad).stdout
    assert lake.sql(SUMMARY) == MENDED


@pytest.mark.occasional(4)
def test_drops_come_back_unless_the_name_is_taken(lake):
    creations = (f"CREATE TABLE x.{name} AS FROM range({n})" for name, n in (("a", 3), ("b", 30)))
    lake.sql("CREATE SCHEMA x", *creations)
    bad = spoil(lake, "DROP TABLE u; DROP TABLE x.a; DROP TABLE x.b; DROP SCHEMA x")
    lake.sql("CREATE TABLE u (other INT)")
    assert "conflict: " in (refused := refusal(lake, bad)) and "is called main.u" in refused
    lake.sql("ALTER TABLE u RENAME TO v")
    assert [t["method"] for t in revert(lake, bad)["tables"]].count("recreate") == 3
    assert revert(lake, bad)["new_snapshot"] is None
    lake.sql("INSERT INTO x.a VALUES (7)", "INSERT INTO u VALUES (7)")
    counts = ", ".join(f"(SELECT count(*) FROM {name})" for name in ("x.a", "x.b", "u", "v"))
    assert lake.sql(f"SELECT {counts}") == [(4, 30, 51, 0)]
    assert lake.sql(SUMMARY) == MENDED
    assert_sound(lake)


@pytest.mark.parametrize("format", ["1.0", "1.1"])
@pytest.mark.occasional(6)
def test_rows_return_in_the_columns_of_today(lake, format):
    bad = spoil(lake)
    lake.sql(
        "ALTER TABLE t ADD COLUMN n INT DEFAULT 7",
        "ALTER TABLE t DROP COLUMN p",
        "ALTER TABLE t ALTER k TYPE BIGINT",
        "ALTER TABLE t RENAME s TO text",
        "ALTER TABLE t RENAME TO w",
    )
    if format == "1.1":
        with as_1_1(lake):
            revert(lake, bad)
    else:
        lake.sql("ALTER TABLE w ALTER k SET NOT NULL")
        revert(lake, bad)
    found = lake.sql("FROM w WHERE k IN (1, 60, 100, 101, 200) ORDER BY k")
    assert found == [(1, "s1", 7), (60, "s60", 7), (100, None, 7), (101, "inlined", 7)]
    lake.sql("ALTER TABLE w RENAME TO t")
    assert_life_goes_on(lake)


def test_rows_erased_from_a_renamed_copy_do_not_return_with_the_original(lake):
    bad = commit(lake, "CREATE TABLE t AS SELECT range AS k FROM range(30)", "DROP TABLE t")
    revert(lake, bad)
    lake.sql("ALTER TABLE t RENAME TO u")
    lake.run("erase", "--table", "u", "--where", "k = 5", "--no-writers")
    assert "erased from main.u" in refusal(lake, bad)
    refused = lake.run("rollback", "--table", "t", "--snapshot", bad - 1, expect=1)
    assert "erased from main.u" in refused.stderr
    lake.run("erase", "--table", "main.t", "--where", "k = 5", "--no-writers")
    revert(lake, bad)
    assert lake.sql("SELECT count(*), count(*) FILTER (k = 5) FROM t") == [(29, 0)]


def test_a_row_with_a_shared_id_does_not_return_twice(lake):
    twice = (
        "BEGIN; INSERT INTO t SELECT range, 0 FROM range({});"
        " UPDATE t SET v = 1 WHERE v = 0; COMMIT"
    )
    lake.sql("CREATE TABLE t (k INT, v INT)", twice.format("0, 30"))
    assert lake.sql("SELECT min(rowid) FROM t")[0][0] >= 10**18
    bad = commit(lake, "DELETE FROM t WHERE k < 20")
    lake.sql(twice.format("30, 60"))
    assert revert(lake, bad)["rows_returned"] == 20
    lake.sql("UPDATE t SET v = 2 WHERE k < 20")
    assert revert(lake, bad, expect=1)["conflicting_rows"] == 20
    assert lake.sql("SELECT count(*), count(DISTINCT k) FROM t") == [(60, 60)]


@pytest.mark.occasional(6)
def test_no_null_returns_to_a_column_that_forbids_it_now(lake):
    lake.sql("CREATE TABLE t (k INT, s VARCHAR)", "INSERT INTO t SELECT range, 'a' FROM range(20)")
    bad = commit(lake, "INSERT INTO t VALUES (20, NULL)", "DELETE FROM t WHERE k > 18")
    lake.tamper("UPDATE meta.ducklake_table_column_stats SET contains_null = false")
    lake.sql("ALTER TABLE t ALTER s SET NOT NULL")
    assert "1 of the rows that would return" in refusal(lake, bad)
    lake.sql("ALTER TABLE t ALTER s DROP NOT NULL")
    revert(lake, bad)
    assert lake.sql("SELECT k FROM t WHERE s IS NULL") == [(20,)]


@pytest.mark.occasional(6)
def test_ageing_is_a_change(lake):
    days = "SELECT range AS k, now() - to_days(range::INT) AS ts FROM range(40)"
    bad = commit(lake, f"CREATE TABLE t AS {days}", "UPDATE t SET k = -k WHERE k BETWEEN 19 AND 21")
    lake.run("policy", "--table", "t", "--set", "row_ttl=20d on ts")
    lake.run("maintain", "--steps", "age")
    assert revert(lake, bad, expect=1)["conflicting_rows"] == 2
    assert revert(lake, lake.head())["rows_returned"] == 20
    revert(lake, bad)
    assert lake.sql("SELECT k FROM t ORDER BY k") == [(k,) for k in range(40)]


@pytest.mark.parametrize(
    "kind, value",
    [("HUGEINT", "(1::HUGEINT << 100) + {}"), ("INTERVAL", "to_days(-{})"), ("VARIANT", "{}")],
)
@pytest.mark.sampled(3)
@pytest.mark.occasional(4)
def test_values_that_cannot_be_compared(lake, kind, value):
    values = ", ".join(f"({k}, {value.format(k)})" for k in (1, 2, 3))
    lake.sql(f"CREATE TABLE t (k INT, v {kind})", f"INSERT INTO t VALUES {values}")
    query = "SELECT k, v::VARCHAR FROM t ORDER BY k"
    wanted = lake.sql(query)
    bad = commit(lake, "UPDATE t SET v = NULL WHERE k = 1")
    worse = commit(lake, "UPDATE t SET v = NULL WHERE k = 2")
    lake.sql("DELETE FROM t WHERE k = 2")
    assert revert(lake, worse, expect=1)["conflicting_rows"] == 1
    revert(lake, bad)
    assert lake.sql(query) == [wanted[0], wanted[2]]


@pytest.mark.occasional(4)
def test_all_else_is_refused_with_the_reason(lake):
    bad = spoil(lake)
    lake.run("maintain", "--steps", "flush")
    cases = {
        0: "it created the lake",
        99: "the newest snapshot",
        1: "unsupported: cannot revert snapshot 1: it created table main.t",
        lake.head(): "is maintenance",
        commit(lake, "ALTER TABLE t ADD COLUMN n INT"): "it altered table main.t",
        commit(lake, "CREATE VIEW v AS SELECT 1", "DROP VIEW v"): "it dropped view main.v",
        commit(lake, "CREATE OR REPLACE TABLE u (k INT)"): "it created table main.u",
        bad: "main.u was dropped or replaced later",
        bad + 1: "it has expired",
        bad + 2: "the snapshot before it has expired",
    }
    lake.sql(f"CALL ducklake_expire_snapshots('lake', versions => [{bad + 1}])")
    before = lake.state()
    for snapshot, reason in cases.items():
        assert reason in refusal(lake, snapshot)
    assert "--snapshot" in lake.run("revert", expect=2).stderr
    assert lake.state() == before


@pytest.mark.occasional(6)
def test_released_history_and_erasure_are_for_good(lake):
    bad = spoil(lake, "DELETE FROM u")
    lake.run("erase", "--table", "t", "--where", "k = 5", "--no-writers")
    assert "erased rows from table main.t" in refusal(lake, lake.head())
    assert revert(lake, bad, "--dry-run")["tables"][0]["rows_returned"] == 32
    lake.run("policy", "--table", "u", "--set", "expire_older_than=0s")
    lake.run("maintain", *KEEP_HISTORY)
    assert "history of main.u, whose files were released" in refusal(lake, bad)


@pytest.mark.parametrize(
    "statement, code, summary",
    [
        ("INSERT INTO t VALUES (-5, 0, 'later')", 0, (104, 0, 4)),
        ("DELETE FROM t WHERE k = 80", 0, (102, 0, 3)),
        ("DELETE FROM t WHERE k = 200", 1, (111, 41, 3)),
    ],
)
@pytest.mark.sampled(3)
@pytest.mark.occasional(2)
def test_a_writer_that_commits_meanwhile_is_never_lost(served_lake, statement, code, summary):
    lake = served_lake
    bad = spoil(lake)
    faults.run_pausing(command(lake, bad), lambda: lake.sql(statement), expect=(code,))
    assert lake.sql(SUMMARY) == [summary]
    assert_sound(lake)


@pytest.mark.occasional(6)
def test_appends_cannot_starve_it(served_lake):
    lake = served_lake
    bad = spoil(lake)
    with lake.open() as db:
        append = "INSERT INTO t VALUES (-1, 0, 'later')"
        pauses = faults.run_pausing(command(lake, bad), lambda: db.execute(append), times=1000)
        assert rows(db, SUMMARY) == [(103 + pauses, 0, 3 + pauses)]
        assert_bounds_hold(db)


@pytest.mark.occasional(6)
def test_a_bucket(bucket):
    lake, _, _ = bucket
    revert(lake, spoil(lake, "DROP TABLE u"))
    assert (lake.sql(SUMMARY), lake.value("SELECT count(*) FROM u")) == (MENDED, 50)


@pytest.mark.occasional(6)
def test_every_fault_leaves_all_tables_before_or_after(lake, tmp_path):
    bad = spoil(lake, "DROP TABLE u")
    head = lake.head()
    pristine = faults.Pristine(lake, tmp_path / "pristine")
    possible = faults.possible_faults(command(lake, bad))
    with lake.open() as db:
        wanted = [content(db, i) for i in (bad, head, head + 1)]
    for fault in faults.one_of_each(possible, ("sql_commit", "store_publish", "sql_exec")):
        pristine.restore()
        done = faults.run_with(fault, command(lake, bad))
        again = revert(lake, bad)
        assert done.returncode or again["new_snapshot"] is None, fault
        with lake.open() as db:
            assert snapshot_ids(db)[-1] == head + 1, fault
            assert [content(db, i) for i in (bad, head, head + 1)] == wanted, fault


class Model:
    """Two tables as one dict from (table, k) to v, at each snapshot. No k is used twice."""

    def __init__(self, rng):
        self.rng, self.now, self.past, self.next_key = rng, {}, {}, 0
        self.shared = set()  # rows that were inserted and updated in one transaction
        self.columns = 0

    def write(self, table, before):
        rng, size = self.rng, self.rng.choice((1, 3, 14))
        kind = rng.choice(("insert", "insert", "delete", "update", "update", "touch"))
        if kind == "insert" or not self.now:
            low, self.next_key = self.next_key, self.next_key + size
            self.now |= {(table, k): 0 for k in range(low, low + size)}
            return f"INSERT INTO {table} (k, v) SELECT range, 0 FROM range({low}, {low + size})"
        table, low = rng.choice(sorted(self.now))
        keys = [(table, k) for k in range(low, low + size) if (table, k) in self.now]
        where = f"WHERE k >= {low} AND k < {low + size}"
        if kind == "delete":
            self.now = {key: v for key, v in self.now.items() if key not in keys}
            return f"DELETE FROM {table} {where}"
        self.shared |= set(keys) - set(before)
        if kind == "touch":
            return f"UPDATE {table} SET v = v {where}"
        value = rng.randrange(3)
        self.now |= dict.fromkeys(keys, value)
        return f"UPDATE {table} SET v = {value} {where}"

    def transaction(self, db):
        before, head = dict(self.now), snapshot_ids(db)[-1]
        writes = [self.write(self.rng.choice("ab"), before) for _ in range(self.rng.choice((1, 2)))]
        db.execute(f"BEGIN; {'; '.join(writes)}; COMMIT")
        if snapshot_ids(db)[-1] > head:
            self.past[head + 1] = (before, dict(self.now))
        assert self.read(db) == self.now, writes

    def upkeep(self):
        self.columns += 1
        table = self.rng.choice("ab")
        return self.rng.choice(
            (
                f"ALTER TABLE {table} ADD COLUMN c{self.columns} INT DEFAULT 5",
                f"ALTER TABLE {table} SET SORTED BY (v, k DESC)",
                f"ALTER TABLE {table} SET PARTITIONED BY (v)",
                "CALL ducklake_flush_inlined_data('lake')",
                "SELECT 1",
            )
        )

    @staticmethod
    def read(db):
        found = rows(db, "SELECT 'a', k, v FROM a UNION ALL SELECT 'b', k, v FROM b")
        assert set(Counter(row[:2] for row in found).values()) <= {1}
        return {(table, k): v for table, k, v in found}

    def revert(self, lake, snapshot):
        before, after = self.past[snapshot]
        changed = {key for key in {*before, *after} if before.get(key) != after.get(key)}
        again = {key for key in changed if self.now.get(key) != after.get(key)}
        undone = all(self.now.get(key) == before.get(key) for key in changed)
        if again & self.shared and (undone or any(key not in after for key in again)):
            return  # a shared id does not tell which row came back
        report = revert(lake, snapshot, expect=int(bool(again) and not undone))
        if undone:
            assert report["new_snapshot"] is None
        elif again:
            assert report["error"]["code"] == "conflict"
            assert again & self.shared or report["conflicting_rows"] == len(again)
        else:
            earlier = self.now
            self.now = {key: v for key, v in earlier.items() if key not in changed}
            self.now |= {key: before[key] for key in changed & set(before)}
            self.past[report["new_snapshot"]] = (earlier, dict(self.now))
            assert report["rows_returned"] == len(changed & set(before))
            assert report["rows_removed"] == len(changed & set(after))


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.sampled(3)
def test_random_histories_match_the_model(seed, tmp_path, new_database):
    rng = random.Random(seed)
    catalogs = (f"{tmp_path}/c.ducklake", f"sqlite:{tmp_path}/c.sqlite", None)
    lake = Lake(catalogs[seed % 3] or new_database(), f"{tmp_path}/data/")
    model = Model(rng)
    lake.sql("CREATE TABLE a (k INT, v INT)", "CREATE TABLE b (k INT, v INT)")
    for _ in range(3):
        with lake.open() as db:
            for _ in range(4):
                model.transaction(db)
            db.execute(model.upkeep())
        if rng.random() < 0.6:
            threshold = rng.choice((0.05, 0.95))
            lake.run("maintain", "--rewrite-delete-threshold", threshold, *KEEP_HISTORY)
        for _ in range(3):
            model.revert(lake, rng.choice(sorted(model.past)[-6:]))
        with lake.open() as db:
            assert model.read(db) == model.now
    errors = [f for f in lake.report("check", "--deep")["findings"] if f["severity"] == "error"]
    assert errors == []
