"""What dredge erase does to the rows that a catalog names, judged by DuckLake's own reader.
ERASE_SEEDS=100 runs more random cases."""

import os
import random
from collections import Counter
from contextlib import nullcontext
from pathlib import Path

import duckdb
import faults
import pytest
from formats import as_1_1
from lake import KEEP_HISTORY, KEEP_NOTHING, Lake, literal, one, quoted, rows
from oracle import pruned, snapshot_ids, tables_at
from test_model import Writer, maintenance

SEEDS = int(os.environ.get("ERASE_SEEDS", 2))
GONE = "zz-gone@example.org"
BY_VALUE = f"s = '{GONE}'"
TABLE = (
    "CALL lake.set_option('parquet_compression', 'uncompressed')",
    f"CREATE TABLE t AS SELECT k, if(k = 7, '{GONE}', 's' || k % 50) AS s, 0 AS v"
    " FROM range(300) r(k)",
)
# Only the first version of row 7 matches BY_VALUE.
CHANGES = (
    "UPDATE t SET v = 1, s = s || 'x' WHERE k < 40",
    "DELETE FROM t WHERE k BETWEEN 20 AND 60",
    "UPDATE t SET v = 2 WHERE k IN (7, 8)",
    "DELETE FROM t WHERE k IN (3, 100)",
)

pytestmark = pytest.mark.sqlite


def erase(lake, where=BY_VALUE, **kwargs):
    return lake.report("erase", "--table", "t", "--where", where, "--no-writers", **kwargs)


def history(lake, keep="true", last=None):
    """The rows that meet `keep` in each snapshot up to `last`, and in its change feed."""
    seen = {}
    with lake.open() as db:
        db.execute("SET threads = 1")
        for i in snapshot_ids(db):
            if (last and i > last) or ("main", "t") not in tables_at(db, i):
                continue
            sources = {"rows": f"t r AT (VERSION => {i})"}
            for kind in ("insertions", "deletions") * (("rows", i - 1) in seen):
                sources[kind] = f"ducklake_table_{kind}('lake', 'main', 't', {i}, {i}) r"
            for kind, source in sources.items():
                query = f"SELECT rowid, r::VARCHAR FROM {source} WHERE {keep}"
                seen[kind, i] = Counter(rows(db, query))
    return seen


def assert_history(lake, wanted):
    """DuckLake's feed misses or misdates some deletes, and those may be put right."""
    now = history(lake, last=max(i for _, i in wanted))
    assert now.keys() == wanted.keys()
    for (kind, i), before in wanted.items():
        if kind == "deletions" and now[kind, i] != before:
            left = wanted["rows", i - 1] + wanted["insertions", i] - wanted["rows", i]
            assert before & left <= now[kind, i] <= before | left, i
        else:
            assert now[kind, i] == before, (kind, i)


def holders(lake):
    """The paths, bytes of files and tables of the catalog that hold the value."""
    found = [p for p in Path(lake.data).rglob("*") if GONE[:7] in str(p)]
    found += [p for p in Path(lake.data).rglob("*.parquet") if GONE.encode() in p.read_bytes()]
    with lake.open() as db:
        tables = "SELECT table_name FROM duckdb_tables() WHERE database_name = 'meta'"
        for (name,) in rows(db, tables + " AND schema_name IN ('main', 'public')"):
            has = f"contains(r::VARCHAR, '{GONE[:7]}')"
            found += [name] * one(db, f"SELECT count(*) FROM meta.{quoted(name)} r WHERE {has}")
    return found


def assert_filters_find_all(lake):
    """Bounds that are too narrow hide rows, and those that DuckDB trusts give wrong extremes."""
    with lake.open() as db:
        today = rows(db, "DESCRIBE SELECT k, s, v FROM t")
        for snapshot in snapshot_ids(db)[:0:-4]:
            source = f"t AT (VERSION => {snapshot})"
            if ("main", "t") not in tables_at(db, snapshot):
                continue
            if rows(db, f"DESCRIBE SELECT k, s, v FROM {source}") != today:
                continue  # DuckLake fails on a filter whose column was widened since
            every = rows(db, f"SELECT k, s, v FROM {source}")
            for name, values in zip("ksv", zip(*every, strict=True), strict=False):
                ends = min(values), max(values)
                assert rows(db, f"SELECT min({name}), max({name}) FROM {source}") == [ends]
                for test, end in zip(("<=", ">="), ends, strict=True):
                    count = f"SELECT count(*) FROM {source} WHERE {name} {test} {literal(end)}"
                    assert one(db, count) == values.count(end)


