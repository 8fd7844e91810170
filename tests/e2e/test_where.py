"""Conditions on rows, and what status and check say of a table's order."""

import pytest
from lake import KEEP_HISTORY
from oracle import unchanged

LIVE = "SELECT path FROM meta.ducklake_data_file WHERE end_snapshot IS NULL"


def live_paths(lake):
    return {path for (path,) in lake.sql(LIVE)}


def paths_of(lake, query):
    return {path.rsplit("/", 1)[1] for (path,) in lake.sql(f"SELECT DISTINCT filename {query}")}


def days(lake):
    """Two files for each of four days, and a table without that column."""
    insert = "INSERT INTO t SELECT range, DATE '2026-01-01' + (range % 4)::INT FROM range(200)"
    lake.sql(
        "CREATE TABLE t (k INT, day DATE)",
        "ALTER TABLE t SET PARTITIONED BY (day)",
        *[insert] * 2,
        "CREATE TABLE other AS FROM range(50)",
        "INSERT INTO other FROM range(50)",
    )


def test_full_takes_only_the_files_that_may_match(any_lake):
    days(any_lake)
    any_lake.sql("DELETE FROM t WHERE k < 100")
    others = paths_of(any_lake, "FROM other")
    spared = others | paths_of(any_lake, "FROM t WHERE day < '2026-01-03'")
    full = ("maintain", "--full", "--where", "day >= '2026-01-03'", *KEEP_HISTORY)
    with unchanged(any_lake):
        report = any_lake.run(*full, "--json")
    assert "day >=" not in report.stdout
    names = {path.rsplit("/", 1)[-1] for path in live_paths(any_lake)}
    assert spared < names and len(names - spared) == 2


LONG = "repeat('z', 300)"
EDGES = (  # a file each
    "1, 0.1, 'a', '2023-12-31 23:30:00+00'",
    "9007199254740993, 'nan', '07', '2024-01-01 00:00:00+00'",
    f"NULL, 2, {LONG} || 'b', 'infinity'",
    "5, NULL, 'A', NULL",
)


def files_read(lake, where):
    """Which `n` have their file rewritten."""
    said = lake.run("maintain", "--full", "--where", where, "--dry-run", "--json").stdout
    files = lake.sql("SELECT DISTINCT n, parse_filename(filename) FROM t")
    return "".join(sorted(str(n) for n, name in files if name in said))


def with_a_dead_row_each(lake, *statements):
    lake.sql(
        "CALL lake.set_option('data_inlining_row_limit', 0)",
        *statements,
        "DELETE FROM t WHERE dead",
    )


@pytest.mark.parametrize(
    ("change", "cases"),
    [
        (
            "SELECT 1",
            {
                "i = 1 OR i IS NULL": "02",
                "NOT (i < 5) AND ts IS NOT NULL": "1",
                "i = 9007199254740992::DOUBLE": "1",
                "f > 5": "1",
                "f = 0.1": "01",
            },
        ),
        (
            "SELECT 1",
            {
                f"s = {LONG} || 'b'": "2",
                "s = 'a' COLLATE nocase": "0123",
                "s = 7": "0123",
                "ts >= '2024-01-01'": "12",
                "year(ts) = 2023": "02",
            },
        ),
        (
            "ALTER TABLE t ALTER f TYPE DOUBLE; ALTER TABLE t RENAME i TO j;"
            " ALTER TABLE t ADD i INT DEFAULT 7",
            {"f = 0.1::FLOAT": "0123", "j BETWEEN 2 AND 6": "3", "i = 7": "0123"},
        ),
        (
            "USE memory; UPDATE meta.ducklake_file_column_stats SET max_value = NULL"
            " WHERE min_value = '5'; UPDATE meta.ducklake_file_column_stats"
            " SET min_value = 'z', max_value = 'z' WHERE min_value LIKE 'zz%'",
            {"i = 6": "3", "s = 'zz'": "2"},
        ),
    ],
    ids=("numbers", "text-and-time", "changed-columns", "poor-statistics"),
)
@pytest.mark.sqlite
@pytest.mark.sampled(2)
def test_statistics_rule_out_only_what_is_certain(lake, change, cases):
    with_a_dead_row_each(
        lake,
        "CREATE TABLE t (n INT, dead BOOL, i BIGINT, f FLOAT, s VARCHAR, ts TIMESTAMPTZ)",
        *(
            f"INSERT INTO t VALUES ({n}, false, {row}), ({n}, true, {row})"
            for n, row in enumerate(EDGES)
        ),
    )
    lake.sql(change)
    assert {where: files_read(lake, where) for where in cases} == cases


