"""Format 1.1. Each lake is written and judged as 1.0, and converted around dredge's run."""

import json
import struct
import zlib

import duckdb2
import pytest
from conftest import CATALOGS
from formats import NEW_COLUMNS, as_1_1, catalog_sql, set_version, to_1_0
from lake import KEEP_HISTORY, KEEP_NOTHING
from oracle import unchanged
from restoring import lake_in, restore


def fill(table):
    return (
        f"CREATE TABLE {table} AS SELECT range AS k, 'v' || range AS s FROM range(50)",
        f"INSERT INTO {table} SELECT range, 'w' FROM range(50, 100)",
        f"INSERT INTO {table} VALUES (100, 'x'), (101, 'y')",
        f"DELETE FROM {table} WHERE k IN (3, 100)",
        f"DELETE FROM {table} WHERE k BETWEEN 60 AND 79",
    )


def test_all_steps_run_and_leave_the_new_columns_null(any_lake):
    any_lake.sql(*fill("t"), *fill("gone"), "DROP TABLE gone")
    for policy in (KEEP_HISTORY, KEEP_NOTHING):
        with unchanged(any_lake), as_1_1(any_lake):
            any_lake.run("maintain", *policy, "--dry-run")
            any_lake.run("maintain", *policy)
            counts = " + ".join(f"(SELECT count({c}) FROM {t})" for t, c, _ in NEW_COLUMNS)
            assert catalog_sql(any_lake, f"SELECT {counts}") == [(0,)]
        assert any_lake.live_files() == 1
    assert (len(any_lake.files()), any_lake.inlined_rows()) == (1, 0)


def test_nested_schemas_may_repeat_a_name(any_lake, tmp_path, repo):
    lake, copy = any_lake, lake_in(tmp_path / "copy")
    lake.sql("CREATE SCHEMA a", "CREATE SCHEMA b", *fill("a.t"), *fill("b.t"))
    whole = lake.head()
    lake.sql("DELETE FROM a.t WHERE k < 10", "DELETE FROM b.t WHERE k < 10")
    rename = "UPDATE ducklake_schema SET schema_name = {} WHERE path = 'b/'".format
    with as_1_1(lake):
        catalog_sql(lake, rename("'a', parent_schema_id = 1"))
        assert sorted(t["name"] for t in lake.report("status")["tables"]) == ["a.a.t", "a.t"]
        assert (
            "could be" in lake.run("rollback", "--table", "t", "--snapshot", whole, expect=2).stderr
        )
        lake.run("rollback", "--table", "a.a.t", "--snapshot", whole)
        lake.run("maintain", *KEEP_HISTORY, "--table", "a.t", "--dry-run")
        lake.run("maintain", *KEEP_HISTORY, "--table", "a.t")
        lake.run("backup", "--repo", repo)
        catalog_sql(lake, rename("'b'"))
    counts = "SELECT (SELECT count(*) FROM a.t), (SELECT count(*) FROM b.t)"
    assert lake.sql(counts) == [(71, 80)]
    folders = [path.parts[-3] for path in lake.files() if "delete" not in path.name]
    assert folders == ["a", "b", "b", "b"]  # its two files, and the rows that came back
    restore(repo, copy, "--table", "a.a.t")
    catalog_sql(copy, rename("'b'"))
    to_1_0(copy)
    assert copy.value("SELECT count(*) FROM b.t") == 80
    assert {path.parts[-3] for path in copy.files()} == {"b"}


def test_null_totals_stay_null(lake):
    lake.sql(*fill("t"))
    totals = "SELECT record_count, file_size_bytes FROM ducklake_table_stats"
    update = "UPDATE ducklake_table_stats SET record_count = {}, file_size_bytes = {}".format
    with unchanged(lake), as_1_1(lake):
        (before,) = catalog_sql(lake, totals)
        catalog_sql(lake, update("NULL", "NULL"))
        lake.run("maintain", *KEEP_NOTHING)
        assert catalog_sql(lake, totals) == [(None, None)]
        catalog_sql(lake, update(*before))
    assert lake.live_files() == 1


