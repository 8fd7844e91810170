"""Compaction changes no value, whatever a table went through and whoever wrote its files."""

import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from formats import as_1_1, to_1_0
from lake import KEEP_HISTORY, KEEP_NOTHING, Lake, literal, one, rows
from oracle import ZONES, current, tables_at, unchanged
from restoring import restore
from test_workers import plan, saved, work

NOON = "'2026-01-10 12:00'"
# A column, its values, and the changes that follow.
EXACT = {
    "wider": ("c INT", "i", "ALTER c TYPE BIGINT"),
    "to_double": ("c FLOAT", "i / 4", "ALTER c TYPE DOUBLE"),
    "to_decimal": ("c INT", "i", "ALTER c TYPE DECIMAL(20, 2)"),
    "to_time": ("c DATE", "'2026-01-10'", "ALTER c TYPE TIMESTAMP_S", "ALTER c TYPE TIMESTAMP"),
    "coarse": ("k INT", "i", "ADD c INTERVAL DEFAULT '1 day 3 milliseconds'"),
    "small": ("k INT", "i", "ADD c HUGEINT DEFAULT 7", "ADD d VARCHAR DEFAULT 'NULL'"),
}
INEXACT = {
    "huge": ("c BIGINT", "9007199254740993 + 2 * i", "ALTER c TYPE HUGEINT"),
    "zoned": ("c TIMESTAMP", NOON, "ALTER c TYPE TIMESTAMPTZ"),
    "zoned_date": ("c DATE", NOON, "ALTER c TYPE TIMESTAMPTZ"),
    "through_float": ("c INT", "16777217", "ALTER c TYPE FLOAT", "ALTER c TYPE DOUBLE"),
    "nested": ("c TIMESTAMP[]", f"[{NOON}]", "ALTER c TYPE TIMESTAMPTZ[]"),
    "fine": ("k INT", "i", "ADD c INTERVAL DEFAULT '1 microsecond'"),
    "negative": ("k INT", "i", "ADD c INTERVAL DEFAULT '-1 day'"),
    "large": ("k INT", "i", f"ADD c HUGEINT DEFAULT {2**100 + 1}"),
    "clock": ("c STRUCT(k INT)", "{k: i}", "ADD COLUMN c.t TIMETZ DEFAULT '12:00:00+02'"),
}


def build(lake, histories):
    """Give each table two files before its changes, and two after."""
    with lake.open() as db:
        for turn in range(5):
            db.execute("BEGIN")
            for name, (column, value, *changes) in histories.items():
                if turn == 0:
                    db.execute(f"CREATE TABLE {name} (id INT, {column})")
                if turn < 2:
                    db.execute(f"INSERT INTO {name} SELECT i, {value} FROM range(20) r(i)")
                elif turn == 2:
                    db.execute(f"ALTER TABLE {name} {changes[0]}")
                else:
                    db.execute(f"INSERT INTO {name} (id, c) SELECT i, NULL FROM range(20) r(i)")
            db.execute("COMMIT")
            for name, (_, _, _, *later) in histories.items():
                for change in later if turn == 2 else ():
                    db.execute(f"ALTER TABLE {name} {change}")


def readings(lake, snapshot=None, columns="rowid, r::VARCHAR"):
    """Every table as readers in each time zone see it."""
    snapshot = snapshot or lake.head()
    seen = {}
    with lake.open() as db:
        for zone in ZONES:
            db.execute(f"SET TimeZone = '{zone}'")
            for _, name in tables_at(db, snapshot):
                source = f"{name} r AT (VERSION => {snapshot})"
                seen[name, zone] = rows(db, f"SELECT {columns} FROM {source} ORDER BY ALL")
    return seen


def file_counts(lake):
    return dict(
        lake.sql(
            "SELECT table_name, count(*) FROM meta.ducklake_data_file f JOIN meta.ducklake_table"
            " USING (table_id) WHERE f.end_snapshot IS NULL GROUP BY 1"
        )
    )


def test_a_merge_crosses_only_exact_changes(lake):
    build(lake, EXACT | INEXACT)
    before = readings(lake), current(lake)
    lake.run("maintain", *KEEP_NOTHING)
    assert (readings(lake), current(lake)) == before
    assert file_counts(lake) == dict.fromkeys(EXACT, 1) | dict.fromkeys(INEXACT, 2)
    assert {table["mergeable_files"] for table in lake.report("status")["tables"]} == {0}


