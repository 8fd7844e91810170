"""What dredge cannot decode, or does not know, passes through a backup as it is."""

from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
from conftest import CATALOGS
from formats import as_1_1, catalog_sql, to_1_0
from restoring import lake_in, restore

SERVED = [kind for kind in CATALOGS if kind != "duckdb"]
COMPACT = ("--steps", "flush,merge")  # a restored lake is on hold
INLINED = "ducklake_inlined_data_1_1"
FORTY_TWO = r"'\x01\x00\x00\x14\x2A\x00\x00\x00'::BLOB"
AN_OBJECT = r"'\x01\x01\x00\x01a\x02\x01\x00\x00\x05\x14\x01\x00\x00\x00'::BLOB"
VARIANTS = "SELECT k, v::VARCHAR, variant_typeof(v) FROM t WHERE v IS NOT NULL ORDER BY k"
WANTED_VARIANTS = [(1, "42", "INT32"), (2, "{'a': 1}", "OBJECT(a)")]


def codes(report):
    return [finding["code"] for finding in report["findings"]]


def with_inlined_variants(lake, *more):
    """Outside DuckDB, format 1.1 inlines a VARIANT as Parquet's metadata and value bytes."""
    values = ", ".join([f"(1, {FORTY_TWO}), (2, {AN_OBJECT}), (3, NULL)", *more])
    lake.sql("CREATE TABLE t (k INT, v BLOB)", f"INSERT INTO t VALUES {values}")
    catalog_sql(
        lake,
        "UPDATE ducklake_column SET column_type = 'variant' WHERE column_name = 'v'",
        "DELETE FROM ducklake_table_column_stats WHERE column_id = 2",
    )


@pytest.mark.sampled(3)
@pytest.mark.parametrize("kind", SERVED)
def test_inlined_variants_pass_through_a_duckdb_catalog_and_a_flush(kind, new_lake, tmp_path):
    source, middle, target = new_lake(kind, "a"), new_lake("duckdb", "b"), new_lake(kind, "c")
    with_inlined_variants(source)
    with as_1_1(source):
        source.run("backup", "--repo", tmp_path / "first")
    restore(tmp_path / "first", middle)
    middle.run("backup", "--repo", tmp_path / "second")
    restore(tmp_path / "second", target)
    target.run("maintain", *COMPACT)
    for lake in (middle, target):
        to_1_0(lake)
        assert lake.sql(VARIANTS) == WANTED_VARIANTS
        assert lake.value("SELECT count(*) FROM t") == 3
    assert target.inlined_rows() == 0


@pytest.mark.sampled(3)
@pytest.mark.parametrize("kind", SERVED)
def test_a_damaged_variant_stays_as_it_is(kind, new_lake, repo):
    source, target = new_lake(kind, "source"), new_lake(kind, "target")
    with_inlined_variants(source, r"(4, '\x01\x00\x00\xFF'::BLOB)")
    stored = f"SELECT k, v FROM {INLINED} ORDER BY k"
    before = catalog_sql(source, stored)
    with as_1_1(source):
        source.run("backup", "--repo", repo)
    restore(repo, target)
    assert catalog_sql(target, stored) == before
    assert "restore into SQLite" in restore(repo, new_lake("duckdb", "file"), expect=1).stderr
    target.run("maintain", *COMPACT, expect=3)
    assert catalog_sql(target, stored) == before[3:]


@pytest.mark.sampled(3)
@pytest.mark.parametrize("kind", SERVED)
def test_an_unreadable_row_is_reported_kept_and_left_inlined(kind, new_lake, repo):
    source = new_lake(kind, "source")
    source.sql(
        "CREATE TABLE t (k INT, s STRUCT(day DATE), note VARCHAR)",
        "INSERT INTO t SELECT range, {day: NULL}, 'ü' FROM range(3)",
        "CREATE TABLE u AS SELECT 1 AS k",
    )
    catalog_sql(source, f"UPDATE {INLINED} SET s = '{{day: never}}' WHERE k = 1")
    stored = f"SELECT * FROM {INLINED} ORDER BY k"
    before = catalog_sql(source, stored)
    report = source.report("check", expect=3)
    assert codes(report) == ["bad-inlined-rows"]
    assert "column s of row id 1" in report["findings"][0]["message"]
    source.run("backup", "--repo", repo)
    same, other = new_lake(kind, "same"), new_lake("duckdb", "other")
    restore(repo, same)
    assert catalog_sql(same, stored) == before
    restore(repo, other, "--snapshot", 2)
    retype = f"ALTER TABLE {INLINED} ALTER s TYPE STRUCT(day DATE)"
    for lake, tables, mending in ((same, 2, ()), (other, 1, (retype,))):
        done = lake.run("maintain", *COMPACT, expect=3)
        assert "1 inlined row of" in done.stdout + done.stderr
        assert (lake.inlined_rows(), lake.live_files()) == (1, tables)
        catalog_sql(lake, f"UPDATE {INLINED} SET s = '{{day: 2026-01-02}}'", *mending)
        assert lake.sql("SELECT k, s.day::VARCHAR, note FROM t ORDER BY k") == [
            (0, None, "ü"),
            (1, "2026-01-02", "ü"),
            (2, None, "ü"),
        ]


