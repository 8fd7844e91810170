"""The catalog's own care: emptied inlined tables, free space and indexes."""

import signal
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import duckdb
import pytest
from conftest import CATALOGS
from faults import Fault, possible_faults, run_with
from formats import catalog_sql
from lake import DREDGE, KEEP_NOTHING, one, rows
from oracle import unchanged
from restoring import restore

MONTH_US = 30 * 24 * 3600 * 10**6


def altered(lake, times=3):
    """Leaves one inlined row in each schema version of `t` but the last."""
    steps = [
        (f"INSERT INTO t (k, s) VALUES ({n}, 'v{n}')", f"ALTER TABLE t ADD COLUMN c{n} INT")
        for n in range(times)
    ]
    lake.sql("CREATE TABLE t (k INT, s VARCHAR)", *(one for pair in steps for one in pair))


def inlined(lake):
    """The versions that are listed, that are recorded as unlisted, and that exist."""
    with lake.open() as db:
        names = rows(db, "SELECT table_name FROM duckdb_tables() WHERE database_name = 'meta'")
        names = [name for (name,) in names]

        def versions(table):
            found = rows(db, f"SELECT schema_version FROM meta.{table}") if table in names else []
            return sorted(version for (version,) in found)

        existing = [
            int(n.split("_")[-1]) for n in names if n.startswith("ducklake_inlined_data_1_")
        ]
        return (
            versions("ducklake_inlined_data_tables"),
            versions("dredge_unlisted"),
            sorted(existing),
        )


def test_emptied_tables_are_unlisted_and_dropped_a_month_later(any_lake):
    lake, everything = any_lake, [1, 2, 3, 4]
    altered(lake)
    assert "readers now skip: 3" in lake.run("maintain", "--dry-run").stderr
    assert inlined(lake) == (everything, [], everything)
    with unchanged(lake):
        assert "readers now skip: 3" in lake.run("maintain").stderr
    assert inlined(lake) == ([4], [1, 2, 3], everything)

    catalog_sql(
        lake,
        f"UPDATE dredge_unlisted SET unlisted_at_us = unlisted_at_us - {MONTH_US}",
        "INSERT INTO ducklake_inlined_data_1_2 (row_id, begin_snapshot, k) VALUES (3, 4, 100)",
        "UPDATE ducklake_table_stats SET next_row_id = 4, record_count = 4",
    )
    assert [f["code"] for f in lake.report("check", expect=3)["findings"]] == [
        "unlisted-inlined-rows"
    ]
    lake.run("maintain", "--steps", "expire")
    assert inlined(lake) == ([2, 4], [3], [2, 3, 4])
    assert lake.sql("INSERT INTO t (k) VALUES (1000)", "SELECT sum(k) FROM t") == [(1103,)]

    lake.run("maintain")
    assert inlined(lake) == ([4], [2], [2, 4])
    lake.sql("DROP TABLE t")
    lake.run("maintain", *KEEP_NOTHING)
    assert inlined(lake) == ([], [], [])


def test_attached_readers_and_open_writers_lose_nothing(served_lake):
    altered(served_lake, 1)
    with served_lake.open() as stale, served_lake.open() as fresh:
        stale.execute("BEGIN; INSERT INTO t (k) VALUES (10)")
        served_lake.sql("ALTER TABLE t ADD COLUMN late INT")
        fresh.execute("BEGIN; INSERT INTO t (k) VALUES (100)")
        served_lake.run("maintain")
        assert inlined(served_lake)[:2] == ([3], [1, 2])
        fresh.execute("COMMIT")
        with pytest.raises(duckdb.TransactionException, match="altered it"):
            stale.execute("COMMIT")
        assert one(stale, "SELECT sum(k) FROM t") == one(fresh, "SELECT sum(k) FROM t") == 100
    assert served_lake.value("SELECT sum(k) FROM t") == 100


@pytest.mark.sqlite
def test_a_killed_run_and_a_restore_to_an_unlisted_version(lake, new_lake, repo):
    altered(lake)
    saved = lake.file.read_bytes()
    arguments = ("maintain", lake.address, "--steps", "flush")
    commits = max(f.at for f in possible_faults(arguments) if f.call == "sql_commit")
    lake.file.write_bytes(saved)
    run_with(Fault("sql_commit", commits, "die"), arguments)
    assert inlined(lake)[:2] == ([1, 2, 3, 4], [])
    lake.run("maintain", "--steps", "flush")
    assert inlined(lake)[:2] == ([4], [1, 2, 3])

    lake.run("backup", "--repo", repo)
    target = new_lake("duckdb", "target")
    restore(repo, target, "--snapshot", 4)
    assert inlined(target) == ([1, 2], [], [1, 2])
    target.sql("INSERT INTO t VALUES (7, 'é', 8)", "ALTER TABLE t ADD COLUMN other DATE")
    assert target.sql("SELECT k, s, c0 FROM t ORDER BY k") == [
        (0, "v0", None),
        (1, "v1", None),
        (7, "é", 8),
    ]