@pytest.mark.parametrize("engine", ["native", "workers", "duckdb"])
@pytest.mark.sampled(3)
def test_a_rewrite_keeps_the_types_that_it_cannot_cast(lake, engine, tmp_path):
    build(lake, INEXACT)
    lake.sql("BEGIN", *(f"DELETE FROM {name} WHERE id > 0" for name in INEXACT), "COMMIT")
    before = readings(lake)
    if engine == "workers":
        lake.run("commit", saved(tmp_path, work(plan(lake, "--target-file-size", "1000B"))))
    else:
        lake.run("maintain", "--engine", engine, "--steps", "rewrite")
    assert readings(lake) == before
    assert engine == "duckdb" or lake.commits("rewrite_delete")

    # The rewritten files are of the newest schema version, and only their footers tell them apart.
    lake.run("maintain", *KEEP_NOTHING, "--engine", engine.replace("workers", "native"))
    assert readings(lake) == before
    if engine == "native":  # an INT becomes a DOUBLE exactly, once no snapshot has the FLOAT
        assert file_counts(lake) == dict.fromkeys(INEXACT, 2) | {"through_float": 1}


def test_a_cast_is_not_made_if_a_later_change_would_show_it(lake):
    build(lake, {"t": ("c INT", "i", "ALTER c TYPE DOUBLE", "ADD f FLOAT DEFAULT 0.1")})
    lake.sql("ALTER TABLE t ALTER c TYPE JSON", "ALTER TABLE t ALTER f TYPE DOUBLE")
    before = readings(lake)
    lake.run("maintain", *KEEP_NOTHING, "--keep-last", 3)
    assert readings(lake) == before
    assert lake.live_files() == 2


def test_a_flush_after_a_change_of_columns(lake):
    for name, (column, value, *changes) in INEXACT.items():
        lake.sql(
            f"CREATE TABLE {name} ({column})",
            f"INSERT INTO {name} SELECT {value} FROM range(3) r(i)",
            *(f"ALTER TABLE {name} {change}" for change in changes),
        )
    lake.sql("CREATE TABLE stays AS SELECT 5::HUGEINT AS c", "ALTER TABLE stays ALTER c TYPE JSON")
    before = readings(lake)
    lake.run("maintain", *KEEP_NOTHING)
    assert readings(lake) == before
    assert lake.inlined_rows() == 1


def test_filters_find_the_same_rows_after_a_flush_and_a_merge(lake):
    buckets = "ALTER TABLE {{0}} SET PARTITIONED BY (bucket({}, c))".format
    retype = "ALTER TABLE {{0}} ALTER c TYPE {}".format
    insert = "INSERT INTO {0} VALUES (9), (10)"
    histories = {
        "late": [insert, buckets(4)],
        "again": [buckets(4), insert, buckets(7)],
        "rehashed": [buckets(16), insert, retype("DOUBLE")],
        "wider": [buckets(16), insert, retype("BIGINT")],
        "as_text": [insert, retype("JSON")],
    }
    for name, steps in histories.items():
        lake.sql(f"CREATE TABLE {name} (c INT)", *(step.format(name) for step in steps))
    lake.sql(
        "CREATE TABLE bytes (c BLOB)", *["INSERT INTO bytes SELECT '\\xAA' FROM range(10)"] * 3
    )
    lake.run("maintain")
    for name in histories:
        assert lake.value(f"SELECT count(*) FROM {name} WHERE c = '9'") == 1, name
    assert lake.value("SELECT count(*) FROM bytes WHERE c = '\\xAA'::BLOB") == 30
    assert file_counts(lake).keys() == {"wider", "as_text", "bytes"}


def test_a_rollback_and_a_restore_keep_the_types(lake, repo, tmp_path):
    histories = {name: INEXACT[name] for name in ("huge", "zoned", "fine")}
    build(lake, histories)
    good = lake.head()
    before = readings(lake)
    early = readings(lake, 1)
    lake.run("maintain", *KEEP_HISTORY)
    lake.sql(*(f"DELETE FROM {name} WHERE id > 3" for name in histories), "DROP TABLE zoned")
    for name in histories:
        lake.run("rollback", "--table", name, "--snapshot", good)
    assert readings(lake) == before
    lake.run("backup", "--repo", repo)
    copy = Lake(f"{tmp_path}/copy.ducklake", f"{tmp_path}/copy/")
    restore(repo, copy, "--snapshot", 1)
    assert readings(copy) == early


