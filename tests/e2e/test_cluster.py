"""Sorting across files and repartitioning keep every row, and come to rest."""

import itertools
import json

import faults
import pytest
from lake import KEEP_HISTORY, KEEP_NOTHING, Lake, dredge, step
from oracle import current, unchanged

SMALL_FILES = ("--target-file-size", "100KB")
FULL = ("maintain", "--full", *SMALL_FILES, *KEEP_HISTORY)
LIVE = "FROM meta.ducklake_data_file WHERE end_snapshot IS NULL"


def insert(lake, key, first, rows):
    lake.sql(
        f"INSERT INTO t SELECT i, {key}, md5(i::TEXT) FROM range({first}, {first + rows}) r(i)"
    )


def shuffled(lake, key="hash(i) % 100000", kind="INT", files=4, rows=3000):
    lake.sql(f"CREATE TABLE t (id BIGINT, k {kind}, pad TEXT)")
    for file in range(files):
        insert(lake, key, file * rows, rows)


def assert_in_order(lake, order):
    """The live files, one after the other, have the keys in the order that a query gives them."""
    keys = order.replace(" DESC", "").replace(" NULLS FIRST", "")
    ranked = f"SELECT dense_rank() OVER (ORDER BY {order}) AS place, {keys}, * FROM"
    files = lake.sql(
        "SELECT list(place ORDER BY position) FROM"
        f" ({ranked} (SELECT *, filename AS file, file_row_number AS position FROM t))"
        " GROUP BY file"
    )
    places = sorted((file for (file,) in files), key=lambda file: (file[0], file[-1]))
    assert len(places) > 1
    assert all(x <= y for x, y in itertools.pairwise(itertools.chain(*places)))


def assert_at_rest(lake, *command):
    head = lake.head()
    lake.run(*command)
    assert lake.head() == head


ORDERS = {
    "equal keys": ("i % 2", "INT", "k"),
    "nulls and desc": (
        "nullif(hash(i) % 1000 % 700, i % 3) + nullif(i % 2, 0)",
        "INT",
        "k DESC NULLS FIRST",
    ),
    "short and signed": ("(hash(i) % 60000)::INT - 30000", "SMALLINT", "k DESC"),
    "two keys": ("i % 3", "INT", "k, pad DESC"),
    "expression": ("hash(i) % 100000", "INT", "reverse(pad)"),
    "long text": ("repeat('é', 150) || md5(i::TEXT)", "TEXT", "k"),
    "nan": ("if(i % 50 = 0, 'nan'::DOUBLE, hash(i) % 999 - 500.5)", "DOUBLE", "k"),
    "nested": ("{a: hash(i) % 9, b: [i]}", "STRUCT(a INT, b BIGINT[])", "k"),
}


@pytest.mark.sampled(8)
@pytest.mark.parametrize("case", ORDERS)
def test_full_sorts_across_files_and_comes_to_rest(lake, case):
    key, kind, order = ORDERS[case]
    shuffled(lake, key, kind)
    lake.sql("DELETE FROM t WHERE id % 7 = 0", "DELETE FROM t WHERE id = 1")
    lake.sql(f"ALTER TABLE t SET SORTED BY ({order})")
    with unchanged(lake, most=2):
        report = lake.report(*FULL)
    assert step(report, "merge")["files_in"] == 0, "the rows are written once"
    assert lake.value(f"SELECT sum(record_count) {LIVE}") == lake.value("SELECT count(*) FROM t")
    assert_in_order(lake, order)
    assert_at_rest(lake, *FULL)
    insert(lake, key, 50_000, 3000)
    lake.run(*FULL)
    assert_in_order(lake, order)
    assert_at_rest(lake, *FULL)
    lake.run("check", "--deep")


@pytest.mark.occasional(4)
def test_an_encrypted_table_of_changed_columns_is_sorted_and_moved(tmp_path):
    lake = Lake(f"{tmp_path}/catalog.ducklake", f"{tmp_path}/data/", ", ENCRYPTED")
    shuffled(lake)
    lake.sql(
        "ALTER TABLE t ALTER k TYPE BIGINT",
        "ALTER TABLE t ADD COLUMN extra INT DEFAULT 7",
        "ALTER TABLE t SET SORTED BY (k)",
    )
    with unchanged(lake, most=2):
        lake.run(*FULL)
    assert_in_order(lake, "k")
    with unchanged(lake, most=2):
        lake.sql("ALTER TABLE t SET PARTITIONED BY (bucket(3, id), extra)")
        lake.run(*FULL)
    assert lake.value("SELECT count(*) FROM t WHERE id IN (1, 2, 3, 4, 5)") == 5
    assert_at_rest(lake, *FULL)


