"""Cleanup and the orphan sweep: what they delete, and above all what they spare."""

import os
import time
from pathlib import Path

import pytest
import shapes
from lake import KEEP_NOTHING, Lake, literal, step

CLEANUP = ("--steps", "cleanup")
SWEEP = ("--steps", "orphans")


def stray(lake, relative, days=30):
    path = Path(lake.data) / relative
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"0123456789")
    os.utime(path, (time.time() - days * 86400,) * 2)
    return path


def enqueue(lake, *paths, days=30, file_id="NULL"):
    """Add entries as another program might. A path is relative unless it starts with a slash."""
    queued_at = "NULL" if days is None else f"now() - INTERVAL {days} DAY"
    values = ", ".join(
        f"({file_id}, {literal(path)}, {not str(path).startswith('/')}, {queued_at})"
        for path in paths
    )
    lake.tamper(f"INSERT INTO meta.ducklake_files_scheduled_for_deletion VALUES {values}")


def said(done):
    return done.stdout + done.stderr


def freed(report, name):
    return step(report, name)["files"], step(report, name)["bytes"]


def test_cleanup_trusts_no_entry(any_lake, tmp_path):
    any_lake.build(shapes.two_files)
    live = any_lake.files()
    (Path(any_lake.data) / "away").symlink_to(tmp_path)
    outside = stray(any_lake, "../data-other/precious")
    due, twice, young, timeless = (stray(any_lake, f"main/t/it's {n}?") for n in range(4))
    enqueue(any_lake, f"main//t/./{live[0].name}", "main/t/gone", f"main/t/{due.name}")
    enqueue(any_lake, outside, "../data-other/precious", "away/data-other/precious", file_id=1)
    enqueue(any_lake, twice, twice, f"main/t/{twice.name}", young, file_id=1)
    enqueue(any_lake, live[1], f"main/t/{young.name}", days=1, file_id=1)
    enqueue(any_lake, timeless, days=None)

    before = any_lake.state()
    assert freed(any_lake.report("maintain", *CLEANUP, "--dry-run"), "cleanup") == (2, 20)
    assert any_lake.state() == before
    assert freed(any_lake.report("maintain", *CLEANUP), "cleanup") == (2, 20)
    assert all(path.exists() for path in (*live, outside, young, timeless))
    assert not due.exists() and not twice.exists()
    left = any_lake.sql("SELECT path FROM meta.ducklake_files_scheduled_for_deletion")
    assert sorted(Path(path).name for (path,) in left) == [young.name, young.name, timeless.name]


def test_a_file_that_cannot_be_deleted_stays_queued(lake):
    lake.build(shapes.two_files)
    stray(lake, "main/t/stubborn/content")
    other = stray(lake, "main/t/other")
    enqueue(lake, "main/t/stubborn", "main/t/other")
    assert "stubborn" in said(lake.run("maintain", *CLEANUP, expect=3))
    assert (lake.queued(), other.exists()) == (1, False)


def test_an_unmounted_data_path_keeps_the_queue(lake, tmp_path):
    lake.build(shapes.two_files)
    enqueue(lake, "main/t/old")
    Path(lake.data).rename(tmp_path / "unmounted")
    assert "live files" in said(lake.run("maintain", *CLEANUP, expect=3))
    assert lake.queued() == 1


def test_only_the_chosen_tables_lose_files(lake):
    lake.sql(*(f"CREATE TABLE {table} AS FROM range(50)" for table in "ab"))
    names = ("ducklake-queued.parquet", "k=1/ducklake-orphan.parquet")
    files = [stray(lake, f"main/{table}/{name}") for table in "ab" for name in names]
    enqueue(lake, files[0], files[2])
    lake.run("maintain", "--steps", "cleanup,orphans", "--table", "a")
    assert [path.exists() for path in files] == [False, False, True, True]
    assert lake.queued() == 2, "b's entry, and a's swept orphan"


