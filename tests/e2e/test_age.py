"""row_ttl deletes old rows as an ordinary commit. A plain WHERE beforehand is the judge."""

import json
from contextlib import ExitStack, contextmanager, nullcontext

import faults
import formats
import pytest
import quack
from lake import KEEP_HISTORY, Lake, dredge, one, rows, step
from oracle import content, feed, snapshot_ids

AGE = ("--steps", "age")
LIMIT = "now() - INTERVAL 10 DAY"


def days(first, last, each=20):
    """Rows from `first` to before `last` days ago, none of them within hours of the limit."""
    return (
        f"SELECT range::INT, now() - INTERVAL ({first} * 24 + 12 + range // {each} * 24) HOUR"
        f" FROM range({(last - first) * each})"
    )


def give_rule(lake, rule="10d on ts", table="t", **kwargs):
    return lake.run("policy", "--table", table, "--set", f"row_ttl={rule}", **kwargs)


def every_kind_of_file(lake):
    lake.sql(
        "CREATE TABLE t (k INT, ts TIMESTAMPTZ)",
        f"INSERT INTO t {days(20, 22)}",  # ends whole
        f"INSERT INTO t {days(0, 2)}",
        f"INSERT INTO t {days(8, 12)}",  # straddles
        f"INSERT INTO t {days(30, 32)} UNION ALL SELECT 999, NULL",
        "INSERT INTO t SELECT range, NULL FROM range(20)",
        f"INSERT INTO t SELECT k + 1000, ts FROM ({days(40, 43)}) d(k, ts)",
        f"INSERT INTO t SELECT k + 2000, ts FROM ({days(50, 53)}) d(k, ts)",
        f"INSERT INTO t SELECT k + 3000, ts FROM ({days(7, 13)}) d(k, ts)",
        "DELETE FROM t WHERE k = 1005",  # inlined
        "DELETE FROM t WHERE k BETWEEN 2000 AND 2030",
        "DELETE FROM t WHERE k BETWEEN 3050 AND 3070",
        "DELETE FROM t WHERE k IN (3001, 3110)",
        f"INSERT INTO t SELECT k + 4000, ts FROM ({days(8, 13, 1)}) d(k, ts)",  # inlined
        "DELETE FROM t WHERE k = 4004",
    )
    give_rule(lake)


@contextmanager
def ageing(lake, old=f"ts < {LIMIT}"):
    """Assert that the block deletes just the old rows, in the feed too, and keeps the past."""
    with lake.open() as db:
        head = snapshot_ids(db)[-1]
        past = {snapshot: content(db, snapshot) for snapshot in snapshot_ids(db)[-4:]}
        changes = feed(db, 1, head)
        going = rows(db, f"SELECT rowid, 'delete' FROM t WHERE {old} ORDER BY 1")
        staying = rows(db, f"SELECT rowid, k FROM t WHERE ({old}) IS NOT TRUE ORDER BY 1")
    assert going and staying
    yield len(going)
    with lake.open() as db:
        assert rows(db, "SELECT rowid, k FROM t ORDER BY 1") == staying
        assert one(db, "SELECT count(*) FROM t") == len(staying)
        assert one(db, "SELECT max(k) FROM t") == max(k for _, k in staying)
        assert {snapshot: content(db, snapshot) for snapshot in past} == past
        assert feed(db, 1, head) == changes
        later = f"table_changes('t', {head + 1}, {snapshot_ids(db)[-1]})"
        seen = rows(db, f"SELECT rowid, change_type, snapshot_id FROM {later} ORDER BY 1")
        assert [(row, change) for row, change, snapshot in seen if snapshot > head] == going
    lake.run("check", "--deep")


def test_old_rows_go_from_every_kind_of_file_and_from_the_catalog(any_lake):
    every_kind_of_file(any_lake)
    totals = any_lake.sql("FROM meta.ducklake_table_stats")
    state = any_lake.state()
    foreseen = step(any_lake.report("maintain", *AGE, "--dry-run"), "age")
    assert any_lake.state() == state
    with ageing(any_lake) as count:
        done = step(any_lake.report("maintain", *AGE), "age")
    assert (done["rows"], done["files_ended"], done["files_read"]) == (count, 2, 3)
    assert (foreseen["rows"], foreseen["bytes"]) == (count, done["bytes"]) and done["bytes"] > 0
    assert any_lake.sql("FROM meta.ducklake_table_stats") == totals
    assert any_lake.commits("deleted_from_table") == 2  # the writer's own
    newest = (
        "SELECT commit_extra_info FROM meta.ducklake_snapshot_changes ORDER BY snapshot_id DESC"
    )
    assert json.loads(any_lake.value(newest))["kind"] == "age"
    head = any_lake.head()
    assert step(any_lake.report("maintain", *AGE), "age")["rows"] == 0
    assert any_lake.head() == head