def partitions(lake, table):
    return lake.sql(
        "SELECT key, sum(record_count) FROM (SELECT data_file_id,"
        " list(partition_value ORDER BY partition_key_index) AS key"
        " FROM meta.ducklake_file_partition_value GROUP BY 1)"
        " JOIN meta.ducklake_data_file f USING (data_file_id)"
        " JOIN meta.ducklake_table t USING (table_id)"
        f" WHERE f.end_snapshot IS NULL AND table_name = '{table}' GROUP BY 1 ORDER BY 1"
    )


@pytest.mark.occasional(2)
@pytest.mark.sampled(3)
@pytest.mark.parametrize("keys", ["year(k), month(k)", "bucket(5, pad), year(k)", "k"])
def test_rows_move_to_the_partitions_that_ducklake_would_choose(lake, keys):
    shuffled(lake, "TIMESTAMPTZ '2025-01-01' + to_days(nullif(i % 40, 3)::INT * 20)", "TIMESTAMPTZ")
    lake.sql(
        "CREATE TABLE stock AS FROM t LIMIT 0",
        f"ALTER TABLE stock SET PARTITIONED BY ({keys})",
        "INSERT INTO stock FROM t",
    )
    with unchanged(lake, most=1):
        lake.sql(f"ALTER TABLE t SET PARTITIONED BY ({keys})")
        lake.run(*FULL, "--table", "t")
    assert partitions(lake, "t") == partitions(lake, "stock")
    assert_at_rest(lake, *FULL, "--table", "t")
    before = current(lake)
    lake.sql("ALTER TABLE t RESET PARTITIONED BY")
    lake.run(*FULL, "--table", "t")
    assert partitions(lake, "t") == [] and current(lake) == before


@pytest.mark.occasional(2)
def test_files_of_the_current_partitioning_keep_their_writers_values(lake):
    lake.sql("CREATE TABLE t (id BIGINT, k TIMESTAMPTZ, pad TEXT)")
    lake.sql("ALTER TABLE t SET PARTITIONED BY (day(k))")
    with lake.attach() as writer:
        writer.execute("SET TimeZone = 'Asia/Tokyo'")
        writer.execute("INSERT INTO t SELECT -range, '2025-01-01 20:00:00+00', '' FROM range(99)")
    lake.sql("ALTER TABLE t SET SORTED BY (id)")
    assert step(lake.report(*FULL), "rewrite")["files_out"] == 1
    assert partitions(lake, "t") == [(["2"], 99)]


def test_a_plain_run_moves_only_what_buckets_hide(any_lake):
    shuffled(any_lake, "i % 100", files=1)
    any_lake.sql("ALTER TABLE t SET PARTITIONED BY (k)")
    assert_at_rest(any_lake, "maintain")
    any_lake.sql("ALTER TABLE t SET PARTITIONED BY (bucket(4, k))")
    state = any_lake.state()
    foreseen = step(any_lake.report("maintain", "--dry-run"), "rewrite")
    assert any_lake.state() == state
    done = step(any_lake.report("maintain"), "rewrite")
    assert all(foreseen[name] == done[name] > 0 for name in ("files_in", "files_out", "bytes_in"))
    assert any_lake.value("SELECT count(*) FROM t WHERE k = 42") == 30
    assert_at_rest(any_lake, "maintain")


@pytest.mark.occasional(2)
def test_the_rule_sorts_what_is_worth_it(lake, tmp_path):
    shuffled(lake)
    lake.sql("ALTER TABLE t SET SORTED BY (k)")
    entry = {"catalog": lake.address, "tables": {"t": {"cluster": True}}}
    (tmp_path / "dredge.yaml").write_text(json.dumps({"lakes": {"shop": entry}}))
    dredge("maintain", "shop", *SMALL_FILES, cwd=tmp_path)
    assert_in_order(lake, "k")
    assert_at_rest(lake, "maintain")
    insert(lake, "hash(i) % 100000", 50_000, 100)
    assert not lake.report("status")["tables"][0]["needs_maintenance"]
    assert step(lake.report("maintain"), "cluster")["files_in"] == 0
    insert(lake, "hash(i) % 100000", 60_000, 9000)
    assert lake.report("status")["tables"][0]["needs_maintenance"]
    assert step(lake.report("maintain"), "cluster")["files_in"] > 4
    assert_in_order(lake, "k")


