"""A lake is restored from each kind of catalog into the next, and DuckLake reads and writes it."""

from pathlib import Path

import pytest
from conftest import CATALOGS
from formats import as_1_1, catalog_sql, to_1_0
from lake import Lake, dredge, quoted, rows
from oracle import content, snapshot_ids
from restoring import history, restore
from test_types import VALUES, row

INSERT_EVERY_TYPE = f"INSERT INTO types SELECT v.* FROM (VALUES {', '.join(map(row, range(5)))}) v"
ODD_VALUES = f"""INSERT INTO odd VALUES
    ('a' || chr(0) || 'b', {2**100 + 1}, '-1 day 1 microsecond', '12:00:00+02', '-0.0',
     [{{a: 'x''y\\', b: ['nan'::DOUBLE]}}]),
    ('\\N', {-(2**127) + 1}, '-14 months -3 days 100 hours', '24:00:00-15:59', '5e-324',
     [NULL])"""
DESCRIPTIONS = (
    "FROM few ORDER BY ALL",
    "SELECT twice(4)",
    "SELECT table_name, comment FROM duckdb_tables() WHERE database_name = 'lake' ORDER BY ALL",
    "SELECT table_name, column_name, data_type, comment, column_default, is_nullable"
    " FROM duckdb_columns() WHERE database_name = 'lake' ORDER BY ALL",
    "SELECT s::VARCHAR FROM lake.snapshots() s ORDER BY snapshot_id",
    "FROM lake.options() WHERE option_name <> 'data_path' ORDER BY ALL",
    "SELECT c::VARCHAR FROM lake.table_changes('parts', 1, 4) c ORDER BY ALL",
)


def every_feature(lake):
    columns = ", ".join(f"{quoted(f'{i} ü')} {kind}" for i, kind in enumerate(VALUES))
    lake.sql(
        "BEGIN",
        "CREATE TABLE parts (k INT NOT NULL, day DATE DEFAULT '2020-01-01')",
        "ALTER TABLE parts SET PARTITIONED BY (year(day))",
        f"CREATE TABLE types ({columns})",
        "CREATE SCHEMA other",
        "CREATE TABLE other.t AS FROM range(30)",
        "CREATE TABLE odd (text VARCHAR, big HUGEINT, span INTERVAL, clock TIMETZ, tiny DOUBLE,"
        " deep STRUCT(a VARCHAR, b DOUBLE[])[])",
        "COMMIT",
        "BEGIN",
        "INSERT INTO parts SELECT range, make_date(2020 + range % 2, 1, 1) FROM range(100)",
        INSERT_EVERY_TYPE,
        ODD_VALUES,
        "CALL lake.set_commit_message('ann', 'it''s \\ ü', extra_info => '{}')",
        "COMMIT",
        "DELETE FROM parts WHERE k = 3",
        "DELETE FROM parts WHERE k % 2 = 0 AND k < 60",
        "BEGIN",
        "CREATE VIEW few AS FROM parts WHERE k < 9",
        "CREATE MACRO twice(x) AS 2 * x",
        "COMMENT ON TABLE parts IS 'by year'",
        "COMMENT ON COLUMN parts.k IS 'the key'",
        'DELETE FROM types WHERE NOT "0 ü"',
        "COMMIT",
        "ALTER TABLE odd ADD COLUMN later INT DEFAULT 7",
        "CALL lake.set_option('parquet_compression', 'zstd', table_name => 'parts')",
    )


def described(lake):
    with lake.open() as db:
        before_deletes, head = 2, snapshot_ids(db)[-1]
        said = [rows(db, query) for query in DESCRIPTIONS]
        return content(db, before_deletes), content(db, head), said


def present(lake):
    with lake.open() as db:
        return content(db, snapshot_ids(db)[-1])


def write_more(lake):
    lake.sql(
        "BEGIN",
        # Outside a DuckDB catalog, DuckLake itself garbles a blob in an inlined struct.
        INSERT_EVERY_TYPE.replace("''c'': x", "''c'': NULL"),
        ODD_VALUES.replace("odd", "odd (text, big, span, clock, tiny, deep)"),
        "INSERT INTO parts (k) FROM range(100, 130)",
        "COMMIT",
        "DELETE FROM parts WHERE k IN (5, 101)",
        "UPDATE odd SET later = 8 WHERE big > 0",
    )


@pytest.mark.parametrize("kind", CATALOGS)
def test_every_feature_leaves_and_reaches_every_catalog(kind, new_lake, tmp_path):
    source = new_lake(kind, "source")
    every_feature(source)
    assert source.inlined_rows() == 7
    source.run("backup", "--repo", tmp_path / "repo")
    wanted = described(source)
    # A backup is laid out alike for every source, so one target for each covers every path.
    target = new_lake(CATALOGS[CATALOGS.index(kind) - 1], "target")
    restore(tmp_path / "repo", target)
    assert described(target) == wanted
    target.run("check", "--deep")
    write_more(source)
    write_more(target)
    assert present(target) == present(source)


