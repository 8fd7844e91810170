"""Every type survives a flush and a merge, whichever way its catalog stores inlined values."""

import re

import pytest
from lake import KEEP_HISTORY, KEEP_NOTHING, literal, quoted
from oracle import unchanged

TIMESTAMPS = ("1969-12-31 23:59:59.123456", "2262-01-01 00:00:00")
VALUES = {
    "BOOLEAN": ("true", "false"),
    **{
        name: (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
        for name, bits in (("TINYINT", 8), ("SMALLINT", 16), ("INTEGER", 32), ("BIGINT", 64))
    },
    **{
        name: (0, 2**bits - 1)
        for name, bits in (("UTINYINT", 8), ("USMALLINT", 16), ("UINTEGER", 32), ("UBIGINT", 64))
    },
    "HUGEINT": (-(2**70), 5),
    "UHUGEINT": (2**70, 5),
    "FLOAT": ("nan", "-inf", "0.1", "3.4e38"),
    "DOUBLE": ("nan", "inf", "0.30000000000000004", "1e-300"),
    "DECIMAL(4, 1)": ("-999.9", "0.1"),
    "DECIMAL(38, 10)": ("-1234567890123456789012345678.0123456789", "0.0000000001"),
    "DATE": ("infinity", "0044-03-15 (BC)", "12345-01-01"),
    "TIME": ("00:00:00", "23:59:59.999999"),
    "TIMETZ": ("12:00:00+00", "00:00:01.5+00"),
    "TIMESTAMP": (*TIMESTAMPS, "-infinity"),
    "TIMESTAMP_S": TIMESTAMPS,
    "TIMESTAMP_MS": TIMESTAMPS,
    "TIMESTAMP_NS": ("1969-12-31 23:59:59.123456789", "2262-01-01 00:00:00"),
    "TIMESTAMPTZ": ("2026-03-29 02:30:00+05:30", "infinity"),
    "INTERVAL": ("1 year 2 days 00:00:03.004", "0 seconds"),
    "VARCHAR": ("", "NULL", 'it\'s \\x41 "ü"\n', "007"),
    "BLOB": ("", "\\x00\\xFF\\x5C'", "z"),  # DuckLake's = misses the second in any file
    "UUID": ("00000000-0000-0000-0000-000000000001", "ffffffff-ffff-ffff-ffff-ffffffffffff"),
    "JSON": ('{"a": [1,  null]}', "null"),
    "VARCHAR[]": ("['a, b', NULL, 'NULL', '', ' [x] ']", "[]"),
    'STRUCT("a b" DOUBLE, c BLOB)': ("{'a b': 0.5, 'c': x}", "{'a b': NULL, 'c': NULL}"),
    "MAP(VARCHAR, DATE[])": ("{'k=1'=[2020-01-01, NULL]}", "{}"),
}


def row(turn, types=VALUES):
    """One value of each type. The fifth row is all NULL."""
    values = (
        f"{literal(some[turn % len(some)]) if turn < 4 else 'NULL'}::{kind}"
        for kind, some in types.items()
    )
    return f"({', '.join(values)})"


@pytest.mark.every_catalog
def test_every_type_is_flushed_and_merged(any_lake):
    # On PostgreSQL, DuckLake itself cannot read inlined rows whose column names hold quotes.
    odd = " o.ü" if any_lake.catalog.startswith("postgres:") else ' "o\'dd".ü'
    columns = ", ".join(f"{quoted(str(i) + odd)} {kind}" for i, kind in enumerate(VALUES))
    insert = "INSERT INTO t SELECT v.* FROM (VALUES " + ", ".join(map(row, range(5))) + ") v"
    any_lake.sql(f"CREATE TABLE t ({columns})", insert, f"{insert}, range(3)")
    assert (any_lake.inlined_rows(), any_lake.live_files()) == (5, 1)
    with unchanged(any_lake):
        any_lake.run("maintain", *KEEP_HISTORY)
    assert (any_lake.inlined_rows(), any_lake.live_files()) == (0, 1)


PLAIN_TYPE = re.compile(r"U?(TINY|SMALL|BIG)INT|U?INTEGER|BOOLEAN|DECIMAL.*|UUID|TIME|VARCHAR|BLOB")
PLAIN_VALUES = {
    **{kind: some for kind, some in VALUES.items() if PLAIN_TYPE.fullmatch(kind)},
    "FLOAT": ("-0.1", "16777216"),
    "DOUBLE": ("0.30000000000000004", "-1e-300"),
    "DATE": ("1969-12-31", "9999-12-31"),
    "TIMESTAMP": TIMESTAMPS,
    "TIMESTAMPTZ": ("2026-03-29 02:30:00.5+05:30", "1900-01-01 00:00:00+00"),
}


def test_a_few_plain_rows_get_the_types_and_statistics_of_ducklakes_own_file(any_lake):
    """They are flushed without DuckDB. One unusual value sends its table through DuckDB."""
    columns = ", ".join(f"c{i} {kind}" for i, kind in enumerate(PLAIN_VALUES))
    rows = ", ".join(row(turn, PLAIN_VALUES) for turn in range(5))
    insert = f"INSERT INTO t SELECT v.* FROM (VALUES {rows}) v"
    any_lake.sql(
        *(f"CREATE TABLE t ({columns})", insert, f"{insert}, range(3)"),
        "CREATE TABLE unusual AS FROM (VALUES (1.5::DOUBLE), ('nan')) v(x)",
        "CREATE TABLE updated AS SELECT range AS k, 0 AS v FROM range(3)",
        "UPDATE updated SET v = 1 WHERE k < 2",
        "DELETE FROM updated WHERE k = 1",
    )
    with unchanged(any_lake):
        any_lake.run("maintain", "--steps", "flush")
    assert any_lake.inlined_rows() == 0
    bounds = any_lake.sql(
        "SELECT count(*), count(DISTINCT (min_value, max_value, contains_nan))"
        " FROM meta.ducklake_file_column_stats JOIN meta.ducklake_table USING (table_id)"
        " WHERE table_name = 't' GROUP BY column_id"
    )
    assert bounds == [(2, 1)] * len(PLAIN_VALUES)
    schemas = any_lake.sql(
        "SELECT count(*) FROM (SELECT DISTINCT * EXCLUDE (file_name)"
        f" FROM parquet_schema({literal(any_lake.data + 'main/t/*.parquet')}) WHERE name ^@ 'c')"
    )
    assert schemas == [(len(PLAIN_VALUES),)]


def test_text_with_a_nul_and_columns_with_duckdbs_own_names(any_lake):
    text = "['a', 'b' || chr(0) || 'c', 'd'][1 + range % 3]"
    insert = f"INSERT INTO t SELECT {text}, range, 1, 'f' FROM range({{}})".format
    any_lake.sql(
        "CREATE TABLE t (c1 VARCHAR, file_row_number INT, file_index INT, filename VARCHAR)",
        *map(insert, (3, 20, 20)),
        "DELETE FROM t WHERE file_row_number = 1",
    )
    for policy in (KEEP_HISTORY, KEEP_NOTHING):
        with unchanged(any_lake):
            any_lake.run("maintain", *policy)
        assert (any_lake.inlined_rows(), any_lake.live_files()) == (0, 1)


def test_values_that_parquet_cannot_hold_stay_inlined(any_lake):
    any_lake.sql(
        "CREATE TABLE t (big HUGEINT, span INTERVAL, clock TIMETZ)",
        f"INSERT INTO t VALUES (1, '1 day', '12:00:00+00'), ({2**100 + 1}, NULL, NULL),"
        " (NULL, '1 microsecond', NULL), (NULL, NULL, '12:00:00+02')",
        "CREATE TABLE negative (span INTERVAL)",
        "INSERT INTO negative VALUES ('-1 day 2 hours')",
    )
    with unchanged(any_lake):
        done = any_lake.run("maintain", *KEEP_NOTHING)
    assert "3 rows stay inlined" in done.stdout + done.stderr
    assert (any_lake.inlined_rows(), any_lake.live_files()) == (4, 1)


def test_variants_merge_however_they_were_shredded(lake):
    values = ("range", "'s' || range", "{a: range, b: [1.5]}", "{a: 'x', c: DATE '2020-01-01'}")
    lake.sql(
        "CREATE TABLE t (k INT, v VARIANT)",
        *(
            f"INSERT INTO t SELECT range, if(range = 1, NULL, ({value})::VARIANT) FROM range(20)"
            for value in values
        ),
        "DELETE FROM t WHERE k = 2",
    )
    probe = "SELECT count(*) FROM t WHERE v.a::VARCHAR = '3'"
    for policy in (KEEP_HISTORY, KEEP_NOTHING):
        with unchanged(lake):
            lake.run("maintain", *policy)
        assert (lake.live_files(), lake.value(probe)) == (1, 1)


def test_geometries_merge_and_keep_their_bounding_box(any_lake):
    insert = "INSERT INTO t SELECT format('POINT({{}} {})', range)::GEOMETRY FROM range({})".format
    any_lake.sql("CREATE TABLE t (g GEOMETRY)", insert(1, 20), insert(5, 30), insert(-2, 3))
    with unchanged(any_lake):
        any_lake.run("maintain", *KEEP_HISTORY)
    assert (any_lake.inlined_rows(), any_lake.live_files()) == (0, 1)
    box = "[extra_stats->>'$.bbox.xmax', extra_stats->>'$.bbox.ymin']::DOUBLE[]"
    assert any_lake.sql(f"SELECT {box} FROM meta.ducklake_file_column_stats") == [([29, -2],)]


def test_nanosecond_times_stay_readable_by_duckdb_1_5(lake):
    lake.sql(
        "CREATE TABLE t AS FROM range(20) r(k)",
        "INSERT INTO t FROM range(20, 40)",
        "ALTER TABLE t ADD clock TIME_NS",
        "INSERT INTO t VALUES (40, '00:00:00.000000001'), (41, '01:02:03.000004'), (42, NULL)",
        "ALTER TABLE t ADD clocks TIME_NS[]",
        "INSERT INTO t VALUES (43, '23:59:59.999999999', ['00:00:00.000000002', NULL])",
    )
    values = "SELECT rowid, k, clock::VARCHAR, clocks::VARCHAR FROM t ORDER BY 1"
    before = lake.sql(values)
    lake.run("maintain", *KEEP_NOTHING)
    assert lake.sql(values) == before
    assert lake.value("SELECT k FROM t WHERE clock = '00:00:00.000000001'") == 40
    assert lake.inlined_rows() == 0
    assert lake.live_files() < 4
    lake.run("check", "--deep")