@pytest.mark.sqlite
def test_partition_values_rule_files_out(lake):
    with_a_dead_row_each(
        lake,
        "CREATE TABLE t (n INT, dead BOOL, k INT, ts TIMESTAMP)",
        "ALTER TABLE t SET PARTITIONED BY (bucket(16, k), month(ts))",
        "INSERT INTO t SELECT n, dead, n, make_date(2026, n::INT, 1)"
        " FROM range(1, 4) r(n), unnest([true, false]) u(dead)",
    )
    lake.tamper("DELETE FROM meta.ducklake_file_column_stats")
    assert files_read(lake, "k = 3") == "3"
    assert files_read(lake, "month(ts) > 1") == "23"


def test_a_bad_condition_changes_nothing(lake):
    days(lake)
    before = lake.state()
    for flags in (
        ("--where", "k = 1"),
        ("--full", "--where", "private = 1"),
        ("--full", "--where", "k"),
        ("--full", "--where", ""),
        ("--full", "--where", "day = 'private'"),
        ("--full", "--where", "k = 1", "--engine", "duckdb"),
    ):
        said = lake.run("maintain", *flags, "--keep-last", 9, expect=2).stderr
        assert "--where" in said and "private" not in said
    assert lake.state() == before


def test_check_warns_of_rows_that_buckets_hide(any_lake):
    any_lake.sql("CREATE TABLE t AS SELECT range AS k FROM range(100)")
    any_lake.sql("ALTER TABLE t SET PARTITIONED BY (bucket(4, k))", "INSERT INTO t FROM range(50)")
    (finding,) = any_lake.report("check")["findings"]
    assert (finding["code"], finding["table"]) == ("hidden-by-buckets", "main.t")
    assert "after 1 of" in finding["message"]


def test_status_shows_how_far_files_overlap(lake):
    ranges = ((0, 100), (50, 150), (60, 70), (500, 600))
    lake.sql(
        "CREATE TABLE plain AS FROM range(50)",
        "CREATE TABLE t (k BIGINT)",
        "ALTER TABLE t SET SORTED BY (k)",
        *(f"INSERT INTO t FROM range({low}, {high + 1})" for low, high in ranges),
        "ALTER TABLE plain SET PARTITIONED BY (bucket(2, range))",
    )
    fields = ("overlapping_files", "overlap_depth", "misplaced_files", "hidden_files")
    tables = {t["name"]: [t[f] for f in fields] for t in lake.report("status")["tables"]}
    assert tables == {"main.t": [3, 3, 0, 0], "main.plain": [None, None, 1, 1]}
    said = " ".join(lake.run("status").stdout.split())
    assert "3 files overlap in the sort order, up to 3 on one key" in said


def test_every_source_of_rows_is_read_as_todays_columns(lake, tmp_path):
    insert = "INSERT INTO t SELECT range, {{a: range, b: 'b' || range}}, 'x' FROM range({})"
    added = tmp_path / "r=a%20b" / "added.parquet"
    added.parent.mkdir()
    lake.sql(
        "CREATE TABLE t (file_row_number INT, c0 STRUCT(a INT, b VARCHAR), r VARCHAR)",
        insert.format(3),  # inlined
        insert.format(20),
        "ALTER TABLE t RENAME c0.b TO renamed",
        "ALTER TABLE t DROP c0.a",
        "ALTER TABLE t ADD n INT DEFAULT 4",
        f"COPY (SELECT 1 AS file_row_number) TO '{added}'",
        f"CALL ducklake_add_data_files('lake', 't', '{added}', allow_missing => true)",
    )
    erase = ("erase", "--table", "t", "--dry-run", "--where")
    cases = {"c0.renamed = 'b2'": 2, "n = 4 AND file_row_number = 1": 3, "r = 'a b'": 1}
    assert {where: lake.report(*erase, where, expect=(0, 3))["rows"] for where in cases} == cases
    said = lake.run(*erase, "(r || 'private')::INT = 1", expect=2).stderr
    assert "TRY_CAST" in said and "private" not in said


@pytest.mark.sqlite
def test_full_sorts_only_the_partitions_that_may_match(lake):
    days(lake)
    lake.sql("ALTER TABLE t SET SORTED BY (k)")
    spared = paths_of(lake, "FROM t WHERE day > '2026-01-01'")
    lake.run("maintain", "--full", "--where", "day = '2026-01-01'")
    assert paths_of(lake, "FROM t WHERE day > '2026-01-01'") == spared
    assert lake.sql("SELECT k FROM t WHERE day = '2026-01-01' LIMIT 3") == [(0,), (0,), (4,)]