def test_text_that_is_not_utf_8_comes_back(new_lake, repo):
    source, target = new_lake("sqlite", "source"), new_lake("sqlite", "target")
    source.sql("CREATE TABLE t (s VARCHAR)", "INSERT INTO t VALUES ('ü'), ('x')")
    catalog_sql(source, f"UPDATE {INLINED} SET s = CAST(x'ff' AS TEXT) WHERE s = 'x'")
    source.run("backup", "--repo", repo)
    restore(repo, target)
    stored = f"SELECT hex(s), typeof(s) FROM {INLINED} ORDER BY 1"
    assert catalog_sql(target, stored) == [("C3BC", "text"), ("FF", "text")]
    assert codes(target.report("check", expect=3)) == ["bad-inlined-rows"]


@pytest.mark.sampled(3)
@pytest.mark.parametrize("kind", CATALOGS)
def test_unknown_tables_columns_and_types_come_back(kind, new_lake, repo):
    source, target = new_lake(kind, "source"), new_lake(kind, "target")
    source.sql("CREATE TABLE t (k INT, s VARCHAR)", "INSERT INTO t VALUES (1, 'ü')")
    catalog_sql(
        source,
        "UPDATE ducklake_column SET column_type = 'novel' WHERE column_name = 's'",
        "ALTER TABLE ducklake_table ADD COLUMN weight REAL",
        "UPDATE ducklake_table SET weight = 0.1",
        "CREATE TABLE ducklake_later (n INTEGER, price NUMERIC(10, 2), day DATE, note TEXT)",
        "INSERT INTO ducklake_later VALUES (1, 2.50, '2026-01-02', 'ü'), (NULL, 3, NULL, '')",
    )
    assert codes(source.report("check")) == ["unknown-type"]
    source.run("backup", "--repo", repo)
    restore(repo, target)
    for query in (
        "SELECT * FROM ducklake_later",
        "SELECT weight FROM ducklake_table",
        f"SELECT * FROM {INLINED}",
    ):
        assert catalog_sql(target, query) == catalog_sql(source, query)


@pytest.mark.sampled(3)
@pytest.mark.parametrize("home", ["plain", "region=us/day=0"])
def test_hive_values_survive_another_data_path(home, tmp_path, repo):
    (tmp_path / "region=eu").mkdir()
    source = lake_in(tmp_path / "region=eu")
    source.sql("CREATE TABLE t (k BIGINT, region VARCHAR, day INT)")
    inside, outside = Path(source.data, "main/t"), tmp_path / "in"
    folders = (
        inside / "day=1",
        inside / "region=no/day=2",
        outside / "region=a=b/region=a%20b/day=3",
    )
    for k, folder in enumerate(folders):
        folder.mkdir(parents=True)
        pyarrow.parquet.write_table(pyarrow.table({"k": [k]}), folder / "part.parquet")
        source.sql(f"CALL ducklake_add_data_files('lake', 't', '{folder}/part.parquet')")
    wanted = [(0, "eu", 1), (1, "eu", 2), (2, "a b", 3)]
    assert source.sql("FROM t ORDER BY k") == wanted
    source.run("backup", "--repo", repo)
    target = lake_in(tmp_path / home)
    restore(repo, target)
    assert target.sql("FROM t ORDER BY k") == wanted
    target.run("maintain", *COMPACT)
    assert target.sql("FROM t WHERE region <> 'us' ORDER BY k") == wanted