def test_format_1_1_stays_1_1(new_lake, tmp_path):
    source, target = new_lake("sqlite", "source"), new_lake(CATALOGS[-1], "new")
    source.sql("CREATE TABLE t AS FROM range(50)", "INSERT INTO t VALUES (-1)")
    wanted = history(source)
    with as_1_1(source):
        catalog_sql(source, "UPDATE ducklake_file_column_stats SET min_is_exact = true")
        source.run("backup", "--repo", tmp_path / "repo")
        restore(tmp_path / "repo", target)
    exact = "SELECT count(*) FROM ducklake_file_column_stats WHERE min_is_exact"
    assert catalog_sql(target, exact) == [(1,)]
    target.run("check", "--deep")
    to_1_0(target)
    assert history(target) == wanted


def test_an_encrypted_lake_needs_its_passphrase(new_lake, tmp_path):
    cipher = {"options": ", ENCRYPTED", "secret": "SELECT 'httpfs brings the cipher'"}
    source = new_lake("duckdb", "source", env={"DREDGE_PASSPHRASE": "right"}, **cipher)
    source.sql("CREATE TABLE t AS FROM range(50)", "INSERT INTO t FROM range(50, 100)")
    source.run("maintain")
    source.run("backup", "--repo", tmp_path / "repo")
    target = new_lake(CATALOGS[-1], "new", **cipher)
    for target.env in ({}, {"DREDGE_PASSPHRASE": "wrong"}):
        assert "passphrase" in restore(tmp_path / "repo", target, expect=(1, 2)).stderr
    assert not Path(target.data).exists()
    target.env = source.env
    restore(tmp_path / "repo", target, "--snapshot", 1)
    assert target.sql("SELECT count(*), max(range) FROM t") == [(50, 49)]
    assert all(path.read_bytes().endswith(b"PARE") for path in target.files())
    dredge("drill", "--repo", tmp_path / "repo", env=source.env)


@pytest.mark.occasional(2)
def test_inlined_variants_need_a_duckdb_catalog(lake, new_lake, tmp_path):
    lake.sql("CREATE TABLE t (v VARIANT)", "INSERT INTO t VALUES ({a: 1}::VARIANT)")
    lake.run("backup", "--repo", tmp_path / "repo")
    inlined, flushed = new_lake("duckdb", "inlined"), new_lake("sqlite", "flushed")
    restore(tmp_path / "repo", inlined)
    assert "cannot inline the column v" in restore(tmp_path / "repo", flushed, expect=1).stderr
    lake.run("maintain", "--steps", "flush")
    lake.run("backup", "--repo", tmp_path / "repo")
    restore(tmp_path / "repo", flushed)
    for target in (inlined, flushed):
        more = "INSERT INTO t VALUES ({a: 2}::VARIANT)"
        assert target.sql(more, "SELECT sum(v.a::INT) FROM t") == [(3,)]


@pytest.mark.parametrize("kind", sorted({"duckdb", "postgres"}.intersection(CATALOGS)))
def test_nanosecond_times_leave_sqlite(kind, new_lake, tmp_path):
    source, lake = new_lake("sqlite", "source"), new_lake(kind, "target")
    source.sql("CREATE TABLE t AS SELECT '00:00:00.000000001'::TIME_NS AS clock")
    source.run("backup", "--repo", tmp_path / "repo")
    restore(tmp_path / "repo", lake)
    assert lake.value("SELECT clock::VARCHAR FROM t") == "00:00:00.000000001"


@pytest.mark.parametrize("kind", sorted({"duckdb", "postgres"}.intersection(CATALOGS)))
def test_a_metadata_schema_is_created(kind, lake, new_lake, tmp_path):
    lake.sql("CREATE TABLE t AS FROM range(50)")
    lake.run("backup", "--repo", tmp_path / "repo")
    target = new_lake(kind, "new", options=", METADATA_SCHEMA 'My lake'")
    restore(tmp_path / "repo", target, "--metadata-schema", "My lake")
    target.sql("INSERT INTO t VALUES (50)")
    assert target.value("SELECT count(*) FROM t") == 51
    target.run("backup", "--metadata-schema", "My lake", "--repo", tmp_path / "second")
    rival = Lake(f"{tmp_path}/rival.ducklake", target.data)
    assert "still exists" in restore(tmp_path / "second", rival, expect=2).stderr