def test_a_restore_in_format_1_1_keeps_a_dropped_column_for_earlier_snapshots(lake, repo, tmp_path):
    insert = "INSERT INTO t SELECT range, range FROM range(20)"
    lake.sql("CREATE TABLE t (k INT, gone INT)", insert, insert, insert)
    lake.run("maintain")
    # As after a merge by DuckDB 2.0, the file has rows from both sides of a change of columns.
    lake.tamper("UPDATE meta.ducklake_column SET end_snapshot = 3 WHERE column_name = 'gone'")
    before = readings(lake, 2)
    with as_1_1(lake):
        lake.run("backup", "--repo", repo)
    copy = Lake(f"{tmp_path}/copy.ducklake", f"{tmp_path}/copy/")
    restore(repo, copy, "--snapshot", 3)
    to_1_0(copy)
    assert readings(copy, 2) == before


@pytest.mark.parametrize("vectors", [False, True])
def test_a_delete_from_a_merged_file_gets_its_date_in_the_feed(any_lake, vectors):
    lake = any_lake
    lake.sql(
        f"CALL lake.set_option('write_deletion_vectors', {vectors})",
        "CREATE TABLE t (k INT)",
        "INSERT INTO t FROM range(20)",
        "INSERT INTO t FROM range(20, 50)",
    )
    lake.run("maintain")
    lake.sql("DELETE FROM t WHERE k < 35")
    head = lake.head()
    for _ in range(2):
        lake.run("maintain")
    assert lake.head() == head + 1
    changes = f"SELECT snapshot_id, change_type, count(*) FROM table_changes('t', 2, {head})"
    found = lake.sql("SET threads = 1", f"{changes} GROUP BY ALL ORDER BY ALL")
    assert found == [(2, "insert", 20), (3, "insert", 30), (head, "delete", 35)]


def add(lake, table, path, options=""):
    lake.sql(f"CALL ducklake_add_data_files('lake', '{table}', {literal(path)}{options})")


def write(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)
    return path


def test_the_snapshots_and_row_ids_of_another_lake_do_not_count(lake, tmp_path):
    old = Lake(f"{tmp_path}/old.ducklake", f"{tmp_path}/old/")
    old.sql("CREATE TABLE t (k BIGINT)", *["INSERT INTO t FROM range(20)"] * 4)
    old.sql("ALTER TABLE t SET SORTED BY (k)")
    old.run("maintain", *KEEP_HISTORY)
    lake.sql("CREATE TABLE t (k BIGINT)")
    add(lake, "t", old.files()[0], ", ignore_extra_columns => true")
    lake.sql("INSERT INTO t FROM range(1000, 1080)")
    lake.run("check", "--deep")
    lake.run("maintain")
    assert lake.live_files() == 1
    assert lake.value("SELECT count(*) FROM t AT (VERSION => 2)") == 80
    assert lake.value("SELECT list_sort(list(rowid)) FROM t") == list(range(160))


def test_added_files_are_read_as_their_mapping_says(lake, tmp_path):
    lake.sql(
        "CREATE TABLE hive (k BIGINT, p VARCHAR)",
        "CREATE TABLE zoned (k BIGINT, p TIMESTAMPTZ)",
        "CREATE TABLE narrow (c TIMESTAMP_S, t TIMESTAMP_MS)",
        "CREATE TABLE lacking (k BIGINT, s STRUCT(a BIGINT, b BIGINT))",
    )
    for i, folders in enumerate(("p=a=b/p=first/p=second", "p=NULL", "p=x%2Fy", "p=")):
        add(lake, "hive", write(tmp_path / "hive" / folders / f"{i}.parquet", k=[i]))
    for i in range(2):
        add(lake, "zoned", write(tmp_path / f"zoned/p=2026-01-10/{i}.parquet", k=[i]))
        fine = pa.array([10**15 + 1], pa.timestamp("us"))
        add(lake, "narrow", write(tmp_path / f"narrow/{i}.parquet", c=fine, t=fine))
        add(lake, "lacking", write(tmp_path / f"lacking/{i}.parquet", k=[i], s=[{"a": 1, "b": 2}]))
    lake.tamper("DELETE FROM meta.ducklake_name_mapping WHERE source_name = 'b'")
    lake.sql(*["INSERT INTO lacking (k) FROM range(20)"] * 2)
    before = readings(lake)
    planned = lake.report("maintain", "--dry-run", "--steps", "merge")["steps"][0]
    done = lake.run("maintain", *KEEP_HISTORY)
    assert readings(lake) == before
    assert file_counts(lake) == {"hive": 1, "zoned": 2, "narrow": 1, "lacking": 3}
    assert (planned["files_in"], planned["files_out"]) == (8, 3)
    assert "lacks the field b" in done.stdout + done.stderr


