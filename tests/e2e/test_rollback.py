"""dredge rollback, judged by DuckLake's own reader. ROLLBACK_SEEDS=100 runs more random cases."""

import os
import random
from collections import Counter

import faults
import pytest
from formats import as_1_1
from lake import KEEP_HISTORY, KEEP_NOTHING, Lake, literal, one, rows
from oracle import content, feed, snapshot_ids, unbroken_from
from test_model import Writer, maintenance

SEEDS = int(os.environ.get("ROLLBACK_SEEDS", 1))
TABLE = (
    "CREATE TABLE t AS SELECT k::INT AS k, k % 3 AS p, 's' || k AS s FROM range(100) r(k)",
    "INSERT INTO t VALUES (100, 1, NULL), (101, 2, 'inlined')",
)
BAD_WRITES = (
    "DELETE FROM t WHERE k < 30 OR k = 100",
    "DELETE FROM t WHERE k = 50",
    "UPDATE t SET s = 'bad' WHERE k IN (60, 101)",
    "INSERT INTO t SELECT k, 0, 'late' FROM range(200, 240) r(k)",
    "DELETE FROM t WHERE k = 210",
)

pytestmark = pytest.mark.sqlite


def table_at(db, snapshot, table="t"):
    source = f"{table} r AT (VERSION => {snapshot})"
    columns = rows(db, f"DESCRIBE FROM {source}")
    return columns, Counter(rows(db, f"SELECT rowid, r::VARCHAR FROM {source}"))


def changes_in(db, snapshot):
    """The rows that came and the rows that went."""
    return tuple(
        Counter(
            rows(
                db,
                f"SELECT rowid, r::VARCHAR FROM ducklake_table_{kind}"
                f"('lake', 'main', 't', {snapshot}, {snapshot}) r",
            )
        )
        for kind in ("insertions", "deletions")
    )


def assert_sound(lake):
    findings = lake.report("check", "--deep")["findings"]
    assert findings == []


def rollback(lake, snapshot, *args, table="t", **kwargs):
    return lake.report("rollback", "--table", table, "--snapshot", snapshot, *args, **kwargs)


def roll_back_and_verify(lake, snapshot):
    """Roll t back, and check its rows, its feed and its past."""
    with lake.open() as db:
        snapshots = snapshot_ids(db)
        head = snapshots[-1]
        sample = {*faults.thinned(snapshots, 12), head, snapshot}
        past = {i: content(db, i) for i in sample}
        wanted = table_at(db, snapshot)
    report = rollback(lake, snapshot)
    with lake.open() as db:
        new = snapshot_ids(db)[-1]
        assert report["new_snapshot"] == (None if new == head else new)
        assert table_at(db, new) == wanted
        assert {i: content(db, i) for i in sample} == past
        assert one(db, "SELECT count(*) FROM t") == wanted[1].total()
        assert_bounds_hold(db)
        if report["method"] == "recreate":
            assert changes_in(db, new) == (wanted[1], Counter())
        elif report["method"] == "in_place" and not report["renamed_from"]:
            before = table_at(db, head)[1]
            assert changes_in(db, new) == (wanted[1] - before, before - wanted[1])
    return report


def assert_bounds_hold(db):
    """Statistics must neither answer min and max wrongly, nor hide the rows at the extremes."""
    db.execute("CREATE OR REPLACE TEMP TABLE plain AS FROM t")
    for name, kind, *_ in rows(db, "DESCRIBE t")[:3]:
        ends = f"SELECT min({name})::VARCHAR, max({name})::VARCHAR FROM "
        [(low, high)] = rows(db, ends + "plain")
        assert rows(db, ends + "t") == [(low, high)]
        tests = [f"<= {literal(low)}::{kind}", f">= {literal(high)}::{kind}"] if low else []
        for test in (*tests, "IS NULL"):
            count = f"SELECT count(*) FROM %s WHERE {name} {test}"
            assert one(db, count % "t") == one(db, count % "plain")


def assert_life_goes_on(lake):
    """Write, then let both maintainers remove all that they can."""
    query = "SELECT t::VARCHAR FROM t ORDER BY ALL"
    with lake.open() as db:
        db.execute("INSERT INTO t (k) VALUES (-1); INSERT INTO t (k) FROM range(-30, -10)")
        db.execute("DELETE FROM t WHERE k IN (1, 70); UPDATE t SET k = 1000 WHERE k = 2")
        wanted = rows(db, query)
        assert one(db, "SELECT count(DISTINCT rowid) FROM t") == len(wanted)
        db.execute("CALL lake.set_option('expire_older_than', '0 seconds')")
        db.execute("CALL lake.set_option('delete_older_than', '0 seconds')")
        db.execute("CHECKPOINT lake")
    lake.run("maintain", *KEEP_NOTHING)
    assert lake.sql(query) == wanted
    assert_sound(lake)


