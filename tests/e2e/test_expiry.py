"""Expiry: which snapshots go, and what goes with them."""

from pathlib import Path

import pytest
import shapes
from lake import KEEP_NOTHING, Lake, one, rows, step
from oracle import unchanged

EXPIRE = ("--steps", "expire")


def count(lake, table, where="true"):
    return lake.value(f"SELECT count(*) FROM meta.{table} WHERE {where}")


def set_time(lake, time, where="true"):
    lake.tamper(f"UPDATE meta.ducklake_snapshot SET snapshot_time = {time} WHERE {where}")


def filled_tables(lake):
    with lake.open() as db:
        names = rows(
            db,
            "SELECT table_name FROM duckdb_tables()"
            " WHERE database_name = 'meta' AND table_name LIKE 'ducklake%'",
        )
        return {name: n for (name,) in names if (n := one(db, f"SELECT count(*) FROM meta.{name}"))}


def test_a_dropped_schema_leaves_no_row_behind(any_lake):
    empty = filled_tables(any_lake)
    imported = Path(any_lake.data) / "imported.parquet"
    imported.parent.mkdir(exist_ok=True)
    any_lake.sql(
        f"COPY (SELECT 7::INT AS k, 1::INT AS p) TO '{imported}'",
        "CREATE SCHEMA s",
        "CREATE TABLE s.t (k INT, p INT)",
        f"CALL ducklake_add_data_files('lake', 't', '{imported}', schema => 's')",
        "ALTER TABLE s.t SET PARTITIONED BY (p)",
        "ALTER TABLE s.t SET SORTED BY (k)",
        "INSERT INTO s.t SELECT range, range % 2 FROM range(200)",
        "DELETE FROM s.t WHERE k < 60 AND k <> 7",
        "DELETE FROM s.t WHERE k = 100",
        "INSERT INTO s.t VALUES (1000, 0)",
        "COMMENT ON TABLE s.t IS 'table'",
        "COMMENT ON COLUMN s.t.k IS 'column'",
        "CREATE VIEW s.v AS SELECT 1",
        "CREATE MACRO s.m(x) AS x + 1",
        "CALL lake.set_option('auto_compact', false, schema => 's')",
        "CALL lake.set_option('auto_compact', false, schema => 's', table_name => 't')",
        *("DROP VIEW s.v", "DROP MACRO s.m", "DROP TABLE s.t", "DROP SCHEMA s"),
    )
    head = any_lake.head()
    any_lake.run("maintain", "--steps", "expire,cleanup", *KEEP_NOTHING)
    assert filled_tables(any_lake) == empty | {"ducklake_snapshot_changes": head + 1}
    assert any_lake.snapshots() == [head]
    assert any_lake.sql("FROM duckdb_tables() WHERE table_name SIMILAR TO '.*inlined.*[0-9]'") == []
    assert (any_lake.files(), imported.exists()) == ([], False)


@pytest.mark.every_catalog
def test_a_snapshot_in_the_middle_keeps_what_it_sees(any_lake):
    any_lake.sql("CREATE TABLE t (k INT)")
    with any_lake.open() as db:
        for run in range(4):
            db.execute("BEGIN; DELETE FROM t; INSERT INTO t FROM range(50); COMMIT")
            db.execute(f"INSERT INTO t VALUES ({1000 + run})")
            db.execute(f"CREATE OR REPLACE VIEW v AS SELECT {run}")
    kept, head = 7, any_lake.head()
    set_time(any_lake, "now() - INTERVAL 9 DAY", f"snapshot_id <> {kept}")
    set_time(any_lake, "now() - INTERVAL 8 DAY", f"snapshot_id = {head}")
    with unchanged(any_lake):
        report = any_lake.report("maintain", *EXPIRE)
    assert any_lake.snapshots() == [kept, head]
    assert step(report, "expire")["snapshots"] == head - 1
    assert (any_lake.queued(), any_lake.inlined_rows()) == (2, 2)
    assert count(any_lake, "ducklake_view") == count(any_lake, "ducklake_file_column_stats") == 2


