"""`check` finds damage and nothing else, and `--repair` mends it without losing a row."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import shapes
from faults import Fault, Pristine, run_with
from lake import KEEP_NOTHING, Lake, dredge

INLINED_DELETES = "meta.ducklake_inlined_delete_1"
QUEUE_LIVE_FILE = (
    "INSERT INTO meta.ducklake_files_scheduled_for_deletion"
    " SELECT 99, 'main/t/' || path, true, now() FROM meta.ducklake_data_file WHERE data_file_id = 0"
)
MENDABLE = (
    "UPDATE meta.ducklake_snapshot SET next_file_id = 1, next_catalog_id = 1",
    "UPDATE meta.ducklake_table_stats SET next_row_id = 10, record_count = NULL",
    QUEUE_LIVE_FILE,
    f"INSERT INTO {INLINED_DELETES} SELECT * FROM {INLINED_DELETES}",
    f"INSERT INTO {INLINED_DELETES} VALUES (0, 5, 5)",  # also in the delete file
    "INSERT INTO meta.ducklake_file_column_stats (data_file_id, table_id) VALUES (77, 1)",
    "INSERT INTO meta.ducklake_column_tag (table_id) VALUES (77)",
)
# Seen in the catalog alone.
CATALOG_DAMAGE = {
    "missing-primary-key": "CREATE OR REPLACE TABLE meta.ducklake_schema AS"
    " FROM meta.ducklake_schema",
    "no-snapshot": "DELETE FROM meta.ducklake_snapshot",
    "bad-token": "UPDATE meta.ducklake_snapshot_changes SET changes_made = 'vacuumed:1'",
    "overlapping-versions": "INSERT INTO meta.ducklake_table"
    " SELECT * REPLACE ('u' AS table_name) FROM meta.ducklake_table",
    "table-without-schema": "DELETE FROM meta.ducklake_schema",
    "table-without-columns": "DELETE FROM meta.ducklake_column",
    "table-without-totals": "DELETE FROM meta.ducklake_table_stats",
    "file-without-table": "DELETE FROM meta.ducklake_table",
    "file-without-schema-version": "DELETE FROM meta.ducklake_schema_versions",
    "bad-partition-values": "UPDATE meta.ducklake_data_file SET partition_id = 9;"
    " INSERT INTO meta.ducklake_partition_column VALUES (9, 1, 0, 1, 'identity')",
    "two-delete-files": "INSERT INTO meta.ducklake_delete_file"
    " SELECT * REPLACE (-1 AS delete_file_id) FROM meta.ducklake_delete_file",
    "delete-without-file": "UPDATE meta.ducklake_delete_file SET data_file_id = 77",
    "delete-out-of-range": f"UPDATE {INLINED_DELETES} SET row_id = 50",
    "missing-inlined-table": "INSERT INTO meta.ducklake_inlined_data_tables VALUES (1, 'gone', 9)",
    "dead-inlined-rows": "INSERT INTO meta.ducklake_inlined_data_1_1 VALUES (0, 0, 0, 1)",
    "relative-data-path": "UPDATE meta.ducklake_metadata SET value = 'd/' WHERE key = 'data_path'",
}
# Seen only beside the files.
DEEP_DAMAGE = {
    "wrong-row-count": "UPDATE meta.ducklake_data_file SET record_count = 49",
    "wrong-bounds": "UPDATE meta.ducklake_file_column_stats SET max_value = '60'",
    "repeated-row-id": "UPDATE meta.ducklake_data_file SET row_id_start = 0",
    "bad-deletes": "UPDATE meta.ducklake_delete_file SET delete_count = 19",
    "registered-twice": "INSERT INTO meta.ducklake_data_file SELECT * REPLACE"
    " (77 AS data_file_id, 500 AS row_id_start) FROM meta.ducklake_data_file"
    " WHERE data_file_id = 1",
}
WARNINGS = {"dead-inlined-rows", "relative-data-path", "registered-twice"}


def with_deletes(db):
    """Two files of 50 rows: one with a delete file for 20, and one with an inlined delete."""
    shapes.two_files(db)
    db.execute("DELETE FROM t WHERE k < 20")
    db.execute("DELETE FROM t WHERE k = 70")


def codes(lake, *flags, expect=3):
    return {f["code"] for f in lake.report("check", *flags, expect=expect)["findings"]}


def data_files(lake):
    paths = lake.sql("SELECT path FROM meta.ducklake_data_file ORDER BY data_file_id")
    return [Path(lake.data, "main/t", path) for (path,) in paths]


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    lake = Lake(f"{folder}/catalog.ducklake", f"{folder}/data/")
    lake.build(with_deletes)
    return Pristine(lake, tmp_path_factory.mktemp("copy"))


@pytest.fixture
def sound(pristine):
    pristine.restore()
    return pristine.lake


def test_legal_states_are_not_errors(any_lake):
    any_lake.build(shapes.trickle, 7)
    any_lake.build(with_deletes)
    any_lake.sql(
        "CALL ducklake_flush_inlined_data('lake', table_name => 'events')",
        'CREATE SCHEMA "a,""b"; CREATE TABLE "a,""b"."c.d:" AS FROM range(20)',
        "ALTER TABLE t ADD COLUMN p INT; ALTER TABLE t SET PARTITIONED BY (p)",
        "INSERT INTO t SELECT i, nullif(i % 2, 0) FROM range(100, 150) r(i)",
        "UPDATE t SET k = -k WHERE k > 120",
        "ALTER TABLE t RENAME TO u; ALTER TABLE u RENAME k TO j",
        "CREATE VIEW v AS SELECT 1; CREATE OR REPLACE VIEW v AS SELECT 2; CREATE MACRO m() AS 1",
        'DROP SCHEMA "a,""b" CASCADE',
    )
    assert codes(any_lake, "--deep", expect=0) == set()
    any_lake.sql("CALL lake.set_option('expire_older_than', '0 seconds')", "CHECKPOINT lake")
    assert codes(any_lake, "--deep", expect=0) <= {"ownerless-rows", "dead-inlined-rows"}
    any_lake.sql(
        "INSERT INTO u SELECT i, 1 FROM range(200, 250) r(i)", "DELETE FROM u WHERE j = 30"
    )
    any_lake.run("maintain", *KEEP_NOTHING)
    assert codes(any_lake, "--sample", "0.9", expect=0) <= {"ownerless-rows"}


@pytest.mark.parametrize("code", CATALOG_DAMAGE | DEEP_DAMAGE)
def test_damage_to_the_catalog_has_its_code(sound, code):
    sound.tamper((CATALOG_DAMAGE | DEEP_DAMAGE)[code])
    flag = "--deep" if code in DEEP_DAMAGE else "--no-listing"
    allowed = (0, 3) if code == "registered-twice" else 0 if code in WARNINGS else 3
    findings = sound.report("check", flag, expect=allowed)["findings"]
    found = next(finding for finding in findings if finding["code"] == code)
    assert found["severity"] == ("warning" if code in WARNINGS else "error")
    assert found["message"] and found["consequence"] and found["remedy"]


def overwrite(path, at, data):
    content = bytearray(path.read_bytes())
    content[at : at + len(data)] = data
    path.write_bytes(content)


FILE_DAMAGE = {
    "missing-file": Path.unlink,
    "wrong-size": lambda path: path.write_bytes(b""),
    "bad-footer": lambda path: overwrite(path, -8, b"\xff" * 4),
    "bad-pages": lambda path: overwrite(path, 4, b"\xff" * 40),
}


@pytest.mark.parametrize("code", FILE_DAMAGE)
def test_damage_to_a_file_names_it(sound, code):
    path = data_files(sound)[1]
    FILE_DAMAGE[code](path)
    (found,) = sound.report("check", "--deep", expect=3)["findings"]
    assert (found["code"], found["table"], found["path"]) == (code, "main.t", str(path))


def test_a_file_that_cannot_be_looked_at_is_not_called_missing(sound, tmp_path):
    loop = tmp_path / "loop.parquet"
    loop.symlink_to(loop)
    sound.tamper(
        f"UPDATE meta.ducklake_data_file SET path = '{loop}', path_is_relative = false"
        " WHERE data_file_id = 1"
    )
    assert codes(sound) == {"unreadable-file"}


def test_another_lakes_files_are_a_warning(sound):
    path = data_files(sound)[0]
    for i in range(12):
        shutil.copy(path, path.with_name(f"{path.stem[:-2]}{i:02}-d0123abcd.parquet"))
    assert codes(sound, expect=0) == {"shared-data-path"}


def test_a_broken_sqlite_file_is_found(tmp_path):
    lake = Lake(f"sqlite:{tmp_path}/catalog.sqlite", f"{tmp_path}/data/")
    lake.build(shapes.two_files)
    with closing(sqlite3.connect(tmp_path / "catalog.sqlite")) as db:
        page, size = db.execute(
            "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size"
            " WHERE name = 'ducklake_file_column_stats'"
        ).fetchone()
    overwrite(tmp_path / "catalog.sqlite", (page - 1) * size, b"\xff" * 16)
    assert codes(lake) == {"corrupt-catalog"}


def test_repair_saves_mends_and_lets_writers_in(any_lake, tmp_path):
    any_lake.build(with_deletes)
    any_lake.sql("USE memory", *MENDABLE)
    before, saved = any_lake.state(), tmp_path / "saved.json"
    rehearsed = any_lake.report("check", "--repair", "--dry-run", "--save-to", saved, expect=3)
    assert any_lake.state() == before and not saved.exists()
    wanted = {"low-counter", "null-totals", "queued-in-use", "repeated-delete", "ownerless-rows"}
    assert {finding["code"] for finding in rehearsed["findings"]} == wanted

    done = any_lake.report("check", "--repair", "--deep", "--save-to", saved)
    assert done["findings"] == [] and done["repairs"] == rehearsed["repairs"]
    record = json.loads(saved.read_text())
    rows = {edit["code"]: edit["rows"] for edit in record["edits"]}
    assert record["format_version"] == 1 and set(rows) == wanted | {"bad-deletes"}
    assert rows["low-counter"][0]["next_row_id"] == 10
    assert any_lake.sql(
        "CALL ducklake_cleanup_old_files('lake', cleanup_all => true)",
        "INSERT INTO t FROM range(100, 150)",
        "CREATE TABLE u AS FROM t",
        "SELECT count(*), count(DISTINCT rowid), sum(k) FROM t",
    ) == [(129, 129, sum(range(20, 150)) - 70)]
    assert any_lake.value("SELECT min(k) FROM t") == 20


def test_a_killed_repair_changes_nothing_and_the_next_finishes(sound, tmp_path):
    sound.sql("USE memory", *MENDABLE)
    before, saved = sound.state(), tmp_path / "saved.json"
    args = ("check", sound.address, "--repair", "--save-to", saved)
    run_with(Fault("sql_exec", 4, "die"), args)
    assert json.loads(saved.read_text())["edits"]
    assert "--save-to" in dredge(*args, expect=1).stderr  # never overwritten
    assert sound.state() == before
    text = sound.run("check", "--repair", cwd=tmp_path).stdout
    assert (tmp_path / re.search(r"dredge-repair-\d+\.json", text)[0]).exists()
    assert "Nothing to repair" in sound.run("check", "--repair", cwd=tmp_path).stdout


def test_lost_files_are_dropped_only_on_request(sound, tmp_path):
    drop = ("--repair", "--drop-lost-files")
    sound.run("check", drop[1], expect=2)
    moved = shutil.move(Path(sound.data, "main"), tmp_path)
    assert "every file" in sound.run("check", *drop, expect=1, cwd=tmp_path).stderr
    shutil.move(moved, sound.data)
    data_files(sound)[1].unlink()
    sound.run("check", "--repair", expect=3, cwd=tmp_path)
    done = sound.report("check", *drop, cwd=tmp_path)
    assert done["rows_lost"] == 49 and done["findings"] == []
    saved = "".join(path.read_text() for path in tmp_path.glob("dredge-repair-*.json"))
    assert "record_count" in saved and "encryption_key" not in saved
    assert sound.sql("SELECT count(*), max(k) FROM t") == [(30, 49)]
    next(path for path in sound.files() if "delete" in path.name).unlink()
    assert sound.report("check", *drop, expect=3, cwd=tmp_path)["repairs"] == []


@pytest.mark.parametrize("part", ["end", "page header", "page"])
def test_a_file_that_cannot_be_read_is_given_up(sound, tmp_path, part):
    path = data_files(sound)[1]
    data = path.read_bytes()
    at = 4 if part == "page header" else 24
    path.write_bytes(data[:-20] if part == "end" else data[:at] + b"\xff" * 16 + data[at + 16 :])
    sound.run("check", "--deep", "--repair", expect=3, cwd=tmp_path)
    done = sound.report("check", "--deep", "--repair", "--drop-lost-files", cwd=tmp_path)
    assert done["rows_lost"] == 49 and path.exists()
    assert sound.sql("SELECT count(*), max(k) FROM t") == [(30, 49)]


def test_a_file_that_may_still_exist_is_not_given_up(sound, tmp_path):
    drop = ("--repair", "--drop-lost-files")
    path, before = data_files(sound)[1], sound.live_files()
    sound.sql(f"COPY (FROM range(3)) TO '{path}' (FORMAT parquet)")  # another file, but readable
    assert sound.report("check", *drop, expect=3, cwd=tmp_path)["repairs"] == []
    path.unlink()
    path.symlink_to(tmp_path / "unmounted" / path.name)
    assert "leads nowhere" in sound.run("check", *drop, expect=1, cwd=tmp_path).stderr
    assert sound.live_files() == before


def test_a_large_postgres_catalog_gets_indexes(served_lake, tmp_path):
    served_lake.build(shapes.two_files)
    served_lake.tamper(
        "INSERT INTO meta.ducklake_file_column_stats (data_file_id, table_id, column_id)"
        " SELECT 0, 1, 2 + i FROM range(100000) r(i)"
    )
    assert codes(served_lake, "--no-listing", expect=0) == {"missing-index"}
    done = served_lake.report("check", "--no-listing", "--repair", cwd=tmp_path)
    assert len(done["repairs"]) == 2 and done["findings"] == []