@pytest.mark.sqlite
def test_files_that_span_snapshots_age_with_a_true_feed(lake):
    lake.sql("CREATE TABLE t (k INT, ts TIMESTAMPTZ)")
    lake.sql("ALTER TABLE t SET PARTITIONED BY (k)")
    for first, last in ((20, 22), (22, 24)):
        lake.sql(f"INSERT INTO t SELECT 1, ts FROM ({days(first, last)}) d(k, ts)")
        lake.sql(f"INSERT INTO t SELECT 2, ts FROM ({days(first - 13, last - 12)}) d(k, ts)")
    lake.run("maintain", "--steps", "merge")
    assert lake.live_files() == 2
    give_rule(lake)
    with ageing(lake):
        assert step(lake.report("maintain", *AGE), "age")["files_ended"] == 1


@pytest.mark.sqlite
def test_a_whole_run_and_its_dry_run_agree(lake):
    every_kind_of_file(lake)
    kept = lake.value(f"SELECT count(*) FROM t WHERE (ts < {LIMIT}) IS NOT TRUE")
    foreseen = lake.report("maintain", "--dry-run")
    done = lake.report("maintain")
    assert [s["step"] for s in done["steps"]][:3] == ["flush", "age", "expire"]
    assert step(foreseen, "age")["rows"] == step(done, "age")["rows"]
    assert foreseen["after"]["live_files"] == done["after"]["live_files"]
    assert lake.value("SELECT count(*) FROM t") == kept


@pytest.mark.sampled(11)
@pytest.mark.parametrize(
    "kind", ["DATE", "TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS", "TIMESTAMPTZ"]
)
def test_each_type_ages_in_utc_whatever_the_zones(any_lake, kind):
    def hours(first, count):
        """Whole hours around the limit, half an hour off it."""
        time = f"{LIMIT} + INTERVAL (30 + 60 * ({first} + range)) MINUTE"
        naive = time if kind == "TIMESTAMPTZ" else f"({time}) AT TIME ZONE 'UTC'"
        return f"INSERT INTO t SELECT range, ({naive})::{kind} FROM range({count})"

    any_lake.sql(
        f"CREATE TABLE t (k INT, ts {kind})",
        "SET TimeZone = 'Pacific/Kiritimati'",
        *(hours(first, count) for first, count in ((-12, 12), (0, 12), (-40, 80), (-3, 6))),
        "SET TimeZone = 'America/St_Johns'",
        hours(-11, 12),
        hours(-100, 12),
    )
    if kind != "TIMESTAMP_S":  # DuckDB cannot write its infinity
        any_lake.sql(
            "INSERT INTO t SELECT range, if(range % 2, 'infinity', '-infinity') FROM range(20)"
        )
    give_rule(any_lake)
    with ageing(any_lake, f"ts::TIMESTAMP < ({LIMIT})::TIMESTAMP"):
        any_lake.run("maintain", *AGE, env={"TZ": "Asia/Tokyo"})


@pytest.mark.sqlite
def test_the_column_is_followed_through_renames_defaults_and_added_files(lake, tmp_path):
    lake.sql(
        "CREATE TABLE t (k INT, ts TIMESTAMP)",
        f"INSERT INTO t {days(20, 22)}",
        "INSERT INTO t VALUES (1, '2001-01-01')",
        "ALTER TABLE t RENAME ts TO other",
        "ALTER TABLE t ADD COLUMN made TIMESTAMP",
        f"INSERT INTO t (k, made) {days(8, 12)}",
        f"INSERT INTO t (k, made) {days(8, 12, 1)}",
        'ALTER TABLE t RENAME made TO "it\'s ""on"" time"',
    )
    name = '"it\'s ""on"" time"'
    for n, (first, last) in enumerate(((9, 11), (30, 31))):
        lake.sql(
            f"COPY (SELECT ts::TIMESTAMP AS {name}, now()::TIMESTAMP AS other, k"
            f" FROM ({days(first, last)}) d(k, ts)) TO '{tmp_path}/{n}.parquet'",
            f"CALL ducklake_add_data_files('lake', 't', '{tmp_path}/{n}.parquet')",
        )
    give_rule(lake, '10d on IT\'S "on" time')
    with ageing(lake, f"{name} < {LIMIT}"):
        done = step(lake.report("maintain", *AGE), "age")
    assert (done["files_ended"], done["files_read"]) == (1, 2)

    lake.sql(
        "ALTER TABLE t ADD COLUMN since DATE DEFAULT '2001-01-01'",
        "INSERT INTO t (k, since) VALUES (7, current_date)",
    )
    give_rule(lake, "10d on since")
    with ageing(lake, f"since < {LIMIT}"):
        lake.run("maintain", *AGE)