@pytest.mark.sampled(2)
@pytest.mark.parametrize(
    ("dropped", "source", "to"),
    [
        ("second", "duckdb", "postgres"),
        ("both", "postgres", "sqlite"),
        ("both", "sqlite", "duckdb"),
        ("second", "postgres", "postgres"),
        ("by DuckLake", "sqlite", "sqlite"),
    ],
)
def test_a_restore_to_a_version_whose_inlined_table_is_gone(dropped, source, to, new_lake, repo):
    lake, target = new_lake(source, "source"), new_lake(to, "target")
    lake.sql(
        *("CREATE TABLE t (a INT, b INT, s VARCHAR[])", "INSERT INTO t VALUES (1, 2, NULL)"),
        *("BEGIN", "ALTER TABLE t DROP a", "ALTER TABLE t ADD c VARCHAR", "COMMIT"),
        "INSERT INTO t VALUES (3, NULL, 'x')",
    )
    snapshot = lake.head()
    lake.run("maintain")
    lake.sql("ALTER TABLE t ADD d INT")
    if dropped == "by DuckLake":
        lake.sql("CALL ducklake_flush_inlined_data('lake')")
    else:
        lake.run("maintain")
        catalog_sql(
            lake,
            f"UPDATE dredge_unlisted SET unlisted_at_us = unlisted_at_us - {MONTH_US}"
            f" WHERE schema_version >= {2 if dropped == 'second' else 1}",
        )
        lake.run("maintain")
    assert 2 not in inlined(lake)[2]
    lake.run("backup", "--repo", repo)
    restore(repo, target, "--snapshot", snapshot)
    target.sql("INSERT INTO t VALUES (5, ['y'], 'é')", "ALTER TABLE t ADD other DATE")
    assert target.sql("SELECT b, s, c FROM t ORDER BY b") == [
        (2, None, None),
        (3, None, "x"),
        (5, ["y"], "é"),
    ]


@pytest.mark.sampled(5)
@pytest.mark.parametrize(
    ("kind", "source", "to"),
    [
        ("VARIANT", "duckdb", "duckdb"),
        ("VARIANT", "duckdb", "postgres"),
        ("VARIANT", "sqlite", "duckdb"),
        ("VARIANT", "sqlite", "sqlite"),
        ("GEOMETRY", "duckdb", "duckdb"),
    ],
)
def test_the_same_for_types_that_not_every_catalog_inlines(kind, source, to, new_lake, repo):
    lake, target = new_lake(source, "source"), new_lake(to, "target")
    lake.sql(
        *("CREATE TABLE t (a INT, b INT)", "INSERT INTO t VALUES (1, 2)"),
        *("BEGIN", "ALTER TABLE t DROP a", f"ALTER TABLE t ADD v {kind}", "COMMIT"),
        "INSERT INTO t VALUES (3, NULL)",
    )
    snapshot = lake.head()
    if (kind, source) == ("VARIANT", "duckdb"):  # the others never had that inlined table
        lake.run("maintain")
        lake.sql("ALTER TABLE t ADD d INT")
        lake.run("maintain")
        catalog_sql(
            lake,
            f"UPDATE dredge_unlisted SET unlisted_at_us = unlisted_at_us - {MONTH_US}"
            " WHERE schema_version >= 2",
        )
        lake.run("maintain")
    assert 2 not in inlined(lake)[2]
    lake.run("backup", "--repo", repo)
    restore(repo, target, "--snapshot", snapshot)
    value = "7" if kind == "VARIANT" else "POINT (1 2)"
    target.sql(f"INSERT INTO t VALUES (5, '{value}')", "ALTER TABLE t ADD other DATE")
    assert target.sql("SELECT b, v::VARCHAR FROM t ORDER BY b") == [
        (2, None),
        (3, None),
        (5, value),
    ]
    target.run("maintain", "--steps", "flush")


def bloated(lake, megabytes):
    """Adds the statistics of files that are gone, which expiry removes."""
    lake.sql("CREATE TABLE t AS FROM range(100)", "INSERT INTO t VALUES (100)")
    lake.tamper(
        "INSERT INTO meta.ducklake_file_column_stats (data_file_id, table_id, column_id, min_value)"
        " SELECT 1000 + i, 1, 1, 'expired' || string_agg(md5((i * 99 + k)::VARCHAR), '')"
        f" FROM range({megabytes * 1000}) r(i), range(32) q(k) GROUP BY i"
    )