def spoil(lake, *statements):
    """Make the table, then run the statements. Return the last good snapshot."""
    lake.sql(*TABLE)
    good = lake.head()
    lake.sql(*statements)
    return good


@pytest.mark.duckdb
def test_only_the_rows_that_differ_change(lake):
    good = spoil(lake, *BAD_WRITES)
    bad, before = lake.head(), lake.state()
    planned = rollback(lake, good, "--dry-run")
    assert lake.state() == before
    with lake.open() as db:
        changes = feed(db, 1, bad)

    report = roll_back_and_verify(lake, good)
    del report["settings"], planned["settings"]
    assert report == planned | {"dry_run": False, "new_snapshot": bad + 1}
    assert (report["rows_returned"], report["rows_removed"]) == (34, 41)
    with lake.open() as db:
        assert feed(db, 1, bad) == changes
    assert "Nothing to do" in lake.run("rollback", "--table", "T", "--snapshot", good).stdout
    roll_back_and_verify(lake, bad)
    assert_life_goes_on(lake)


@pytest.mark.parametrize(
    ("options", "setup"),
    [
        ("", "CALL lake.set_option('write_deletion_vectors', true)"),
        (", ENCRYPTED", "ALTER TABLE t SET PARTITIONED BY (p)"),
    ],
    ids=["deletion vectors", "encrypted and partitioned"],
)
def test_a_merged_file_that_spans_the_snapshot(lake, options, setup):
    lake.options = options
    lake.sql("LOAD httpfs", "CREATE TABLE t (k INT, p BIGINT, s VARCHAR)", setup)
    lake.sql("INSERT INTO t SELECT k, k % 3, 's' || k FROM range(100) r(k)", TABLE[1])
    good = lake.head()
    lake.sql(*BAD_WRITES)
    lake.run("maintain", *KEEP_HISTORY)
    assert roll_back_and_verify(lake, good)["method"] == "in_place"
    assert_sound(lake)


def test_bounds_that_a_stock_rewrite_narrowed_cover_the_rows_again(lake):
    good = spoil(
        lake,
        "DELETE FROM t WHERE k < 40 OR k > 60",
        "CALL ducklake_flush_inlined_data('lake')",
        "CALL ducklake_rewrite_data_files('lake', delete_threshold => 0.1)",
    )
    report = roll_back_and_verify(lake, good)
    assert (report["rows_returned"], report["rows_removed"]) == (81, 0)
    assert_sound(lake)


def test_the_table_comes_back_after_each_schema_change(lake):
    """Each change is made to what the rollback before it left."""
    lake.sql(*TABLE)
    for method, *statements in (
        ("in_place", "ALTER TABLE t RENAME TO u", "DELETE FROM u WHERE k < 20"),
        (
            "in_place",
            "ALTER TABLE t ADD x INT",
            "INSERT INTO t (k) VALUES (7)",
            "ALTER TABLE t DROP x",
        ),
        ("recreate", "ALTER TABLE t RENAME TO u", "CREATE TABLE t AS FROM u WHERE k < 9"),
        ("recreate", "ALTER TABLE t DROP s", "ALTER TABLE t RENAME p TO q"),
        ("recreate", "ALTER TABLE t ALTER k TYPE BIGINT", "INSERT INTO t (k) VALUES (1e12)"),
    ):
        with lake.open() as db:
            db.execute("INSERT INTO t VALUES (-1, 0, 'new')")
            good = snapshot_ids(db)[-1]
            for statement in statements:
                db.execute(statement)
        report = rollback(lake, good)
        assert report["method"] == method, statements
        with lake.open() as db:
            assert table_at(db, report["new_snapshot"]) == table_at(db, good), statements
    assert roll_back_and_verify(lake, good)["method"] == "none"
    assert_sound(lake)