def test_deletes_go_with_their_data_file(any_lake):
    any_lake.build(shapes.two_files)
    any_lake.sql("DELETE FROM t WHERE k IN (1, 99)", "DELETE FROM t WHERE k BETWEEN 10 AND 30")
    any_lake.sql("DELETE FROM t WHERE k < 50")
    with unchanged(any_lake):
        any_lake.run("maintain", *EXPIRE, *KEEP_NOTHING)
    live = "(SELECT data_file_id FROM meta.ducklake_data_file)"
    assert count(any_lake, "ducklake_delete_file", f"data_file_id NOT IN {live}") == 0
    assert count(any_lake, "ducklake_inlined_delete_1", f"file_id NOT IN {live}") == 0


def test_the_next_run_finishes_an_expiry_that_was_cut_short(any_lake):
    any_lake.build(shapes.replaced, 3)
    any_lake.tamper("DELETE FROM meta.ducklake_snapshot WHERE snapshot_id < 3")
    report = any_lake.report("maintain", *EXPIRE)
    assert step(report, "expire")["snapshots"] == 0
    assert (any_lake.queued(), count(any_lake, "ducklake_table")) == (2, 1)


def test_a_dropped_table_that_is_out_of_reach_waits_for_a_later_run(any_lake, tmp_path):
    any_lake.sql(
        "CREATE TABLE away AS FROM range(100) r(k)",
        "DELETE FROM away WHERE k < 50",
        "CREATE TABLE near AS FROM range(100)",
        "DROP TABLE away",
        "DROP TABLE near",
    )
    folder = Path(any_lake.data) / "main/away"
    moved = folder.rename(tmp_path / "moved")
    folder.symlink_to(folder)
    any_lake.run("maintain", *EXPIRE, *KEEP_NOTHING)
    folder.unlink()
    moved.rename(folder)
    assert (any_lake.queued(), count(any_lake, "ducklake_table")) == (1, 1)
    any_lake.run("maintain", *KEEP_NOTHING)
    assert (any_lake.files(), count(any_lake, "ducklake_table")) == ([], 0)


def test_rows_of_changes_outlive_their_snapshots_by_a_day(any_lake):
    any_lake.build(shapes.two_files)

    def changes_after(hours):
        any_lake.tamper(
            f"UPDATE meta.dredge_expired SET expired_at_us = expired_at_us - {hours * 3600 * 10**6}"
        )
        any_lake.run("maintain", *EXPIRE, *KEEP_NOTHING)
        ids = any_lake.sql("SELECT snapshot_id FROM meta.ducklake_snapshot_changes ORDER BY 1")
        return [i for (i,) in ids]

    any_lake.run("maintain", *EXPIRE, *KEEP_NOTHING)
    any_lake.sql("INSERT INTO t VALUES (1)")
    assert changes_after(23) == [0, 1, 2, 3, 4]
    assert changes_after(2) == [3, 4]
    assert count(any_lake, "dredge_expired") == 1


def test_nothing_to_expire_creates_no_table(lake):
    lake.build(shapes.two_files)
    before = lake.state()[0], lake.files()
    lake.run("maintain", "--steps", "expire,cleanup,orphans")
    assert (lake.state()[0], lake.files()) == before


def test_tables_of_a_newer_dredge_stop_expiry(lake):
    lake.build(shapes.two_files)
    lake.run("maintain", "--steps", "flush")  # which leaves the marker
    lake.tamper("CREATE TABLE meta.dredge_format AS SELECT 99 AS version")
    before = lake.state()
    done = lake.run("maintain", *EXPIRE, *KEEP_NOTHING, expect=(1, 3))
    assert "upgrade dredge" in done.stdout + done.stderr
    assert lake.state() == before