@pytest.mark.sqlite
@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_sqlite_gives_space_back(lake, journal):
    bloated(lake, 6)
    with closing(sqlite3.connect(lake.file)) as other:  # which keeps a log from being removed
        other.execute(f"PRAGMA journal_mode = {journal}")
        other.execute("SELECT count(*) FROM ducklake_snapshot").fetchall()
        assert "gave back" in lake.run("maintain", "--steps", "expire").stderr
        assert lake.report("status")["catalog_bytes"] < 500_000
    assert b"expiredc" not in lake.file.read_bytes()
    assert "gave back" not in lake.run("maintain", "--steps", "expire").stderr
    assert lake.value("SELECT count(*) FROM t") == 101


@pytest.mark.system
def test_a_duckdb_file_gives_space_back_and_survives_a_kill(lake):
    bloated(lake, 36)
    described = (
        "SELECT (SELECT tags FROM duckdb_databases() WHERE database_name = 'catalog'),"
        " (SELECT list((sql, comment) ORDER BY sql) FROM duckdb_tables()"
        "  WHERE table_name NOT LIKE 'dredge%'),"
        " (SELECT list(sql) FROM duckdb_indexes()), (SELECT list(n) FROM own.seen),"
        " (SELECT start_value + (last_value IS NOT NULL)::INT FROM duckdb_sequences())"
    )
    with duckdb.connect(lake.file) as db:
        db.execute(
            "CREATE SCHEMA own; CREATE SEQUENCE own.ids; CREATE TABLE own.notes (n INT UNIQUE);"
            "INSERT INTO own.notes VALUES (nextval('own.ids')); CREATE INDEX i ON own.notes (n);"
            "CREATE VIEW own.seen AS FROM own.notes; COMMENT ON TABLE own.notes IS 'mine';"
            # Rows behind the free blocks keep a checkpoint from cutting the file.
            "CHECKPOINT; CREATE TABLE own.last AS SELECT hash(range) FROM range(200000)"
        )
    with duckdb.connect(lake.file) as db:
        before = rows(db, described)
    lake.file.chmod(0o640)
    old = lake.file.stat()

    draft = Path(f"{lake.file}.dredge-vacuum")
    with subprocess.Popen([DREDGE, "maintain", lake.address, "--steps", "expire"]) as run:
        while not draft.exists() and run.poll() is None:
            time.sleep(0.001)
        run.kill()
    assert run.returncode == -signal.SIGKILL
    with unchanged(lake):
        lake.run("maintain", "--steps", "expire")
    assert b"expiredc" not in lake.file.read_bytes()

    new = lake.file.stat()
    assert new.st_size < old.st_size / 2 and new.st_mode == old.st_mode
    assert not list(lake.file.parent.glob("*vacuum*"))
    with duckdb.connect(lake.file) as db:
        assert rows(db, described) == before
        assert one(db, "SELECT nextval('own.ids')") == 2


def test_doctor_names_and_adds_indexes(served_lake):
    def indexes(*flags):
        checks = served_lake.report("doctor", *flags)["checks"]
        return [
            (c["status"], c["detail"].split(" on ")[0]) for c in checks if c["name"] == "indexes"
        ]

    served_lake.sql("CREATE TABLE t AS FROM range(100)")
    assert indexes() == []
    served_lake.tamper(
        "INSERT INTO meta.ducklake_file_column_stats (data_file_id, table_id, column_id)"
        " SELECT 0, 1, 2 + i FROM range(100000) r(i)"
    )
    names = ["dredge_stats_by_column", "dredge_stats_by_file"]
    assert indexes() == [("warning", f"the catalog lacks {name}") for name in names]
    assert indexes("--add-indexes") == [("passed", f"added {name}") for name in names]
    assert indexes() == []


@pytest.mark.sampled(2)
@pytest.mark.parametrize("to", CATALOGS)
@pytest.mark.parametrize("kind", [kind for kind in CATALOGS if kind != "duckdb"])
def test_a_backup_keeps_negative_zeros(kind, to, new_lake, repo):
    source, target = new_lake(kind, "source"), new_lake(to, "target")
    source.sql(
        "CREATE TABLE t (k INT, d DOUBLE, f FLOAT)",
        "INSERT INTO t VALUES (1, 0, 0), (2, '-0.0'::DOUBLE, '-0.0'::FLOAT)",
    )
    query = "SELECT * FROM t WHERE d < 1 AND f = 0 ORDER BY k"
    before = source.sql(query)
    assert repr(before).count("-0.0") == 2 and source.inlined_rows() == 2
    source.run("backup", "--repo", repo)
    restore(repo, target)
    assert target.sql(query) == before
    target.sql("INSERT INTO t VALUES (3, 10.5, 1)")
    target.run("maintain", "--steps", "flush")
    assert repr(target.sql(query)) == repr(before) or to == "duckdb"  # which compresses them too