def test_a_replaced_table_comes_back_with_its_definition(served_lake):
    served_lake.sql(
        "CREATE TABLE t (k INT NOT NULL, p INT DEFAULT 7, s STRUCT(a INT, b VARCHAR[]))",
        "INSERT INTO t (k) FROM range(500, 520)",
        "ALTER TABLE t SET PARTITIONED BY (p)",
        "ALTER TABLE t SET SORTED BY (k DESC)",
        "COMMENT ON TABLE t IS 'kept'",
        "COMMENT ON COLUMN t.k IS 'the key'",
        "INSERT INTO t SELECT k, k % 2, {a: k, b: ['x']} FROM range(60) r(k)",
        "INSERT INTO t VALUES (99, 1, {a: 1, b: []})",
        "DELETE FROM t WHERE k = 5",
    )
    good = served_lake.head()
    served_lake.sql("CREATE OR REPLACE TABLE t AS SELECT 'oops' AS x")
    assert roll_back_and_verify(served_lake, good)["method"] == "recreate"
    mine = "WHERE database_name = 'lake' AND comment IS NOT NULL"
    assert served_lake.value(f"SELECT comment FROM duckdb_tables() {mine}") == "kept"
    assert served_lake.value(f"SELECT comment FROM duckdb_columns() {mine}") == "the key"
    for kind in ("partition", "sort"):
        live = f"SELECT count(*) FROM meta.ducklake_{kind}_info WHERE end_snapshot IS NULL"
        assert served_lake.value(live) == 1
    assert_life_goes_on(served_lake)


def test_a_copy_puts_inlined_rows_in_their_buckets(lake):
    lake.sql("CREATE TABLE t (k INT)", "ALTER TABLE t SET PARTITIONED BY (bucket(3, k))")
    lake.sql("INSERT INTO t FROM range(6)")
    good = lake.head()
    lake.sql("DROP TABLE t")
    rollback(lake, good)
    with lake.open() as db:
        assert [one(db, f"SELECT count(*) FROM t WHERE k = {k}") for k in range(6)] == [1] * 6


def test_names(lake):
    odd = '"it\'s ""odd"""'
    lake.sql("CREATE SCHEMA a", "CREATE SCHEMA b", "CREATE TABLE orders AS SELECT 1 AS k")
    lake.sql(*(f"CREATE TABLE {schema}.{odd} AS FROM range(20)" for schema in "ab"))
    good = lake.head()
    lake.sql("DROP SCHEMA a CASCADE", "ALTER TABLE orders RENAME TO sales", "DELETE FROM sales")
    lake.sql("CREATE VIEW orders AS SELECT 2", "CREATE TABLE late (k INT)")
    for table, code, message in (
        ('it\'s "odd"', 2, "give --table with its schema"),
        ("order", 2, "did you mean orders?"),
        ("orders", 1, "is now a view"),
        ("late", 1, f"did not exist at snapshot {good}"),
    ):
        assert message in rollback(lake, good, table=table, expect=code)["error"]["message"]
    rollback(lake, good, table='A.it\'s "odd"')
    rollback(lake, good, table="sales")
    assert lake.sql(f"SELECT count(*), (FROM sales) FROM a.{odd}") == [(20, 1)]
    assert len(lake.sql("FROM lake.snapshots()")) == lake.head() + 1
    assert_sound(lake)


def test_choosing_the_snapshot(lake):
    good = spoil(lake, *BAD_WRITES)
    times = dict(lake.sql("SELECT snapshot_id, snapshot_time::VARCHAR FROM lake.snapshots()"))
    lake.sql(f"CALL ducklake_expire_snapshots('lake', versions => [{good + 2}])")
    before = lake.state()
    for args, code, message in (
        (("--snapshot", 99), 1, f"its newest is {lake.head()}"),
        (("--snapshot", good + 2), 1, "give --repo"),
        (("--at", times[good + 2]), 1, "may have expired"),
        (("--at", "2001-01-01"), 1, "no snapshot as old as"),
        (("--at", "2999-01-01"), 2, "in the future"),
        (("--at", "yesterday"), 2, "is not a time"),
        ((), 2, "either --snapshot N or --at TIME"),
    ):
        assert message in lake.run("rollback", "--table", "t", *args, expect=code).stderr
    assert lake.state() == before
    assert lake.report("rollback", "--table", "t", "--at", times[good])["snapshot"] == good


@pytest.mark.duckdb
def test_values_that_parquet_cannot_hold(lake):
    lake.sql("CREATE TABLE t (k HUGEINT)", f"INSERT INTO t VALUES ({2**100 + 1})")
    good = lake.head()
    lake.sql("UPDATE t SET k = k + 1")
    roll_back_and_verify(lake, good)
    lake.sql("DROP TABLE t")
    assert "restore --snapshot" in rollback(lake, good, expect=1)["error"]["message"]


@pytest.mark.duckdb
def test_format_1_1(lake):
    good = spoil(lake, *BAD_WRITES)
    for statement in ("SELECT 1", "DROP TABLE t"):
        lake.sql(statement)
        with as_1_1(lake):
            new = rollback(lake, good)["new_snapshot"]
        with lake.open() as db:
            assert table_at(db, new) == table_at(db, good)