def test_epoch_transforms_count_from_1970(lake):
    lake.sql(
        "CREATE TABLE t (at_ TIMESTAMP)",
        "ALTER TABLE t SET PARTITIONED BY (year(at_), month(at_), day(at_), hour(at_))",
        "INSERT INTO t VALUES ('1969-12-31 23:30'), ('1971-02-03 04:05')",
    )
    with as_1_1(lake):
        catalog_sql(lake, "UPDATE ducklake_partition_column SET transform = 'epoch_' || transform")
        lake.run("maintain", "--steps", "flush")
    assert catalog_sql(
        lake,
        "SELECT list(partition_value::INT ORDER BY partition_key_index)"
        " FROM ducklake_file_partition_value GROUP BY data_file_id ORDER BY 1",
    ) == [([-1, -1, -1, -1],), ([1, 13, 398, 398 * 24 + 4],)]


def vector(positions):
    """A deletion vector of one Roaring array container."""
    count = len(positions)
    bitmap = struct.pack(f"<IIHHI{count}H", 12346, 1, 0, count - 1, 16, *positions)
    body = b"\xd1\xd3\x39\x64" + struct.pack("<QI", 1, 0) + bitmap
    return struct.pack(">I", len(body)) + body + struct.pack(">I", zlib.crc32(body))


def puffin(positions_by_snapshot):
    """Return a container of cumulative vectors, and the size of its footer."""
    data, blobs = b"PFA1", []
    for snapshot, positions in positions_by_snapshot.items():
        blob = vector(positions)
        properties = {"ducklake-snapshot-id": str(snapshot), "cardinality": str(len(positions))}
        place = {"offset": len(data), "length": len(blob)}
        blobs.append({"type": "deletion-vector-v1", **place, "properties": properties})
        data += blob
    listing = json.dumps({"blobs": blobs}).encode()
    footer = b"PFA1" + listing + struct.pack("<II", len(listing), 0) + b"PFA1"
    return data + footer, len(footer)


def test_a_puffin_container_keeps_the_snapshot_of_each_delete(lake):
    lake.sql(
        "CREATE TABLE t AS FROM range(100) r(k)",
        "INSERT INTO t FROM range(100, 200)",
        "DELETE FROM t WHERE k < 20",
        "DELETE FROM t WHERE k < 40",
    )
    data, footer_bytes = puffin({3: range(20), 4: range(40)})
    with unchanged(lake), as_1_1(lake):
        (lake.files()[0].parent / "ducklake-1-delete.puffin").write_bytes(data)
        catalog_sql(
            lake,
            "UPDATE ducklake_delete_file SET path = 'ducklake-1-delete.puffin', format = 'puffin',"
            f" file_size_bytes = {len(data)}, footer_size = {footer_bytes}",
        )
        lake.run("maintain", "--steps", "merge")
    assert lake.live_files() == 1


def test_ended_view_column_tags_expire(lake):
    lake.sql("CREATE VIEW v AS SELECT 1 AS k", "CREATE TABLE t (k INT)")
    with as_1_1(lake):
        catalog_sql(
            lake,
            "INSERT INTO ducklake_view_column_tag VALUES"
            " (1, 'k', 1, 2, 'comment', 'old'), (1, 'k', 2, NULL, 'comment', 'new')",
        )
        lake.run("maintain", *KEEP_NOTHING)
        assert catalog_sql(lake, "SELECT value FROM ducklake_view_column_tag") == [("new",)]


def test_skip_stats_columns_get_counts_but_no_bounds(lake):
    values = "SELECT range AS k, 'v' AS s, {a: range} AS n FROM range(20)"
    lake.sql(f"CREATE TABLE t AS {values}", f"INSERT INTO t {values}")
    with unchanged(lake), as_1_1(lake):
        option = "('skip_stats_columns', '2, 3', 'table', 1)"
        catalog_sql(lake, f"INSERT INTO ducklake_metadata VALUES {option}")
        lake.run("maintain", "--steps", "merge")
    assert lake.sql(
        "SELECT column_id, value_count, min_value, max_value"
        " FROM meta.ducklake_file_column_stats ORDER BY 1"
    ) == [(1, 40, "0", "19"), (2, 40, None, None), (4, 40, None, None)]


NEW_TYPES = {"n": "null", "clock": "time_ns", "seen": "timestamptz_ns"}
CLOCK, SEEN = "01:02:03.123456789", "2026-01-02 03:04:05.123456789+00"