def test_a_user_who_may_not_create_tables_can_expire(served_lake):
    served_lake.build(shapes.two_files)
    role = served_lake.catalog.rpartition("=")[2]
    served_lake.tamper(
        f"CALL postgres_execute('meta', 'CREATE ROLE {role} LOGIN;"
        " REVOKE CREATE ON SCHEMA public FROM PUBLIC;"
        f" GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}')"
    )
    limited = Lake(served_lake.catalog.replace("user=postgres", f"user={role}"), served_lake.data)
    limited.run("maintain", *EXPIRE, *KEEP_NOTHING)
    assert served_lake.snapshots() == [3]
    assert count(served_lake, "ducklake_snapshot_changes") == 4


def test_a_snapshot_without_a_time_is_kept(lake):
    lake.build(shapes.two_files)
    set_time(lake, "NULL", "snapshot_id = 1")
    lake.run("maintain", *EXPIRE, *KEEP_NOTHING)
    assert lake.snapshots() == [1, 3]


@pytest.mark.every_catalog
def test_a_long_history_goes_in_batches(any_lake):
    with any_lake.open() as db:
        db.execute("CREATE TABLE t AS FROM range(50)")
        db.execute("USE memory")
        db.execute(
            "INSERT INTO meta.ducklake_snapshot"
            " SELECT i, now(), 1, 2, i + 1 FROM range(2, 12002) r(i)"
        )
        db.execute(
            "INSERT INTO meta.ducklake_data_file (data_file_id, table_id, begin_snapshot,"
            " end_snapshot, path, path_is_relative, file_size_bytes)"
            " SELECT i, 1, i, i + 1, 'ducklake-' || i || '.parquet', true, 10"
            " FROM range(2, 12001) r(i) WHERE i > 9000 OR i % 3 > 0"
        )
    files = count(any_lake, "ducklake_data_file") - 1
    expired = step(any_lake.report("maintain", *EXPIRE, *KEEP_NOTHING), "expire")
    assert (expired["snapshots"], any_lake.queued()) == (12001, files)
    assert (any_lake.snapshots(), count(any_lake, "ducklake_data_file")) == ([12001], 1)
    any_lake.run("maintain", "--steps", "cleanup", *KEEP_NOTHING)
    assert (any_lake.queued(), len(any_lake.files())) == (0, 1)


def test_a_shared_file_is_queued_once_with_its_last_row(any_lake):
    data = Path(any_lake.data)
    data.mkdir(exist_ok=True)
    (data.parent / "link").symlink_to(data)
    any_lake.sql(f"COPY (SELECT 7::INT AS k) TO '{data}/shared.parquet'")
    for table, folder in (("a", data), ("b", data.parent / "link"), ("c", data)):
        any_lake.sql(
            f"CREATE TABLE {table} (k INT)",
            f"CALL ducklake_add_data_files('lake', '{table}', '{folder}/shared.parquet')",
        )
    any_lake.sql("DROP TABLE a")
    any_lake.run("maintain", *EXPIRE, *KEEP_NOTHING)
    assert any_lake.queued() == 0
    any_lake.sql("DROP TABLE b", "DROP TABLE c")
    any_lake.run("maintain", *EXPIRE, *KEEP_NOTHING)
    queue = "SELECT path FROM meta.ducklake_files_scheduled_for_deletion"
    assert any_lake.sql(queue) == [("shared.parquet",)]


def test_a_file_outside_the_data_path_is_never_queued(lake, tmp_path):
    outside = tmp_path / "data-source.parquet"
    lake.sql(
        f"COPY (SELECT 7::INT AS k) TO '{outside}'",
        "CREATE TABLE t (k INT)",
        f"CALL ducklake_add_data_files('lake', 't', '{outside}')",
        "DROP TABLE t",
    )
    done = lake.run("maintain", *EXPIRE, *KEEP_NOTHING)
    assert outside.name in done.stdout + done.stderr
    assert (lake.queued(), count(lake, "ducklake_data_file")) == (0, 0)