@pytest.mark.sampled(2)
@pytest.mark.parametrize("feature", ["encrypted", "vectors"])
def test_encrypted_lakes_and_deletion_vectors(tmp_path, feature):
    options = ", ENCRYPTED" if feature == "encrypted" else ""
    lake = Lake(f"sqlite:{tmp_path}/catalog.sqlite", f"{tmp_path}/data/", options)
    every_kind_of_file(lake)
    if feature == "vectors":
        lake.sql("CALL lake.set_option('write_deletion_vectors', true)")
    with ageing(lake):
        lake.run("maintain", *AGE)
    written = "SELECT format, encryption_key IS NOT NULL FROM meta.ducklake_delete_file"
    if feature == "vectors":
        assert ("puffin", False) in lake.sql(written)
    else:
        assert set(lake.sql(written)) == {("parquet", True)}


@pytest.mark.sampled(3)
@pytest.mark.parametrize("place", ["bucket", "quack", "1.1"])
def test_buckets_quack_and_format_1_1(request, tmp_path, place):
    with ExitStack() as stack:
        if place == "quack":
            lake = stack.enter_context(quack.served(tmp_path))
        elif place == "bucket":
            lake = request.getfixturevalue("bucket")[0]
        else:
            lake = Lake(f"sqlite:{tmp_path}/catalog.sqlite", f"{tmp_path}/data/")
        every_kind_of_file(lake)
        young = lake.sql(f"SELECT rowid FROM t WHERE (ts < {LIMIT}) IS NOT TRUE ORDER BY 1")
        past = f"SELECT rowid, k FROM t AT (VERSION => {lake.head()}) ORDER BY 1"
        before = lake.sql(past)
        with formats.as_1_1(lake) if place == "1.1" else nullcontext():
            lake.run("maintain", *AGE)
        assert lake.sql("SELECT rowid FROM t ORDER BY 1") == young
        assert lake.sql(past) == before


def test_writers_that_commit_first_neither_starve_it_nor_lose_their_deletes(served_lake):
    lake = served_lake
    every_kind_of_file(lake)
    kept = lake.value(f"SELECT count(*) FROM t WHERE (ts < {LIMIT}) IS NOT TRUE")
    deletes = ["DELETE FROM t WHERE k IN (2040, 3002, 3100, 4003)"]
    with lake.open() as writer:

        def write():
            writer.execute("INSERT INTO t VALUES (-1, now())")
            if deletes:
                writer.execute(deletes.pop())

        appends = faults.run_pausing(("maintain", lake.address, *AGE), write, times=1000)
    assert appends > 2
    assert lake.value("SELECT count(*) FROM t") == kept - 1 + appends
    assert lake.value(f"SELECT count(*) FROM t WHERE ts < {LIMIT}") == 0
    net = "SELECT sum(if(change_type = 'insert', 1, -1)) FROM table_changes('t', 1, {})"
    assert lake.value(net.format(lake.head())) == kept - 1 + appends
    lake.run("check", "--deep")


@pytest.mark.sampled(3)
@pytest.mark.parametrize("k", [2040, 3100, 4003])
def test_an_open_update_of_an_aged_row_conflicts(served_lake, k):
    every_kind_of_file(served_lake)
    with served_lake.open() as writer:
        writer.execute(f"BEGIN; UPDATE t SET k = -1 WHERE k = {k}")
        served_lake.run("maintain", *AGE)
        with pytest.raises(Exception, match="onflict"):
            writer.execute("COMMIT")


@pytest.mark.sqlite
def test_whichever_call_fails_the_next_run_finishes(lake, tmp_path):
    every_kind_of_file(lake)
    young = f"SELECT count(*), sum(rowid) FROM t WHERE (ts < {LIMIT}) IS NOT TRUE"
    past = f"SELECT count(*), sum(hash(r, rowid)) FROM t r AT (VERSION => {lake.head()})"
    wanted = lake.sql(young), lake.sql(past)
    pristine = faults.Pristine(lake, tmp_path / "pristine")
    command = ("maintain", lake.address, "--steps", "age,cleanup", *KEEP_HISTORY, "--threads", "1")
    for fault in faults.one_of_each(faults.possible_faults(command)):
        pristine.restore()
        faults.run_with(fault, command)
        assert (lake.sql(young), lake.sql(past)) == wanted, fault
        dredge(*command)
        assert (lake.sql("SELECT count(*), sum(rowid) FROM t"), lake.sql(past)) == wanted, fault


