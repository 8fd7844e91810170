"""Flush, merge and rewrite: what they choose, what they write, and how they fail."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import shapes
import stock
from lake import DREDGE, KEEP_HISTORY, KEEP_NOTHING, Lake, dredge, step
from oracle import unchanged

PARTITIONS = """
    SELECT list(partition_value ORDER BY partition_key_index), parse_dirpath(any_value(path)),
        any_value(record_count)
    FROM meta.ducklake_file_partition_value JOIN meta.ducklake_data_file USING (data_file_id)
    GROUP BY data_file_id ORDER BY ALL"""


def test_flushed_rows_get_the_partitions_and_folders_that_duckdb_gives(any_lake, tmp_path):
    twin = Lake(f"{tmp_path}/twin.ducklake", f"{tmp_path}/twin/", ", DATA_INLINING_ROW_LIMIT 0")
    for lake in (any_lake, twin):
        lake.sql(
            'CREATE TABLE t (k INT, "a b" VARCHAR, at_ TIMESTAMPTZ, day DATE)',
            'ALTER TABLE t SET PARTITIONED BY ("a b", bucket(3, k), day(at_), day(day), hour(at_))',
            "INSERT INTO t SELECT range, ['x/y=%', 'ü', NULL][1 + range % 3],"
            " TIMESTAMPTZ '2026-03-29 22:30:00+00' + to_hours(range), DATE '1969-12-30' + 1"
            " FROM range(8)",
        )
    assert any_lake.inlined_rows() == 8
    with unchanged(any_lake):
        any_lake.run("maintain", "--steps", "flush")
    assert any_lake.inlined_rows() == 0
    assert any_lake.sql(PARTITIONS) == twin.sql(PARTITIONS)


def test_partitions_merge_apart(any_lake):
    any_lake.build(shapes.partitioned, 5)
    with unchanged(any_lake, most=3):
        any_lake.run("maintain", *KEEP_HISTORY)
    assert [(values, folder) for values, folder, _ in any_lake.sql(PARTITIONS)] == [
        ([str(i)], f"bucket={i}") for i in range(5)
    ]
    for table in ("file_column_stats", "file_partition_value"):
        owners = f"SELECT count(DISTINCT data_file_id) FROM meta.ducklake_{table}"
        assert any_lake.value(owners) == 5


def test_a_catalog_in_a_schema_of_its_own(served_lake):
    served_lake.options = ", METADATA_SCHEMA 'My \"Shop\"'"
    served_lake.build(shapes.two_files)
    served_lake.sql("INSERT INTO t VALUES (100)", "DELETE FROM t WHERE k = 0")
    assert "--metadata-schema" in served_lake.run("maintain", expect=1).stderr
    served_lake.run("maintain", "--metadata-schema", 'My "Shop"', *KEEP_NOTHING)
    assert len(served_lake.files()) == 1
    assert served_lake.sql("SELECT count(*), sum(k) FROM t") == [(100, 5050)]


@pytest.mark.parametrize("extra", ["BIGINT", "HUGEINT"])  # the joiner takes no HUGEINT
def test_large_row_groups_are_copied_and_small_ones_gathered(lake, extra):
    with lake.open() as db:
        db.execute(f"CREATE TABLE events AS SELECT *, 0::{extra} FROM ({shapes.events(0, 0)})")
        for first, count in ((0, 130_000), (130_000, 50), (130_050, 140_000), (270_050, 50)):
            db.execute(f"INSERT INTO events SELECT *, id FROM ({shapes.events(first, count)})")
        db.execute("DELETE FROM events WHERE id % 9000 = 25")
    large = max(lake.files(), key=lambda path: path.stat().st_size).read_bytes()
    with unchanged(lake):
        lake.run("maintain", *KEEP_HISTORY)
    (merged,) = (path for path in lake.files() if "delete" not in path.name)
    footer = pq.read_metadata(merged)
    rows = [footer.row_group(i).num_rows for i in range(footer.num_row_groups)]
    assert rows == [122_880, 7_120, 122_880, 17_120, 100]
    assert large[4:1_000_000] in merged.read_bytes()


ASSORTED = """SELECT i AS k, ((i - 150) / 7)::DECIMAL(30, 4) AS d, i % 2 = 0 AS b,
    (150 - i) / 3 AS f, CASE WHEN i % 9 = 0 THEN 'nan' ELSE i::VARCHAR END::FLOAT AS odd,
    NULL::INT AS nothing_, CASE WHEN i >= 100 THEN 'é' || i END AS note,
    repeat('z', 300) || i AS long_, to_days(i::INT) AS span,
    {{'x': -i, 'l': CASE WHEN i % 3 > 0 THEN [i, NULL] WHEN i % 2 = 0 THEN [] END}} AS nested,
    MAP {{i: i::VARCHAR::BLOB}} AS pairs, md5(i::VARCHAR)::UUID AS id,
    DATE '1969-12-01' + i::INT AS day,
    TIMESTAMPTZ '2026-01-01' + to_milliseconds(500 * i) AS moment FROM range({}, {}) r(i)"""


def test_the_joiner_writes_what_it_can_and_duckdb_the_rest(lake):
    """They are told apart by their row ids, which only the joiner writes as deltas."""
    tables = ("joined", "brotli", "sorted")
    lake.sql(
        *(f"CREATE TABLE {table} AS {ASSORTED.format(0, 0)}" for table in tables),
        "CALL lake.set_option('parquet_compression', 'brotli', table_name => 'brotli')",
        *(
            f"INSERT INTO {table} {ASSORTED.format(first, first + 60)}"
            for table in tables
            for first in range(0, 300, 60)
        ),
        "CALL lake.set_option('parquet_compression', 'snappy', table_name => 'brotli')",
        "ALTER TABLE sorted SET SORTED BY (k)",
        *(f"DELETE FROM {table} WHERE k < 20 OR k IN (130, 299)" for table in tables),
        "CREATE TABLE fresh AS FROM joined",
    )
    everything = " UNION ALL ".join(f"SELECT rowid, *, '{table}' FROM {table}" for table in tables)
    rows = f"SELECT r::VARCHAR FROM ({everything}) r ORDER BY 1"
    before = lake.sql(rows)
    lake.run("maintain", *KEEP_NOTHING)
    assert lake.sql(rows) == before and len(before) == 3 * 278
    encodings = {
        path.parent.name: chunk["encodings"]
        for path in lake.files()
        for chunk in pq.read_metadata(path).row_group(0).to_dict()["columns"]
        if chunk["path_in_schema"] == "_ducklake_internal_row_id"
    }
    assert {table: "DELTA_BINARY_PACKED" in used for table, used in encodings.items()} == {
        "joined": True,
        "brotli": False,
        "sorted": False,
    }
    joined, fresh = (
        lake.sql(
            "SELECT column_id, value_count, null_count, min_value, max_value, contains_nan"
            " FROM meta.ducklake_file_column_stats JOIN meta.ducklake_table USING (table_id)"
            f" WHERE table_name = '{table}' AND value_count + null_count > 0 ORDER BY 1"
        )
        for table in ("joined", "fresh")
    )
    assert joined == fresh and len(fresh) == 15


@pytest.mark.parametrize("last_codec", ["zstd", "brotli"])
def test_joined_pieces_stay_in_order_even_if_a_late_one_is_declined(lake, last_codec):
    with lake.open() as db:
        db.execute("CALL lake.set_option('parquet_row_group_size', 2048)")
        shapes.append(db, 12, 900)
        db.execute(f"CALL lake.set_option('parquet_compression', '{last_codec}')")
        shapes.append(db, 1, 900, start=12)
        db.execute("CALL lake.set_option('parquet_compression', 'snappy')")
    with unchanged(lake):
        lake.run("maintain", *KEEP_HISTORY)
    (merged,) = lake.files()
    assert pq.read_metadata(merged).num_row_groups > 2
    assert pq.read_table(merged)["id"].to_pylist() == list(range(13 * 900))


def test_spliced_statistics_equal_those_of_a_fresh_write(lake):
    select = """SELECT (i - 150)::INT AS n, ((i - 150) / 7)::DECIMAL(30, 4) AS d, i % 2 = 0 AS b,
        (150 - i) / 3 AS ratio, CASE WHEN i >= 100 THEN 'é' || i END AS note, {{'x': -i}} AS nested,
        TIMESTAMPTZ '2026-01-01' + to_milliseconds(500 * i) AS moment FROM range({}, {}) r(i)"""
    lake.sql(
        "CALL lake.set_option('parquet_row_group_size', 100)",
        f"CREATE TABLE whole AS {select.format(0, 300)}",
        f"CREATE TABLE parts AS {select.format(0, 100)}",
        *(f"INSERT INTO parts {select.format(first, first + 100)}" for first in (200, 100)),
    )
    lake.run("maintain", *KEEP_HISTORY)
    whole, parts = (
        lake.sql(
            "SELECT column_id, value_count, null_count, min_value, max_value, contains_nan"
            f" FROM meta.ducklake_file_column_stats WHERE table_id = {table} ORDER BY 1"
        )
        for table in (1, 2)
    )
    assert parts == whole and len(whole) == 7


def test_a_large_file_is_not_rewritten_for_a_small_gain(lake):
    lake.build(shapes.batch, 1)
    (large,) = lake.files()
    lake.build(shapes.append, 3, 200, 5000)
    lake.run("maintain", *KEEP_HISTORY)
    assert large.exists() and lake.live_files() == 2


def test_auto_compact_is_honoured_unless_the_table_is_named(lake):
    lake.build(shapes.two_files)
    lake.sql("CALL lake.set_option('auto_compact', false, table_name => 't')")
    assert "auto_compact" in lake.run("maintain").stderr
    assert lake.live_files() == 2
    assert "matches no table" in lake.run("maintain", "--table", "u*", expect=2).stderr
    lake.run("maintain", "--table", "T")
    assert lake.live_files() == 1


@pytest.mark.parametrize("policy", [KEEP_HISTORY, KEEP_NOTHING])
def test_a_dry_run_foretells_every_step(any_lake, policy):
    any_lake.build(shapes.trickle, 15)
    any_lake.build(shapes.append, 3, 200, 1)
    any_lake.sql(
        "UPDATE events SET score = 0 WHERE id % 20 = 0", "DELETE FROM events WHERE id = 201"
    )
    any_lake.sql("CREATE TABLE gone AS FROM range(100)", "DELETE FROM gone WHERE range > 1")
    before = any_lake.state()
    foretold = any_lake.report("maintain", *policy, "--dry-run")
    assert any_lake.state() == before
    done = any_lake.report("maintain", *policy)
    for name in stock.CALLS:
        for count in ("files_in", "files_out", "rows_dropped", "snapshots", "files"):
            assert step(foretold, name).get(count) == step(done, name).get(count), (name, count)
    assert foretold["after"]["live_files"] == done["after"]["live_files"]
    assert 0.5 < foretold["after"]["live_bytes"] / done["after"]["live_bytes"] < 2


def test_a_flush_from_the_wrong_folder_is_refused(tmp_path, monkeypatch):
    home, elsewhere = tmp_path / "home", tmp_path / "elsewhere"
    home.mkdir()
    elsewhere.mkdir()
    monkeypatch.chdir(home)
    lake = Lake(f"{home}/catalog.ducklake", "data/")
    lake.sql("CREATE TABLE t (k INT)")
    for files in (0, 1):
        lake.sql("INSERT INTO t VALUES (1)")
        assert "--data-path" in lake.run("maintain", cwd=elsewhere, expect=3).stderr
        assert (lake.inlined_rows(), lake.live_files()) == (1, files)
        lake.run("maintain", cwd=home)
    assert lake.value("SELECT sum(k) FROM t") == 2
    assert not list(elsewhere.iterdir())


def test_a_file_with_bad_pages_is_named(lake):
    lake.build(shapes.stream, 6)
    victim = lake.files()[3]
    victim.write_bytes(b"PAR1" + b"\xff" * 200 + victim.read_bytes()[204:])
    assert victim.name in lake.run("maintain", *KEEP_NOTHING, expect=3).stderr
    assert victim in lake.files()
    assert lake.live_files() == 2


def test_a_write_that_fails_leaves_nothing_behind(served_lake):
    served_lake.build(shapes.append, 4, 20_000)
    before = served_lake.files()
    with unchanged(served_lake, most=1):
        done = subprocess.run(
            [DREDGE, "maintain", served_lake.address],
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2 << 20,) * 2),
            capture_output=True,
            text=True,
        )
    assert done.returncode == 3 and "too large" in done.stderr
    assert served_lake.files() == before


def fill_a_small_disk(home):
    """Runs in a mount namespace of its own."""
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=10m", "tmpfs", home], check=True)
    lake = Lake(f"sqlite:{home}/catalog.sqlite", f"{home}/data/")
    lake.build(shapes.append, 3, 20_000)
    lake.sql("CREATE TABLE old AS FROM events", "DROP TABLE old")
    with unchanged(lake):
        report = lake.report("maintain", *KEEP_NOTHING, expect=3)
    assert "is free" in report["notices"][0]["message"]
    assert (step(report, "merge")["files_in"], step(report, "cleanup")["files"]) == (0, 1)
    lake.run("maintain", *KEEP_NOTHING)
    assert len(lake.files()) == 1


def test_without_room_to_merge_space_is_still_freed(tmp_path):
    isolated = ["unshare", "--user", "--map-root-user", "--mount"]
    if subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("this system allows no user namespace, in which to mount a small disk")
    script = f"import {Path(__file__).stem} as tests; tests.fill_a_small_disk({str(tmp_path)!r})"
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([*isolated, sys.executable, "-c", script], env=env, check=True)


def test_ctrl_c_during_a_merge_leaves_the_lake_as_it_was(lake):
    lake.build(shapes.append, 20, 50_000)
    before = lake.files()
    with unchanged(lake, most=1):
        process = subprocess.Popen(
            [DREDGE, "maintain", lake.address, "--threads", "1", *KEEP_HISTORY],
            stderr=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            text=True,
            env={**os.environ, "TMPDIR": str(scratch := Path(lake.data).with_name("scratch"))},
            preexec_fn=scratch.mkdir,
        )
        while process.poll() is None and not list(scratch.glob("*/*.parquet")):
            pass
        process.send_signal(signal.SIGINT)
        assert "interrupted" in process.communicate()[1]
    assert (process.returncode, lake.files(), list(scratch.iterdir())) == (3, before, [])
    dredge("maintain", lake.address, *KEEP_HISTORY)
    assert len(lake.files()) == 1


def test_rows_inlined_long_after_a_schema_change_keep_their_values(any_lake):
    any_lake.sql(
        "CALL lake.set_option('data_inlining_row_limit', 0)",
        "CREATE TABLE t (a INT, b FLOAT)",
        "ALTER TABLE t ADD COLUMN c INT",
        "ALTER TABLE t ALTER b TYPE DOUBLE",
        "CALL lake.set_option('data_inlining_row_limit', 10)",
        "INSERT INTO t VALUES (1, 0.123456789012, 3)",
    )
    assert any_lake.inlined_rows() == 1
    any_lake.run("maintain")
    assert (any_lake.inlined_rows(), any_lake.sql("FROM t")) == (0, [(1, 0.123456789012, 3)])


def test_rows_that_one_transaction_wrote_and_deleted_stay_in_the_feed(lake):
    lake.build(shapes.two_files)
    lake.sql(
        "BEGIN",
        "INSERT INTO t FROM range(100, 150)",
        "UPDATE t SET k = -k WHERE k >= 120",
        "DELETE FROM t WHERE k = 100",
        "COMMIT",
    )
    with unchanged(lake):
        lake.run("maintain", *KEEP_HISTORY)
    assert lake.live_files() == 1


def test_a_commit_on_a_damaged_catalog_is_refused_for_each_table(lake):
    lake.build(shapes.two_files)
    lake.build(shapes.stream, 2)
    lake.tamper("UPDATE meta.ducklake_snapshot SET next_file_id = 1")
    before = lake.files()
    notices = lake.report("maintain", expect=3)["notices"]
    assert {n["table"] for n in notices if "next file id" in n["message"]} == {
        "main.t",
        "main.events",
    }
    assert lake.files() == before


def test_inputs_of_different_schemas_keep_their_order(lake):
    lake.sql("CREATE TABLE t AS SELECT 0 AS k", "UPDATE t SET k = -1")
    lake.sql("INSERT INTO t FROM range(1, 31)", "UPDATE t SET k = -k WHERE k % 13 = 1")
    with unchanged(lake):
        lake.run("maintain", *KEEP_HISTORY)
    assert lake.live_files() == 2


def test_a_dry_run_fails_on_a_lost_input_as_the_real_run_does(lake):
    lake.build(shapes.stream, 3)
    lost = lake.files()[0]
    lost.unlink()
    for flags in (("--dry-run",), ()):
        done = lake.run("maintain", "--steps", "merge", *flags, expect=3)
        assert "merge skipped a file" in done.stderr and lost.name in done.stderr