@pytest.mark.occasional(2)
def test_a_table_beyond_the_ranges_of_one_pass(tmp_path):
    lake = Lake(f"{tmp_path}/catalog.ducklake", f"{tmp_path}/data/")
    shuffled(lake, files=2, rows=100_000)
    lake.sql("ALTER TABLE t SET SORTED BY (k)")
    before = current(lake)
    lake.run(*FULL, "--memory-limit", "128MiB")
    assert lake.live_files() > 64 and current(lake) == before
    assert_in_order(lake, "k")


@pytest.mark.occasional(2)
def test_no_task_starts_after_the_time_limit(lake):
    shuffled(lake)
    lake.sql("ALTER TABLE t SET SORTED BY (k)")
    head = lake.head()
    assert "out_of_time" in lake.report(*FULL, "--max-duration", "1ms", expect=3)["reasons"]
    assert lake.head() == head


def test_a_damaged_file_is_left_and_the_others_come_to_rest(lake):
    shuffled(lake)
    lake.sql("ALTER TABLE t SET SORTED BY (k)")
    damaged = lake.value(f"SELECT min(path) {LIVE}")
    with open(f"{lake.data}main/t/{damaged}", "r+b") as file:
        file.truncate(1000)
    assert step(lake.report(*FULL, expect=3), "rewrite")["files_in"] == 3
    assert step(lake.report(*FULL, expect=3), "rewrite")["files_in"] == 0


@pytest.mark.occasional(2)
def test_where_narrows_the_sort(lake):
    shuffled(lake)
    lake.sql("ALTER TABLE t SET SORTED BY (k)")
    assert step(lake.report(*FULL, "--where", "id < 6000"), "rewrite")["files_in"] == 2
    assert_at_rest(lake, *FULL, "--where", "id < 6000")


@pytest.mark.occasional(2)
def test_writers_go_on_during_a_sort(served_lake):
    shuffled(served_lake)
    served_lake.sql("ALTER TABLE t SET SORTED BY (k)")
    writes = ["DELETE FROM t WHERE id = 5", "UPDATE t SET pad = 'new' WHERE id BETWEEN 100 AND 199"]
    expected = []

    def write():
        served_lake.sql(writes.pop())
        expected.append(current(served_lake))

    command = ("maintain", served_lake.address, "--steps", "rewrite", *FULL[1:4])
    assert faults.run_pausing(command, write, times=2) == 2
    assert current(served_lake) == expected[-1]
    assert_in_order(served_lake, "k")


@pytest.mark.occasional(4)
@pytest.mark.sampled(3)
@pytest.mark.parametrize("part", range(3))
def test_a_fault_at_any_call_costs_nothing(tmp_path, part):
    lake = Lake(f"sqlite:{tmp_path}/catalog.sqlite", f"{tmp_path}/data/")
    shuffled(lake, files=2)
    lake.sql("ALTER TABLE t SET SORTED BY (k)", "ALTER TABLE t SET PARTITIONED BY (bucket(2, id))")
    rows = "SELECT count(*), sum(hash(t, rowid)) FROM t"
    before, pristine = lake.sql(rows), faults.Pristine(lake, tmp_path / "pristine")
    command = ("maintain", lake.address, "--full", "--threads", "1", *SMALL_FILES)
    for fault in faults.chosen(faults.possible_faults(command), others=6)[part::3]:
        pristine.restore()
        faults.run_with(fault, command)
        assert lake.sql(rows) == before, fault
        lake.run(*FULL[:4], *KEEP_NOTHING)
        assert lake.sql(rows) == before, fault
        assert lake.value("SELECT count(*) FROM t WHERE id IN (1, 2, 3, 4)") == 4
        lake.run("maintain", *KEEP_NOTHING)
        assert len(lake.files()) == lake.live_files()