def test_a_bucket(bucket):
    lake, _, _ = bucket
    good = spoil(lake, *BAD_WRITES)
    rollback(lake, good)
    lake.sql("DROP TABLE t")
    new = rollback(lake, good)["new_snapshot"]
    with lake.open() as db:
        assert table_at(db, new - 2) == table_at(db, new) == table_at(db, good)


def command(lake, good):
    return ("rollback", lake.address, "--table", "t", "--snapshot", good, "--threads", 1)


def test_a_writer_that_commits_first_is_never_lost(served_lake):
    lake = served_lake
    good = spoil(lake, *BAD_WRITES)
    for statement in ("INSERT INTO t (k) VALUES (-5)", "ALTER TABLE t RENAME TO u"):
        head, files = lake.head(), lake.files()
        faults.run_pausing(command(lake, good), lambda s=statement: lake.sql(s), expect=(1,))
        assert (lake.head(), lake.files()) == (head + 1, files)
    assert lake.value("SELECT count(*) FROM u WHERE k = -5") == 1


def test_writers_of_other_tables_cannot_starve_it(served_lake):
    lake = served_lake
    good = spoil(lake, *BAD_WRITES, "CREATE TABLE other (k INT)")
    with lake.open() as db, lake.open() as slow:
        slow.execute("BEGIN; INSERT INTO other VALUES (-1)")
        pauses = faults.run_pausing(
            command(lake, good), lambda: db.execute("INSERT INTO other VALUES (1)"), times=1000
        )
        slow.execute("COMMIT")
        snapshots = snapshot_ids(db)
        assert unbroken_from(snapshots, snapshots[-1]) == 1
        assert one(db, "SELECT count(*) FROM other") == pauses + 1
        assert table_at(db, snapshots[-1]) == table_at(db, good)
        assert table_at(db, snapshots[-3]) == table_at(db, good + len(BAD_WRITES))
    assert_sound(lake)


def test_an_open_delete_conflicts(served_lake):
    lake = served_lake
    good = spoil(lake, "SELECT 1")
    for condition in ("k = 70", "k > 40"):
        lake.sql("DELETE FROM t WHERE k < 20")
        with pytest.raises(Exception, match="conflict"), lake.open() as db:
            db.execute(f"BEGIN; DELETE FROM t WHERE {condition}")
            rollback(lake, good)
            db.execute("COMMIT")
    assert lake.value("SELECT count(*) FROM t") == 102


@pytest.mark.parametrize("last", ["SELECT 1", "DROP TABLE t"])
def test_every_fault_leaves_the_table_before_or_after(tmp_path, last):
    lake = Lake(f"sqlite:{tmp_path}/catalog.sqlite", f"{tmp_path}/data/")
    good = spoil(lake, *BAD_WRITES, last)
    with lake.open() as db:
        bad = snapshot_ids(db)[-1]
        past = [content(db, i) for i in (good, bad)]
    pristine = faults.Pristine(lake, tmp_path / "pristine")
    calls = ("sql_commit", "store_publish") if last == "SELECT 1" else ("sql_exec",)
    for fault in faults.one_of_each(faults.possible_faults(command(lake, good)), calls):
        pristine.restore()
        done = faults.run_with(fault, command(lake, good))
        again = rollback(lake, good)
        assert done.returncode or again["method"] == "none", fault
        assert fault != ("sql_commit", 1, "lose") or done.returncode == 0
        with lake.open() as db:
            assert snapshot_ids(db)[-1] == bad + 1, fault
            assert [content(db, i) for i in (good, bad, bad + 1)] == [*past, past[0]], fault


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_histories(seed, tmp_path, new_database):
    rng = random.Random(seed)
    catalogs = (f"{tmp_path}/c.ducklake", f"sqlite:{tmp_path}/c.sqlite", None)
    lake = Lake(catalogs[seed % 3] or new_database(), f"{tmp_path}/data/")
    writer = Writer(rng)
    lake.sql("CREATE TABLE t (k BIGINT, p INT, v INT, s VARCHAR)")
    for _ in faults.thinned(range(3), 3):
        lake.sql(*(writer.statement() for _ in range(3)))
        writes = (writer.insert, writer.delete, writer.update)
        lake.sql(*(rng.choice(writes)() for _ in range(5)))
        if rng.random() < 0.6:
            lake.run("maintain", *maintenance(rng))
        roll_back_and_verify(lake, rng.choice([i for i in lake.snapshots() if i][-9:]))
        writer.columns, writer.narrow = [name for name, *_ in lake.sql("DESCRIBE t")[4:]], []
    errors = [f for f in lake.report("check", "--deep")["findings"] if f["severity"] == "error"]
    assert errors == []