@pytest.mark.parametrize("engine", ["native", "duckdb"])
def test_partition_values_that_do_not_fit_are_not_merged_on(lake, engine, tmp_path):
    for table in ("staging", "t"):
        lake.sql(
            f"CREATE TABLE {table} (guest INT, seen DATE)",
            f"ALTER TABLE {table} SET PARTITIONED BY (year(seen), bucket(4, seen))",
        )
    insert = "INSERT INTO {} SELECT range, '2021-05-0{}' FROM range(20)".format
    lake.sql(*(insert("staging", day) for day in (3, 4, 3, 4)))
    shutil.copytree(Path(lake.data, "main/staging"), tmp_path / "incoming")
    add(lake, "t", f"{tmp_path}/incoming/**/*.parquet")
    lake.sql(insert("t", 9), insert("t", 9))
    with unchanged(lake):
        done = lake.run("maintain", *KEEP_HISTORY, "--engine", engine, expect=3)
    assert "partition values that do not fit" in done.stdout + done.stderr
    assert file_counts(lake)["t"] == (5 if engine == "native" else 6)


def test_odd_files_do_not_keep_their_neighbours_from_merging(lake):
    insert = "INSERT INTO t SELECT range, md5(range::VARCHAR) FROM range({0}00, {0}50)".format
    lake.sql("CREATE TABLE t (k INT, s VARCHAR)", *map(insert, range(1, 9)))
    names = lake.sql("SELECT path FROM meta.ducklake_data_file ORDER BY data_file_id")
    files = [Path(lake.data, "main/t", name) for (name,) in names]
    originals = {path: path.read_bytes() for path in files[1:5]}
    before = readings(lake)
    files[1].unlink()
    files[2].write_bytes(originals[files[2]][:-1])
    files[3].write_bytes(originals[files[3]][:-4] + b"????")
    files[4].write_bytes(b"PAR1" + b"\xff" * 40 + originals[files[4]][44:])
    done = lake.run("maintain", "--steps", "merge", expect=3)
    assert "skipped 4 files" in done.stdout + done.stderr
    assert lake.live_files() == 5
    for path, data in originals.items():
        path.write_bytes(data)
    assert readings(lake) == before


@pytest.mark.parametrize("workers", [False, True])
def test_a_table_sorted_by_macros_of_the_lake(any_lake, workers, tmp_path):
    lake = any_lake
    lake.sql(
        "CREATE SCHEMA tools",
        'CREATE MACRO tools."Times two"(x, factor := 2) AS x * factor',
        "CREATE MACRO flipped(x) AS -tools.\"Times two\"(x) + length('flipped(')",
        "CREATE TABLE t AS SELECT range AS k FROM range(50)",
        "INSERT INTO t FROM range(50, 100)",
        "ALTER TABLE t SET SORTED BY (lake.main.flipped(k))",
    )
    with unchanged(lake):
        if workers:
            lake.run("commit", saved(tmp_path, work(plan(lake))))
        lake.run("maintain", *KEEP_HISTORY)
    (file,) = lake.files()
    assert [k for (k,) in lake.sql(f"SELECT k FROM '{file}'")] == list(range(99, -1, -1))


