"""Conditions on rows, and what status and check say of a table's order."""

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
