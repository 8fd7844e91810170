"""Every kind of table compacts, and its history survives."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapes
import stock
from lake import KEEP_HISTORY, KEEP_NOTHING
from oracle import unchanged

WIDE = """SELECT i::INT AS k, i % 2 = 0 AS flag, (i * 1e15)::UBIGINT AS big,
    CASE i % 9 WHEN 0 THEN 'nan'::DOUBLE WHEN 1 THEN NULL ELSE -i / 3 END AS ratio,
    (i / 7)::DECIMAL(38, 9) AS exact, repeat('é''', i % 200) || i AS note,
    encode('b' || i) AS bytes, md5(i::VARCHAR)::UUID AS id, DATE '1969-12-01' + i::INT AS day,
    TIMESTAMPTZ '2026-03-29 00:30:00+00' + to_minutes(i) AS moment,
    {{'a': i, 'b': [i, NULL]}} AS nested, MAP {{'x': i}} AS pairs FROM range({}, {}) r(i)"""

SETUPS = {
    "plain": "SELECT 1",
    "sorted": "ALTER TABLE t SET SORTED BY (k DESC)",
    "partitioned": "ALTER TABLE t SET PARTITIONED BY (flag, bucket(2, k))",
    "zstd": "CALL lake.set_option('parquet_compression', 'zstd')",
    "vectors": "CALL lake.set_option('write_deletion_vectors', true)",
}
LIVE = "FROM meta.ducklake_data_file WHERE end_snapshot IS NULL"


def compact_fully(lake, files=1):
    """Maintain with history and then without, and expect that many files and no inlined rows."""
    for policy in (KEEP_HISTORY, KEEP_NOTHING):
        with unchanged(lake):
            lake.run("maintain", *policy)
        assert lake.inlined_rows() == 0
    assert lake.live_files() == files


def data_files(lake):
    return [path for path in lake.files() if "delete" not in path.name]


def churn(db, setup):
    db.execute(f"CREATE TABLE t AS {WIDE.format(0, 0)}")
    db.execute(setup)
    for first, last in ((0, 200), (200, 204), (204, 400), (400, 403), (403, 600)):
        db.execute(f"INSERT INTO t {WIDE.format(first, last)}")
    db.execute("DELETE FROM t WHERE k BETWEEN 20 AND 99")
    db.execute("DELETE FROM t WHERE k IN (201, 300)")


@pytest.mark.parametrize("setup", SETUPS)
@pytest.mark.sampled(3)
def test_tables_with_deletes_compact(lake, setup):
    lake.build(churn, SETUPS[setup])
    for policy in (KEEP_HISTORY, KEEP_NOTHING):
        with unchanged(lake):
            lake.run("maintain", *policy)
        assert lake.live_files() == (4 if setup == "partitioned" else 1)
    lake.sql(f"INSERT INTO t {WIDE.format(600, 800)}")
    with unchanged(lake):
        stock.maintain(lake, steps=["merge"])


def test_an_encrypted_lake_stays_encrypted(lake):
    lake.options, lake.secret = ", ENCRYPTED", "SELECT 'httpfs brings the cipher'"
    lake.build(churn, SETUPS["plain"])
    with unchanged(lake):
        lake.run("maintain", *KEEP_HISTORY)
    assert lake.live_files() == 1
    assert all(path.read_bytes().endswith(b"PARE") for path in lake.files())


def test_an_updated_table_compacts_with_and_without_history(lake):
    lake.build(shapes.cdc, 30)
    with unchanged(lake):
        lake.run("maintain", *KEEP_HISTORY)
    assert lake.live_files() <= 6
    with unchanged(lake):
        lake.run("maintain", "--full", *KEEP_NOTHING)
    assert len(lake.files()) == 1


def test_inlined_updates_keep_their_history(any_lake):
    any_lake.build(shapes.trickle, 60)
    with unchanged(any_lake):
        any_lake.run("maintain", *KEEP_HISTORY)
    assert 1 <= any_lake.live_files() <= 3


def test_schema_versions_merge_and_survive_a_stock_checkpoint(lake):
    lake.build(shapes.evolving, 6)
    lake.sql("ALTER TABLE events ALTER user_id TYPE BIGINT", "ALTER TABLE events DROP url")
    lake.sql("ALTER TABLE events RENAME kind TO action", "ALTER TABLE events RENAME TO visits")
    for policy in (KEEP_HISTORY, KEEP_NOTHING):
        with unchanged(lake):
            lake.run("maintain", *policy)
    assert lake.live_files() == 1
    lake.sql("INSERT INTO visits FROM visits LIMIT 100")
    with unchanged(lake):
        stock.maintain(lake)


def test_added_files_merge_by_their_name_mapping(lake, tmp_path):
    lake.sql("CREATE TABLE t (k INT, s VARCHAR)")
    outside = [tmp_path / f"mine{i}.parquet" for i in range(3)]
    for i, path in enumerate(outside):
        columns = "'x' || range AS s, range::INT AS k" if i else "range::INT AS k, 'y' AS s"
        lake.sql(
            f"COPY (SELECT {columns} FROM range(30)) TO '{path}'",
            f"CALL ducklake_add_data_files('lake', 't', '{path}')",
        )
    with unchanged(lake):
        lake.run("maintain", *KEEP_NOTHING)
    assert lake.live_files() == 1
    assert all(path.exists() for path in outside), "files outside the data path are not ours"


def test_a_rewrite_keeps_old_snapshots_whole(lake):
    lake.build(shapes.two_files)
    lake.sql("DELETE FROM t WHERE k >= 70", "DELETE FROM t WHERE k = 60")
    version = lake.head()
    with unchanged(lake):
        lake.run("maintain", "--steps", "rewrite", "--rewrite-delete-threshold", "0.1")
        lake.run("maintain", "--steps", "flush")
    assert lake.value("SELECT count(end_snapshot) FROM meta.ducklake_data_file") == 1
    assert len(lake.sql("SELECT k FROM t AT (VERSION => 3) WHERE k >= 80")) == 20
    assert len(lake.sql(f"SELECT k FROM t AT (VERSION => {version})")) == 69


def test_target_file_size_bounds_the_outputs(lake):
    lake.build(shapes.append, 12, 60_000)
    lake.sql("DELETE FROM events WHERE id % 3 = 0")
    with unchanged(lake):
        flags = ("--target-file-size", "8MB", "--rewrite-delete-threshold", "0.2")
        lake.run("maintain", *KEEP_NOTHING, *flags)
    live = "SELECT file_size_bytes FROM meta.ducklake_data_file WHERE end_snapshot IS NULL"
    sizes = [size for (size,) in lake.sql(live)]
    assert len(sizes) <= 6 and max(sizes) <= 12_000_000


def test_struct_fields_evolve_inside_lists_and_maps(lake):
    shape = "STRUCT(a INT, b VARCHAR, c FLOAT)"
    statements = [f"CREATE TABLE t (s {shape}, l {shape}[], m MAP(INT, {shape}))"]
    for change, value in (
        (None, "{a: range, b: 'b', c: 0.1}"),
        ("ADD COLUMN {}.d INT DEFAULT 7", "{a: range, b: 'b', c: 0.2, d: 1}"),
        ("DROP COLUMN {}.b", "{a: range, c: 0.3, d: 2}"),
        ("RENAME COLUMN {}.a TO b", "{b: range, c: 0.4, d: 3}"),
    ):
        if change:
            statements += [
                f"ALTER TABLE t {change.format(p)}" for p in ("s", "l.element", "m.value")
            ]
        statements += [
            f"INSERT INTO t SELECT v, [v, NULL], MAP {{1: v}} FROM"
            f" (SELECT if(range = 1, NULL, {value}) AS v FROM range({count}))"
            for count in (20, 3)
        ]
    wider = "STRUCT(b BIGINT, c FLOAT, d INT)"
    for column, kind in (("s", wider), ("l", f"{wider}[]"), ("m", f"MAP(INT, {wider})")):
        statements.append(f"ALTER TABLE t ALTER {column} TYPE {kind}")
    lake.sql(*statements, "ALTER TABLE t ADD note VARCHAR DEFAULT 'it''s'")
    lake.sql("INSERT INTO t (note) SELECT 'new' FROM range(20)")
    compact_fully(lake)


def test_widened_columns_and_defaults_keep_their_values(lake):
    lake.sql(
        "CREATE TABLE t AS SELECT range::TINYINT AS k, 0.5::FLOAT AS f FROM range(20)",
        "INSERT INTO t VALUES (1, 0.25)",
        "ALTER TABLE t ALTER k TYPE BIGINT",
        "ALTER TABLE t ALTER f TYPE DOUBLE",
        "ALTER TABLE t ADD day DATE DEFAULT '2020-02-29'",
        "ALTER TABLE t ADD word VARCHAR DEFAULT 'NULL'",
        "ALTER TABLE t ADD nothing VARCHAR DEFAULT NULL",
        "ALTER TABLE t ADD bytes BLOB DEFAULT 'a\\x41'",
        "ALTER TABLE t ALTER day SET DEFAULT '2021-01-01'",
        "INSERT INTO t (k) FROM range(20)",
    )
    compact_fully(lake)


def test_sorted_outputs_follow_expressions_nulls_and_renames(lake):
    values = "SELECT range AS k, nullif(range * 7 % 11, 3) AS n FROM range({}, {})".format
    lake.sql(
        f"CREATE TABLE t AS {values(0, 50)}",
        f"INSERT INTO t {values(50, 55)}",
        "ALTER TABLE t SET SORTED BY (n DESC NULLS FIRST, (k % 5) ASC)",
        f"INSERT INTO t {values(55, 100)}",
        "DELETE FROM t WHERE k BETWEEN 10 AND 29",
        "UPDATE t SET n = n + 1 WHERE k % 3 = 0",
        "ALTER TABLE t RENAME n TO rank",
        f"INSERT INTO t {values(100, 120)}",
    )
    for policy in (KEEP_HISTORY, KEEP_NOTHING):
        with unchanged(lake):
            lake.run("maintain", *policy)
        ours = [path for path in data_files(lake) if len(path.stem.split("-")) == 7]
        assert ours
        for path in ours:
            k, n = (column.to_pylist() for column in pq.read_table(path).columns[:2])
            keys = [(y is not None, -(y or 0), x % 5) for x, y in zip(k, n, strict=True)]
            assert keys == sorted(keys)
    assert lake.live_files() == 1


def test_each_partitioning_of_a_table_merges_apart(lake):
    statements = ["CREATE TABLE t (k INT, at_ TIMESTAMP)"]
    for change in (
        "SET PARTITIONED BY (bucket(2, k))",
        "SET PARTITIONED BY (year(at_), month(at_))",
        "SET PARTITIONED BY (day(at_), hour(at_))",
        "RESET PARTITIONED BY",
    ):
        statements.append(f"ALTER TABLE t {change}")
        statements += [
            "INSERT INTO t SELECT range, if(range % 2, TIMESTAMP '1969-12-31 23:30', NULL)"
            f" FROM range({count})"
            for count in (30, 30, 4)
        ]
    lake.sql(*statements)
    compact_fully(lake, files=7)


def test_added_files_with_hive_folders_and_other_columns(lake, tmp_path):
    lake.sql("CREATE TABLE t (k BIGINT, s STRUCT(a INT, b VARCHAR)[], day DATE, note VARCHAR)")
    for i, day in enumerate(("2020-01-01", "2020-01-02", "2020-01-02")):
        path = tmp_path / f"day={day}" / f"{i}.parquet"
        path.parent.mkdir(exist_ok=True)
        nested = pa.list_(pa.struct([("b", pa.string()), ("z", pa.int8()), ("a", pa.int16())]))
        columns = {
            "extra": ["x", "y"],
            "s": pa.array([[{"a": i, "b": "b", "z": 1}, None], None], nested),
            "K": pa.array([i, None], pa.int32()),
        }
        pq.write_table(pa.table(columns | ({"note": ["n", None]} if i else {})), path)
        lake.sql(
            f"CALL ducklake_add_data_files('lake', 't', '{path}', hive_partitioning => true,"
            " allow_missing => true, ignore_extra_columns => true)"
        )
    lake.sql("DELETE FROM t WHERE k = 1", "ALTER TABLE t RENAME k TO key")
    compact_fully(lake)
    assert lake.value("SELECT count(mapping_id) FROM meta.ducklake_data_file") == 0


def test_many_encrypted_files_merge_with_inlined_rows_and_deletes(lake):
    lake.options, lake.secret = ", ENCRYPTED", "SELECT 'httpfs brings the cipher'"
    lake.sql(
        "CREATE TABLE t (k INT, big HUGEINT)",
        "BEGIN",
        *(f"INSERT INTO t SELECT range, 1 FROM range({i}, {i + 11})" for i in range(0, 1320, 11)),
        "COMMIT",
        "INSERT INTO t VALUES (-1, 1), (-2, 2)",
        "DELETE FROM t WHERE k IN (-1, 500)",
        "DELETE FROM t WHERE k < 22 AND k >= 1",
    )
    assert lake.live_files() > 100
    compact_fully(lake)
    assert all(path.read_bytes().endswith(b"PARE") for path in lake.files())


def test_parquet_options_hold_at_each_scope(lake):
    tables = ("main.plain", "s.inherits", "s.own")
    own = "schema => 's', table_name => 'own'"
    values = "SELECT range AS k, md5(range::VARCHAR) AS s FROM range(5000)"
    lake.sql(
        "CREATE SCHEMA s",
        *(f"CREATE TABLE {table} AS {values}" for table in tables),
        *(f"INSERT INTO {table} {values}" for table in tables),
        "CALL lake.set_option('parquet_compression', 'gzip')",
        "CALL lake.set_option('parquet_compression', 'zstd', schema => 's')",
        "CALL lake.set_option('parquet_compression_level', 9, schema => 's')",
        "CALL lake.set_option('parquet_row_group_size_bytes', '100KB', table_name => 'plain')",
        f"CALL lake.set_option('parquet_version', 2, {own})",
        f"CALL lake.set_option('parquet_row_group_size', 2048, {own})",
    )
    compact_fully(lake, files=3)
    found = {path.parent.name: pq.read_metadata(path) for path in lake.files()}
    first = {name: footer.row_group(0).column(0) for name, footer in found.items()}
    codecs = {name: chunk.compression for name, chunk in first.items()}
    assert codecs == {"plain": "GZIP", "inherits": "ZSTD", "own": "ZSTD"}
    assert [n for n, chunk in first.items() if "DELTA_BINARY_PACKED" in chunk.encodings] == ["own"]
    assert found["inherits"].num_row_groups == 1
    assert found["own"].num_row_groups >= 4 and found["plain"].num_row_groups >= 3


@pytest.mark.parametrize("name", ["flush", "rewrite"])
def test_an_output_above_the_target_is_split(lake, name):
    lake.options = f", DATA_INLINING_ROW_LIMIT {50_000 if name == 'flush' else 0}"
    lake.sql("CREATE TABLE t (k INT, s VARCHAR)")
    lake.sql("INSERT INTO t SELECT range, md5(range::VARCHAR) FROM range(20000)")
    lake.sql("DELETE FROM t WHERE k % 100 = 0")
    flags = ("--target-file-size", "200KB", "--rewrite-delete-threshold", "0.005")
    with unchanged(lake):
        lake.run("maintain", "--steps", name, *flags)
    sizes = [size for (size,) in lake.sql(f"SELECT file_size_bytes {LIVE}")]
    assert 3 <= len(sizes) <= 8 and max(sizes) <= 300_000


def test_row_ids_do_not_blow_up_the_outputs_of_a_narrow_table(lake):
    lake.sql(
        "CREATE TABLE t (k TINYINT)",
        *["INSERT INTO t SELECT hash(range) % 100 FROM range(30000)"] * 12,
        "DELETE FROM t WHERE k = 0",
    )
    for _ in range(2):
        with unchanged(lake, most=3):
            lake.run("maintain", *KEEP_NOTHING, "--target-file-size", "300KB")
        sizes = [size for (size,) in lake.sql(f"SELECT file_size_bytes {LIVE}")]
        assert max(sizes) <= 450_000, sizes


def test_a_hot_row_keeps_its_versions_without_a_file_for_each(lake):
    lake.sql("CREATE TABLE t (k INT, n INT)", "INSERT INTO t VALUES (1, 0), (2, 0)")
    lake.sql(*["UPDATE t SET n = n + 1 WHERE k = 1"] * 30)
    with unchanged(lake):
        lake.run("maintain", *KEEP_HISTORY)
    assert 1 <= lake.live_files() <= 2
    with unchanged(lake):
        lake.run("maintain", *KEEP_NOTHING)
    assert (lake.live_files(), lake.inlined_rows()) == (1, 0)


def test_stock_flush_and_merge_alternate_with_dredge(lake):
    lake.sql("CREATE TABLE t (k INT)")
    for turn in range(3):
        lake.sql(
            f"INSERT INTO t FROM range({turn * 100}, {turn * 100 + 30})",
            f"INSERT INTO t FROM range({turn * 100 + 30}, {turn * 100 + 35})",
            f"DELETE FROM t WHERE k IN ({turn}, {turn * 100 + 31})",
        )
        stock.maintain(lake, steps=["flush", "merge"])
        with unchanged(lake):
            lake.run("maintain", *KEEP_HISTORY)
        assert lake.live_files() == 1