def test_variants_get_the_statistics_that_ducklake_gives_them(lake):
    value = "{a: range, 'b \"c\", (': [range / 2], d: {e: 's' || range, f: 1.5}, g: mixed}::VARIANT"
    mixed = "if(range % 5 = 0, 'x'::VARIANT, range::VARIANT)"
    select = f"SELECT {value} AS v, range::VARIANT AS w FROM (SELECT *, {mixed} AS mixed FROM {{}})"
    first, second, both = (select.replace("{}", f"range({r})") for r in ("20", "20, 40", "40"))
    lake.sql(f"CREATE TABLE t AS {first}", f"INSERT INTO t {second}", f"CREATE TABLE u AS {both}")
    with unchanged(lake):
        lake.run("maintain", *KEEP_HISTORY)
    with lake.open() as db:
        ours, theirs = (
            rows(
                db,
                "SELECT column_id, variant_path, shredded_type, value_count, null_count, min_value,"
                " max_value, contains_nan FROM meta.ducklake_file_variant_stats"
                f" JOIN meta.ducklake_table USING (table_id) WHERE table_name = '{name}'"
                " ORDER BY ALL",
            )
            for name in "tu"
        )
        assert (ours, len(ours)) == (theirs, 5)
        assert one(db, "SELECT count(*) FROM t WHERE v.a::BIGINT = 39") == 1


def test_variants_keep_keys_that_differ_only_in_case(lake):
    insert = "INSERT INTO t SELECT {{{}}}::VARIANT, {{o: [{{{}}}]}}::VARIANT FROM range({})".format
    lake.sql(
        "CREATE TABLE t (v VARIANT, w VARIANT)",
        insert("id: 1", "id: 1", 30),
        insert("ID: 2", "Id: 2", 12),
        insert("Id: 3", "iD: 3", 1),
    )
    with unchanged(lake):
        lake.run("maintain")
    assert (lake.live_files(), lake.inlined_rows()) == (1, 0)


def test_a_backup_keeps_inlined_variant_keys_that_differ_only_in_case(lake, repo, tmp_path):
    lake.sql(
        "CREATE TABLE t AS SELECT {id: 1}::VARIANT AS v FROM range(3)",
        "INSERT INTO t SELECT {ID: 2}::VARIANT",
    )
    assert lake.inlined_rows() == 4
    lake.run("backup", "--repo", repo)
    copy = Lake(f"{tmp_path}/copy.ducklake", f"{tmp_path}/copy/")
    restore(repo, copy)
    assert readings(copy) == readings(lake)


def test_values_that_compare_equal_stay_apart(lake):
    values = {
        "DOUBLE": ("0.0", "-0.0"),
        "INTERVAL": ("1 month", "30 days"),
        "INTERVAL[]": ("[1 day]", "[24 hours]"),
        "STRUCT(m MAP(INT, FLOAT[]))": ("{m: {1=[0.0]}}", "{m: {1=[-0.0]}}"),
    }
    with lake.open() as db:
        for i, (kind, (plain, other)) in enumerate(values.items()):
            db.execute(f"CREATE TABLE t{i} AS SELECT '{plain}'::{kind} AS c FROM range(30)")
            db.execute(f"INSERT INTO t{i} SELECT '{other}' FROM range(20)")
    before = readings(lake)
    lake.run("maintain")
    assert readings(lake) == before
    assert lake.live_files() == len(values)


def test_a_large_file_is_not_rewritten_for_the_sake_of_an_odd_one(lake):
    large = "INSERT INTO t SELECT hash(range) FROM range(2200000)"
    lake.sql("CREATE TABLE t (k UBIGINT)", large, large, "INSERT INTO t FROM range(20)")
    odd = max(lake.files(), key=lambda path: path.stat().st_size)
    odd.unlink()
    head = lake.head()
    assert odd.name in lake.run("maintain", "--steps", "merge", expect=3).stderr
    assert lake.head() == head


def test_a_dry_run_misses_no_file_that_it_has_only_projected(lake, repo):
    lake.sql("CREATE TABLE t (k INT)", *["INSERT INTO t FROM range(100)"] * 2)
    lake.sql("DELETE FROM t WHERE k > 0")
    lake.run("backup", "--repo", repo)
    report = lake.report("maintain", "--dry-run", "--repo", repo, "--steps", "merge,rewrite")
    assert [entry["files_out"] for entry in report["steps"]] == [1, 1]