def project(home, lake, tables, **more):
    document = {"lakes": {"shop": {"catalog": lake.address, "tables": tables}}, **more}
    (home / "dredge.yaml").write_text(json.dumps(document))
    return home


def ttl(age, column="ts"):
    return {"row_ttl": {"column": column, "age": age}}


def small(lake):
    lake.sql("CREATE TABLE t (k INT, ts TIMESTAMPTZ)", f"INSERT INTO t {days(8, 12)}")


@pytest.mark.sqlite
def test_a_missing_or_unfit_column_is_refused_by_name(lake, tmp_path):
    small(lake)
    assert '"tz"' in give_rule(lake, "10d on tz", expect=2).stderr
    assert "int32" in give_rule(lake, "10d on k", expect=2).stderr
    assert "--table" in lake.run("policy", "--set", "row_ttl=1d on ts", expect=2).stderr
    for bad in (
        ttl("10"),
        ttl("0d"),
        ttl("6M"),
        {"row_ttl": {"age": "1d"}},
        {"row_ttl": "1d"},
        {"cluster": 7},
    ):
        done = dredge("maintain", "shop", cwd=project(tmp_path, lake, {"t": bad}), expect=2)
        assert "dredge.yaml:1" in done.stderr
    lake.sql("CREATE TABLE u AS SELECT k, ts AS at FROM t")
    done = dredge("maintain", "shop", cwd=project(tmp_path, lake, {"*": ttl("10d")}), expect=3)
    assert '"ts", which main.u does not have' in done.stdout + done.stderr
    assert lake.sql("SELECT count(*) FROM t UNION ALL SELECT count(*) FROM u") == [(40,), (80,)]


@pytest.mark.sqlite
def test_a_bare_name_spares_its_namesakes_in_other_schemas(lake):
    counts = "SELECT count(*) FROM t UNION ALL SELECT count(*) FROM archive.t"
    small(lake)
    give_rule(lake)
    lake.sql("CREATE SCHEMA archive", "CREATE TABLE archive.t AS FROM t")
    done = lake.run("maintain", *AGE, expect=3)
    assert "fits both main.t and archive.t" in done.stdout + done.stderr
    assert lake.sql(counts) == [(40,), (80,)]
    give_rule(lake, "9d on ts", expect=2)
    lake.run("policy", "--table", "t", "--unset", "row_ttl")
    give_rule(lake, table="*.t")
    lake.run("maintain", *AGE)
    assert lake.sql(counts) == [(40,), (40,)]


@pytest.mark.sqlite
def test_the_rule_is_stored_goes_by_the_present_name_and_leaves_with_its_entry(lake, tmp_path):
    def stored():
        return [(row["table"], row["value"]) for row in lake.report("policy")["stored"]]

    def steps(*flags):
        return {s["step"] for s in lake.report("maintain", "--dry-run", *flags)["steps"]}

    small(lake)
    assert not {"age", "cluster"} & steps()
    dredge("maintain", "shop", cwd=project(tmp_path, lake, {"t": ttl("99d")}))
    assert stored() == [("t", "99d on ts")] and "age" in steps()
    dredge("maintain", "shop", cwd=project(tmp_path, lake, {"*": ttl("1d")}))
    assert lake.value("SELECT count(*) FROM t") == 80  # a wildcard does not shorten it
    dredge("maintain", "shop", cwd=project(tmp_path, lake, {}))
    dredge("maintain", "shop", cwd=tmp_path)
    assert stored() == [] and lake.value("SELECT count(*) FROM t") == 80
    give_rule(lake)
    lake.sql("ALTER TABLE t RENAME TO archive")
    assert "age" not in steps()


@pytest.mark.sqlite
def test_status_flags_old_rows_and_a_job_ages_them_despite_auto_compact(lake, tmp_path):
    def flagged():
        (table,) = lake.report("status")["tables"]
        return table["files_to_age"], table["needs_maintenance"]

    small(lake)
    lake.sql("CALL lake.set_option('auto_compact', false)")
    give_rule(lake)
    assert flagged() == (1, True)
    job = {"lake": "shop", "steps": [{"maintain": {"when": "needed", "steps": "age"}}]}
    dredge("run", "tidy", cwd=project(tmp_path, lake, {}, jobs={"tidy": job}))
    assert lake.value("SELECT count(*) FROM t") == 40
    assert flagged() == (0, False)


def test_the_delegated_engine_refuses_to_age(lake):
    small(lake)
    give_rule(lake)
    done = lake.run("maintain", "--engine", "duckdb", expect=3)
    assert "row_ttl needs the native engine" in done.stdout + done.stderr
    assert lake.value("SELECT count(*) FROM t") == 80