def test_the_sweep_takes_only_this_lakes_names_in_its_tables_folders(any_lake):
    any_lake.build(shapes.two_files)
    any_lake.sql("DELETE FROM t WHERE k < 20", "DELETE FROM t WHERE k >= 50")
    known = any_lake.files()
    orphans = [
        stray(any_lake, "main/t/ducklake-1.parquet"),
        stray(any_lake, "main/t/ducklake-2-delete.puffin"),
        stray(any_lake, "main/t/year=2026/kind=a%2Fb/ducklake-3-delete.parquet"),
    ]
    spared = [
        stray(any_lake, "main/t/ducklake-young.parquet", days=1),
        stray(any_lake, "main/t/ducklake-queued.parquet"),
        stray(any_lake, "main/t/export.parquet"),
        stray(any_lake, "main/t/saved/ducklake-5.parquet"),
        stray(any_lake, "main/other/ducklake-6.parquet"),
        stray(any_lake, "ducklake-7.parquet"),
    ]
    enqueue(any_lake, spared[1], days=1)
    for path in known:
        os.utime(path, (0, 0))
    assert freed(any_lake.report("maintain", *SWEEP), "orphans") == (3, 30)
    assert not any(path.exists() for path in orphans)
    assert all(path.exists() for path in known + spared)


def test_no_orphan_goes_while_a_live_file_is_missing(lake):
    lake.build(shapes.two_files)
    lost = lake.files()[0]
    moved = lost.rename(lost.with_name("ducklake-moved.parquet"))
    assert lost.name in said(lake.run("maintain", *SWEEP, *KEEP_NOTHING, expect=3))
    assert moved.exists()


def test_a_row_without_a_table_spares_files_of_its_name(lake):
    lake.build(shapes.two_files)
    lake.tamper("UPDATE meta.ducklake_data_file SET table_id = 99")
    lake.run("maintain", *SWEEP, *KEEP_NOTHING)
    assert len(lake.files()) == 2


@pytest.mark.parametrize(
    ("orphans", "known", "suspect"), [(10, 2, False), (11, 2, True), (11, 11, False)]
)
def test_a_folder_that_is_mostly_orphans_needs_force(lake, orphans, known, suspect):
    lake.build(shapes.stream, known)
    for n in range(orphans):
        stray(lake, f"main/events/part={n}/ducklake-{n}.parquet")
    lake.run("maintain", *SWEEP, "--orphan-older-than", "60 days")
    lake.run("policy", "--unset", "orphan_older_than")
    done = lake.run("maintain", *SWEEP, expect=3 if suspect else 0)
    assert ("--force-orphans" in said(done)) == suspect
    assert len(lake.files()) == known + (orphans if suspect else 0)
    lake.run("maintain", *SWEEP, "--force-orphans")
    assert len(lake.files()) == known


def test_what_a_crashed_dredge_left_needs_no_force(lake):
    lake.build(shapes.two_files)
    lake.run("maintain", "--steps", "merge,cleanup", *KEEP_NOTHING)
    (merged,) = lake.files()
    for n in range(20):
        stray(lake, f"main/t/ducklake-{n}-{merged.name.rpartition('-')[2]}")
    lake.run("maintain", *SWEEP)
    assert lake.files() == [merged]


def test_a_lake_without_files_needs_no_data_path(lake):
    lake.sql("CREATE TABLE t (k INT)")
    assert freed(lake.report("maintain", *SWEEP), "orphans") == (0, 0)
    assert not Path(lake.data).exists()


def test_foreign_files_are_reported_but_not_the_catalog(tmp_path):
    lake = Lake(f"sqlite:{tmp_path}/catalog.sqlite", f"{tmp_path}/")
    lake.build(shapes.two_files)
    assert "left alone" not in said(lake.run("maintain", *SWEEP, *KEEP_NOTHING))
    notes = stray(lake, "notes.txt")
    assert notes.name in said(lake.run("maintain", *SWEEP, *KEEP_NOTHING))
    assert notes.exists()


def test_a_dry_run_foretells_what_is_freed(any_lake):
    any_lake.build(shapes.replaced, 3)
    any_lake.build(shapes.two_files)
    stray(any_lake, "main/events/ducklake-stray.parquet")
    dry = any_lake.report("maintain", *KEEP_NOTHING, "--dry-run")
    real = any_lake.report("maintain", *KEEP_NOTHING)
    assert freed(dry, "cleanup") == freed(real, "cleanup")
    assert freed(dry, "orphans") == freed(real, "orphans") == (1, 10)
    assert step(real, "cleanup")["files"] == 4
