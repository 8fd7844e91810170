"""The figures of `status`, against the storage and against what maintenance then does."""

import shutil

import shapes
from lake import dredge, step


def table(report, name):
    return next(entry for entry in report["tables"] if entry["name"] == f"main.{name}")


def date_snapshots(lake, hours_apart):
    """The newest is half a step old."""
    lake.tamper(
        "UPDATE meta.ducklake_snapshot SET snapshot_time = now() -"
        f" to_minutes(({lake.head()} - snapshot_id) * {hours_apart * 60} + {hours_apart * 30})"
    )


def test_bytes_agree_with_the_storage(any_lake):
    any_lake.build(shapes.two_files)
    any_lake.sql("DELETE FROM t WHERE k < 20", "CREATE OR REPLACE TABLE t AS FROM range(50)")
    history = any_lake.disk_bytes()
    live = any_lake.value("SELECT data_file_size_bytes FROM ducklake_list_files('lake', 't')")
    any_lake.sql("INSERT INTO t VALUES (1), (2)", "DELETE FROM t WHERE range = 7")
    folder = any_lake.files()[0].parent
    (folder / "ducklake-stray.parquet").write_bytes(b"12345")
    (folder.parent / "notes.txt").write_bytes(b"123")
    before = any_lake.state()
    report, unlisted = any_lake.report("status"), any_lake.report("status", "--no-listing")
    assert any_lake.state() == before
    known = {"live": live, "history": history - live}
    assert report["bytes"] == known | {"queued": 0, "orphaned": 5, "foreign": 3}
    assert unlisted["bytes"] == known | {"queued": None, "orphaned": None, "foreign": None}
    assert report["total_bytes"] == history + 8 and report["catalog_bytes"] > 0
    (only,) = report["tables"]
    assert only["bytes"] == report["bytes"] | {"foreign": 0}
    counts = ("rows", "deleted_rows", "inlined_rows", "inlined_deletes")
    assert [only[key] for key in counts] == [50, 1, 2, 1]


def test_a_bucket_is_listed(bucket):
    lake, _, keys = bucket
    lake.build(shapes.replaced, 2)
    report = lake.report("status")
    assert report["files"]["live"] + report["files"]["history"] == len(keys()) == 2
    assert report["total_bytes"] == lake.report("status", "--no-listing")["total_bytes"]
    assert report["free_bytes"] is None and report["days_until_full"] is None


def test_an_import_outside_the_data_path_counts(lake, tmp_path):
    lake.build(shapes.two_files)
    outside = shutil.copy(lake.files()[0], tmp_path / "outside.parquet")
    lake.sql(f"CALL ducklake_add_data_files('lake', 't', '{outside}')")
    lake.files()[1].unlink()
    report = lake.report("status", expect=3)
    assert report["bytes"]["live"] == lake.disk_bytes() + outside.stat().st_size
    assert (report["elsewhere_bytes"], report["missing_files"]) == (outside.stat().st_size, 1)


def test_retention_of_a_nightly_rebuild(lake):
    lake.build(shapes.replaced, 1)
    lake.run("pin", "first")
    lake.build(shapes.replaced, 4)
    date_snapshots(lake, 24)
    sizes = [path.stat().st_size for path in lake.files()]
    report = lake.report("status", "--expire-older-than", "1d")
    assert [w["freed_bytes"] for w in report["windows"]] == [sum(sizes[1:4]), sum(sizes[1:3]), 0, 0]
    assert [pin["held_bytes"] for pin in report["pins"]] == [sizes[0]]
    assert sum(day["added_bytes"] for day in report["days"]) == sum(sizes)
    assert round(sum(sizes) / report["growth_bytes_per_day"], 1) == 5.5
    assert report["days_until_full"] == report["free_bytes"] // report["growth_bytes_per_day"]
    events = table(lake.report("status"), "events")
    assert (events["pattern"], round(events["stored_copies"])) == ("rebuilt", 14)

    snapshots = len(lake.snapshots())
    lake.run("maintain", "--steps", "expire", "--expire-older-than", "1d")
    after = lake.report("status")
    assert after["bytes"]["queued"] == report["windows"][1]["freed_bytes"]
    assert snapshots - after["snapshots"] == report["windows"][1]["snapshots_expired"]

    lake.tamper(
        "UPDATE meta.dredge_runs SET started_at_us = started_at_us - 2 * 86400e6::BIGINT,"
        " live_bytes_after = live_bytes_after - 2001"
    )
    assert lake.report("status")["growth_bytes_per_day"] == 1000


def test_mergeable_files_are_those_that_merge(lake):
    lake.sql(
        "CREATE TABLE t (k INT, p INT)",
        "ALTER TABLE t SET PARTITIONED BY (p)",
        "INSERT INTO t SELECT i, i % 3 FROM range(90) r(i)",
        "INSERT INTO t SELECT i, i % 2 FROM range(90) r(i)",
        "ALTER TABLE t ADD COLUMN c INT",
        "INSERT INTO t SELECT i, 0, 0 FROM range(90) r(i)",
        "CREATE TABLE groups (k BIGINT)",
        "CALL lake.set_option('parquet_row_group_size', 2048, table_name => 'groups')",
        "INSERT INTO groups FROM range(30000)",
        "DELETE FROM groups WHERE k > 100",
    )
    report = lake.report("status")
    t, groups = table(report, "t"), table(report, "groups")
    assert (t["mergeable_files"], t["files_after_merge"], t["size_classes"][0]) == (4, 2, 6)
    assert (groups["tiny_row_group_files"], groups["files_to_rewrite"]) == (1, 1)
    assert groups["needs_maintenance"] and t["needs_maintenance"]
    merge = step(lake.report("maintain", "--steps", "merge"), "merge")
    assert (merge["files_in"], merge["files_out"]) == (4, 2)


def test_advice_can_be_pasted(lake, tmp_path):
    odd = '"it\'s ""${odd}"", #1"'
    lake.sql(
        f"CREATE TABLE {odd} (k BIGINT)",
        *[f"INSERT INTO {odd} FROM range(40)"] * 10,
        "CREATE TABLE u AS SELECT i AS k, 0 AS v FROM range(500) r(i)",
        *[f"UPDATE u SET v = 1 WHERE k % 20 = {i}" for i in range(2)],
    )
    report = lake.report("status")
    assert sorted(entry["pattern"] for entry in report["tables"]) == ["streaming", "update-heavy"]
    assert sorted((item["setting"], item["value"]) for item in report["advice"]) == [
        ("data_inlining_row_limit", "100"),
        ("rewrite_delete_threshold", "0.3"),
        ("schedule", "0 * * * *"),
        ("target_file_size", "128MB"),
        ("target_file_size", "64MB"),
    ]
    (tmp_path / "dredge.yaml").write_text(report["advice_yaml"])
    dredge("maintain", "lake", cwd=tmp_path)
    files = lake.live_files()
    call = report["advice_yaml"].splitlines()[-1].removeprefix("# ")
    lake.sql(call, f"INSERT INTO {odd} FROM range(40)")
    assert lake.live_files() == files