def erase_and_verify(lake, where=BY_VALUE, keep="k <> 7", around=nullcontext):
    wanted = history(lake, keep)
    with around():
        report = erase(lake, where)
    assert_history(lake, wanted)
    assert holders(lake) == []
    assert_filters_find_all(lake)
    lake.run("check", "--deep")
    return report


def test_every_version_goes_if_one_matches(any_lake):
    any_lake.sql(*TABLE, *CHANGES, "UPDATE t SET s = 'new' WHERE k = 7")
    count = "SELECT record_count FROM meta.ducklake_table_stats"
    before = any_lake.value(count)
    assert erase_and_verify(any_lake)["rows"] == 1
    assert any_lake.value(count) == before
    head = any_lake.head()
    assert any_lake.sql("SELECT first_row_id, snapshot_id FROM meta.dredge_erased") == [(7, head)]
    assert erase(any_lake)["rows"] == 0
    assert any_lake.head() == head


VARIANTS = {
    "vectors": ("CALL lake.set_option('write_deletion_vectors', true)", *CHANGES),
    "ended": (*CHANGES[:2], "DELETE FROM t", "INSERT INTO t VALUES (1000, 'late', 0)"),
    "rewritten": (*CHANGES, "CALL ducklake_rewrite_data_files('lake', delete_threshold => 0.01)"),
    "flushed": (*CHANGES, "CALL ducklake_flush_inlined_data('lake')"),
    "partitioned": (
        "ALTER TABLE t SET PARTITIONED BY (s)",
        "UPDATE t SET v = 1 WHERE k < 12",
    ),
    "altered": (
        "ALTER TABLE t ADD COLUMN old VARCHAR DEFAULT 'none'",
        "UPDATE t SET old = s WHERE k < 30",
        "ALTER TABLE t DROP old",
        "ALTER TABLE t ALTER v TYPE BIGINT",
        "UPDATE t SET v = 1e10 WHERE k IN (7, 9)",
    ),
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.sampled(6)
def test_kinds_of_files(lake, variant):
    lake.sql(*TABLE, *VARIANTS[variant])
    erase_and_verify(lake)


@pytest.mark.parametrize("kind", ("encrypted", "1.1", "bucket"))
@pytest.mark.sampled(3)
def test_kinds_of_lakes(lake, kind, request):
    if kind == "bucket":
        lake = request.getfixturevalue("bucket")[0]
    if kind == "encrypted":
        lake.options, lake.secret = ", ENCRYPTED", "SELECT 'httpfs brings the cipher'"
    lake.sql(*TABLE, *CHANGES)
    erase_and_verify(lake, around=(lambda: as_1_1(lake)) if kind == "1.1" else nullcontext)


@pytest.mark.occasional(6)
def test_an_added_file_outside_is_named_until_it_is_gone(lake, tmp_path):
    added = tmp_path / "outside" / "v=4" / "added.parquet"
    added.parent.mkdir(parents=True)
    lake.sql(
        TABLE[0],
        "CREATE TABLE t (k BIGINT, s VARCHAR, v INT)",
        f"COPY (SELECT if(k = 7, '{GONE}', 's') AS s, k FROM range(50) r(k)) TO '{added}'",
        f"CALL ducklake_add_data_files('lake', 't', '{added}')",
        "DELETE FROM t WHERE k = 30",
    )
    wanted = history(lake, "k <> 7")
    for _ in range(2):
        assert str(added) in str(erase(lake, expect=3)["remaining"])
    assert_history(lake, wanted)
    added.unlink()
    erase_and_verify(lake)


@pytest.mark.occasional(6)
def test_earlier_tables_of_the_name(lake):
    lake.sql(
        *TABLE,
        "CREATE TABLE other AS SELECT 7 AS k",
        "CREATE OR REPLACE TABLE t AS FROM t",
        "ALTER TABLE t RENAME TO t_old",
        "CREATE TABLE t AS SELECT *, 1 AS added FROM t_old",
    )
    refused = lake.report("erase", "--table", "t", "--where", "added IS NULL", expect=3)
    assert refused["rows"] == 0 and "lacks a column" in str(refused["remaining"])
    assert erase_and_verify(lake, "k = 7")["rows"] == 3
    assert lake.sql("SELECT count(*) FROM t_old UNION ALL FROM other") == [(299,), (7,)]


FORMER_COLUMNS = {
    "replaced": (
        "ALTER TABLE t ADD s2 VARCHAR",
        "UPDATE t SET s2 = s",
        "ALTER TABLE t DROP s",
        "ALTER TABLE t RENAME s2 TO s",
    ),
    "renamed": (
        "ALTER TABLE t RENAME s TO old",
        "CREATE OR REPLACE TABLE t AS SELECT k, old AS s, v FROM t",
    ),
}


@pytest.mark.parametrize("change", FORMER_COLUMNS)
@pytest.mark.sampled(2)
def test_matches_in_a_former_column_of_the_name_are_named(lake, change):
    inlined = f"INSERT INTO t VALUES (400, '{GONE}', 0)"
    lake.sql(*TABLE, inlined, "DELETE FROM t WHERE k IN (7, 400)", *FORMER_COLUMNS[change])
    assert "matches in 2 of the other rows" in str(erase(lake, expect=3)["remaining"])
    erase(lake, "k IN (7, 400)")
    assert erase(lake)["rows"] == 0
    assert holders(lake) == []


@pytest.mark.occasional(6)
def test_rows_that_share_an_id_are_spared(lake):
    lake.sql(*TABLE)
    for first in (1000, 2000):
        insert = f"INSERT INTO t SELECT k, 's', 0 FROM range({first}, {first + 50}) r(k)"
        lake.sql("BEGIN", insert, f"UPDATE t SET v = 1 WHERE k >= {first}", "COMMIT")
    assert lake.value("SELECT count(DISTINCT rowid) FROM t WHERE k IN (1000, 2000)") == 1
    lake.sql("UPDATE t SET v = 2 WHERE k = 1000")
    wanted = history(lake, "k <> 1000")
    erase(lake, "k = 1000")
    assert_history(lake, wanted)


@pytest.mark.occasional(6)
def test_an_unlisted_table_and_bounds_that_outlive_their_row(lake):
    lake.sql(*TABLE, "INSERT INTO t VALUES (400, 'a', 0)", "DELETE FROM t WHERE k = 7")
    lake.sql("ALTER TABLE t ADD COLUMN more INT", "INSERT INTO t VALUES (401, 'a', 0, 0)")
    lake.run("maintain", *KEEP_NOTHING)
    (unlisted,) = lake.sql("SELECT table_name FROM meta.dredge_unlisted")[0]
    lake.tamper(f"INSERT INTO meta.{unlisted} VALUES (900, 1, NULL, 7, '{GONE}', 0)")
    assert {unlisted, "ducklake_table_column_stats"} <= set(holders(lake))
    erase_and_verify(lake)


@pytest.mark.occasional(6)
def test_unknown_bounds_become_the_widest(lake):
    kinds = ("INT", "UBIGINT", "DOUBLE", "DECIMAL(9, 2)", "DECIMAL(4, 0)", "VARCHAR", "BOOLEAN")
    values = [f"k::{kind} AS c{i}" for i, kind in enumerate(kinds)]
    values += [
        "DATE '2020-01-01' + k::INT AS d",
        "to_timestamp(k) AS ts",
        "md5(k::TEXT)::UUID AS u",
    ]
    values += [f"make_timestamp(k * 1000000)::TIMESTAMP_{unit} AS t_{unit}" for unit in ("S", "NS")]
    select = f"SELECT k, {', '.join(values)} FROM range({{}}, {{}}) r(k)".format
    lake.sql(f"CREATE TABLE t AS {select(0, 50)}", f"INSERT INTO t {select(50, 99)}")
    lake.tamper("DELETE FROM meta.ducklake_file_column_stats WHERE data_file_id = 0")
    erase(lake, "k = 70")
    lake.sql(f"INSERT INTO t {select(60, 62)}")
    with lake.open() as db:
        found = pruned(db, lake.head())
    assert all(count > 0 for key, count in found.items() if key[3] != "IS NULL")
    assert lake.sql("SELECT min(k), max(k), min(c5) FROM t") == [(0, 98, "0")]


@pytest.mark.occasional(6)
def test_unknown_bounds_of_a_widened_column_spare_its_past(lake):
    lake.sql(*TABLE, "ALTER TABLE t ALTER v TYPE BIGINT", "UPDATE t SET v = 5 WHERE k > 280")
    lake.tamper("DELETE FROM meta.ducklake_file_column_stats WHERE data_file_id > 0")
    erase_and_verify(lake)


@pytest.mark.duckdb
@pytest.mark.occasional(6)
def test_variant_and_geometry_statistics(lake):
    point = "('POINT(' || if(k = 7, 987654, k) || ' 1)')::GEOMETRY"
    select = f"SELECT k, {{'s': if(k = 7, '{GONE}', 's' || k)}}::VARIANT AS x, {point} AS g"
    lake.sql(f"CREATE TABLE t AS {select} FROM range(50) r(k)")
    assert "ducklake_file_variant_stats" in holders(lake)
    erase(lake, "k = 7")
    assert holders(lake) == []
    lake.sql(f"INSERT INTO t {select} FROM range(900, 950) r(k)")
    assert "987654" not in str(lake.sql("FROM meta.ducklake_table_column_stats"))
    assert lake.value("SELECT count(*) FROM t WHERE x.s::VARCHAR = 's1'") == 1
    assert lake.value("SELECT count(*) FROM t WHERE g && 'POINT(1 1)'::GEOMETRY") == 1


@pytest.mark.parametrize("deleted", (False, True))
@pytest.mark.sampled(2)
def test_released_files(lake, deleted):
    lake.sql(
        TABLE[0],
        "CALL lake.set_option('data_inlining_row_limit', 0)",
        "CREATE TABLE audit (k INT)",
        "CREATE TABLE t (k BIGINT, s VARCHAR, v INT)",
        "ALTER TABLE t SET PARTITIONED BY (s)",
        f"INSERT INTO t SELECT k, if(k = 7, '{GONE}', 'a'), 0 FROM range(50) r(k)",
    )
    full = lake.head()
    lake.sql("DELETE FROM t", "INSERT INTO t SELECT k, 'b', 0 FROM range(100, 150) r(k)")
    lake.tamper("UPDATE meta.ducklake_snapshot SET snapshot_time = now() - INTERVAL 30 DAY")
    lake.run("policy", "--table", "audit", "--set", "expire_older_than=365d")
    lake.run("maintain", "--steps", "expire,cleanup", *(KEEP_HISTORY if deleted else ()))
    assert lake.value("SELECT count(*) FROM meta.dredge_released") == 2
    erase(lake)
    assert holders(lake) == []
    lake.run("check", "--deep")
    old = f"SELECT sum(k) FROM t AT (VERSION => {full}) WHERE s = 'a' AND k < 3"
    with pytest.raises(duckdb.IOException) if deleted else nullcontext():
        assert lake.value(old) == 3


@pytest.mark.occasional(6)
def test_versions_in_a_file_that_was_away_go_later(lake):
    lake.sql(*TABLE, "UPDATE t SET s = 'other' WHERE k < 40")
    wanted = history(lake, "k <> 7")
    newest = lake.value("SELECT arg_max(path, data_file_id) FROM meta.ducklake_data_file")
    path = next(Path(lake.data).rglob(newest))
    away = path.rename(Path(lake.data).parent / "away")
    assert newest in str(erase(lake, expect=3)["remaining"])
    away.rename(path)
    assert erase(lake)["rows"] == 1
    assert_history(lake, wanted)


@pytest.mark.parametrize("share", range(4))
@pytest.mark.sampled(4)
def test_a_kill_at_any_commit_loses_no_version(lake, tmp_path, share):
    lake.sql(*TABLE, *CHANGES[:3])
    wanted = history(lake, "k <> 7")
    command = ("erase", lake.address, "--table", "t", "--where", BY_VALUE, "--no-writers")
    pristine = faults.Pristine(lake, tmp_path / "pristine")
    kills = [f for f in faults.possible_faults(command) if f[::2] == ("sql_commit", "die")]
    assert len(kills) >= 4
    for fault in kills[share::4]:
        pristine.restore()
        faults.run_with(fault, command)
        erase(lake)
        assert_history(lake, wanted)
        assert holders(lake) == [], fault


@pytest.mark.occasional(6)
def test_an_open_update_does_not_bring_the_row_back(served_lake):
    served_lake.sql(*TABLE, "UPDATE t SET v = 1 WHERE k = 8")
    for key in (7, 8):  # in a file, and inlined
        with served_lake.open() as writer:
            writer.execute(f"BEGIN; UPDATE t SET v = 9 WHERE k = {key}")
            erase(served_lake, f"k = {key}")
            with pytest.raises(duckdb.TransactionException):
                writer.execute("COMMIT")
    assert served_lake.value("SELECT count(*) FROM t") == 298


@pytest.mark.occasional(6)
def test_writers_that_commit_first_keep_their_work(served_lake):
    lake = served_lake
    lake.sql(*TABLE)
    writes = [
        "UPDATE t SET s = 'moved' WHERE k BETWEEN 5 AND 25",
        "DELETE FROM t WHERE k IN (100, 9)",
        "UPDATE t SET v = 5 WHERE k = 7",
    ]
    command = ("erase", lake.address, "--table", "t", "--where", BY_VALUE)

    def write():
        lake.sql(*(writes.pop(0) for _ in writes[:1]))

    faults.run_pausing(command, write, times=3, expect=(0, 3))
    assert not writes
    assert not any("'k': 7," in row[-1] for seen in history(lake).values() for row in seen)
    assert lake.sql("SELECT count(*), count(*) FILTER (s = 'moved') FROM t") == [(297, 19)]
    lake.run("check", "--deep")


@pytest.mark.occasional(6)
def test_bounds_cover_appends_at_any_moment(served_lake):
    lake = served_lake
    lake.sql(*TABLE)
    keys = iter(range(1000, 10**6, 1000))

    def append():
        k = next(keys)
        lake.sql(
            f"INSERT INTO t VALUES ({-k}, 'a', 0)",
            f"INSERT INTO t SELECT range, 'a', 0 FROM range({k}, {k + 20})",
        )

    command = ("erase", lake.address, "--table", "t", "--where", BY_VALUE)
    assert faults.run_pausing(command, append, call="sql_begin", times=100, expect=(0, 3)) > 2
    last = next(keys) - 1000
    bounds = "SELECT min_value, max_value FROM meta.ducklake_table_column_stats WHERE column_id = 1"
    assert lake.sql(bounds) == [(str(-last), str(last + 19))]


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.sampled(2)
@pytest.mark.occasional(3)
def test_random_histories(seed, tmp_path):
    rng = random.Random(seed)
    catalog = f"{tmp_path}/c.ducklake" if seed % 2 else f"sqlite:{tmp_path}/c.sqlite"
    lake, writer = Lake(catalog, f"{tmp_path}/data/"), Writer(rng)
    lake.sql("CREATE TABLE t (k BIGINT, p INT, v INT, s VARCHAR)")
    for _ in range(2):
        statements = [writer.statement() for _ in range(10)]
        lake.sql(*(s for s in statements if "bucket" not in s))
        if rng.random() < 0.5:
            lake.run("maintain", *maintenance(rng))
        chosen = writer.some_rows()
        erase_and_verify(lake, chosen, f"NOT ({chosen})")