def write_as_duckdb_2(lake, columns):
    """Replace each data file by DuckDB 2.0's, with `columns` after a REQUIRED k."""
    for path in lake.files():
        ((first, count),) = lake.sql(f"SELECT min(k), count(*) FROM '{path}'")
        ids = ", ".join(f"{name}: {i}" for i, name in enumerate(["k", *columns], 1))
        values = "".join(f", {value} AS {name}" for name, value in columns.items())
        query = f"SELECT range AS k{values} FROM range({first}, {first + count})"
        duckdb2.sql(f"COPY ({query}) TO '{path}' (FIELD_IDS {{{ids}}})")
        data = path.read_bytes()
        catalog_sql(
            lake,
            f"UPDATE ducklake_data_file SET file_size_bytes = {len(data)},"
            f" footer_size = {int.from_bytes(data[-8:-4], 'little')} WHERE path = '{path.name}'",
        )


def assert_new_types_are_whole(lake, count):
    (path,) = (path for path in lake.files() if "delete" not in path.name)
    whole = (
        f"n IS NULL AND clock::VARCHAR = '{CLOCK}' AND seen = '{SEEN}'::TIMESTAMPTZ_NS"
        " AND typeof(clock) = 'TIME_NS' AND typeof(seen) = 'TIMESTAMPTZ_NS'"
    )
    duckdb2.sql(
        f"SELECT if(count(DISTINCT k) = {count}, true, error('values changed'))"
        f" FROM '{path}' WHERE {whole}"
    )


@pytest.mark.sampled(3)
@pytest.mark.parametrize("kind", [kind for kind in CATALOGS if kind != "duckdb"])
def test_the_new_types_are_compacted_checked_and_restored(kind, new_lake, repo):
    lake, copy = new_lake(kind, "source"), new_lake("duckdb", "copy")
    insert = f"INSERT INTO t SELECT range, NULL, '{CLOCK}', '{SEEN}' FROM range({{}}, {{}})".format
    lake.sql(
        "CREATE TABLE t (k BIGINT, n VARCHAR, clock VARCHAR, seen VARCHAR)",
        *(insert(0, 20), insert(20, 40), insert(40, 42), insert(42, 44)),
    )
    write_as_duckdb_2(
        lake, {"n": "NULL", "clock": f"'{CLOCK}'::TIME_NS", "seen": f"'{SEEN}'::TIMESTAMPTZ_NS"}
    )
    retype = "UPDATE ducklake_column SET column_type = '{1}' WHERE column_name = '{0}'".format
    with as_1_1(lake):
        catalog_sql(lake, *(retype(*pair) for pair in NEW_TYPES.items()))
        lake.run("backup", "--repo", repo)
        assert "DuckDB 2.0" in lake.run("maintain", "--duckdb", "1.5", expect=3).stderr
        lake.run("maintain", *KEEP_HISTORY)
        assert lake.report("check", "--deep")["findings"] == []
    assert_new_types_are_whole(lake, 44)
    restore(repo, copy, "--snapshot", 4)
    copy.run("queue", "--release")
    copy.run("maintain", *KEEP_HISTORY)
    assert_new_types_are_whole(copy, 42)


@pytest.mark.sqlite
@pytest.mark.sampled(3)
@pytest.mark.parametrize("release", ["1.5", "2.0"])
def test_required_columns_merge_with_optional_ones(lake, release):
    insert = "INSERT INTO t SELECT range, {} FROM range({}, {})".format
    lake.sql("CREATE TABLE t (k BIGINT, s VARCHAR)", insert("'x'", 0, 70000))
    write_as_duckdb_2(lake, {"s": "'x'"})
    schema = (
        f"SELECT DISTINCT repetition_type FROM parquet_schema('{lake.files()[0]}') WHERE name = 's'"
    )
    assert lake.sql(schema) == [("REQUIRED",)]
    lake.sql(insert("NULL", 70000, 140000), insert("'y'", 140000, 140020))
    with unchanged(lake), as_1_1(lake):
        lake.run("maintain", *KEEP_HISTORY, "--duckdb", release)
        lake.run("check", "--deep")
    assert lake.live_files() == 1


@pytest.mark.parametrize("version", ["1.1-dev1", "1.2"])
def test_other_versions_are_refused(lake, version):
    lake.sql(*fill("t"))
    before = lake.state()
    catalog_sql(lake, set_version(version))
    assert f"format {version}," in lake.run("maintain", *KEEP_NOTHING, expect=(1, 2)).stderr
    catalog_sql(lake, set_version("1.0"))
    assert lake.state() == before
