"""Help, settings, output and exit codes."""

import contextlib
import json
import os
import pty
import re
import subprocess

import pytest
import shapes
from lake import DREDGE, KEEP_HISTORY, KEEP_NOTHING, dredge, step


def on_a_terminal(*args, env):
    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen([DREDGE, *args], stdout=theirs, stderr=theirs, env=os.environ | env) as p:
        os.close(theirs)
        with contextlib.suppress(OSError):  # a terminal ends with EIO
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert p.returncode == 0, shown
    return shown.decode()


def test_help_and_version():
    assert "maintain" in dredge("--help").stdout
    assert "Usage" in dredge(expect=2).stderr
    text = dredge("maintain", "--help").stdout
    assert text == dredge("help", "maintain").stdout


def test_a_mistyped_command_gets_a_suggestion_and_an_address_is_not_echoed():
    assert "did you mean maintain?" in dredge("maintian", expect=2).stderr
    assert "hunter2" not in dredge("postgresql://me:hunter2@127.0.0.1/lake", expect=2).stderr


def test_a_run_that_never_begins_still_prints_a_document(tmp_path):
    args = ("maintain", tmp_path / "no.ducklake", "--json")
    refused = json.loads(dredge(*args, env={"DRY_RUN": "ture"}, expect=2).stdout)
    assert (refused["status"], refused["error"]["code"]) == ("failed", "invalid")
    assert 'DRY_RUN: "ture"' in refused["error"]["message"]
    missing = json.loads(dredge(*args, expect=1).stdout)
    assert (missing["status"], missing["steps"], missing["before"]) == ("failed", [], None)


def test_each_setting_shows_its_source(lake):
    lake.sql("CALL lake.set_option('delete_older_than', '1 week 2 days')")
    env = {"EXPIRE_OLDER_THAN": "3d", "CLEANUP_OLDER_THAN": "3d"}
    done = lake.run("maintain", "--json", "--expire-older-than", "2h", env=env)
    settings = json.loads(done.stdout)["settings"]
    assert settings["expire_older_than"] == {"value": 7200, "source": "flag"}
    assert settings["cleanup_older_than"] == {"value": 3 * 86400, "source": "environment"}
    assert settings["orphan_older_than"] == {"value": 9 * 86400, "source": "catalog"}
    assert settings["target_file_size"] == {"value": 512 << 20, "source": "default"}
    assert re.search(r"orphan-older-than +9 days +catalog delete_older_than", done.stderr)


def test_a_short_window_in_the_catalog_is_refused(lake):
    lake.build(shapes.stream, 3)
    lake.sql("CALL lake.set_option('expire_older_than', '1 minute')")
    before = lake.state()
    assert "catalog option expire_older_than" in lake.run("maintain", expect=2).stderr
    assert lake.state() == before


def test_files_and_snapshots_are_named(lake):
    lake.build(shapes.stream, 3)
    files = set(map(str, lake.files()))
    text = lake.run("maintain", *KEEP_HISTORY, "--dry-run", "-v").stdout
    assert "would merge 3 files" in text
    assert all(path in text for path in files)
    report = lake.report("maintain", *KEEP_NOTHING)
    assert (report["before"]["live_files"], report["after"]["live_files"]) == (3, 1)
    assert [table["table"] for table in step(report, "merge")["tables"]] == ["main.events"]
    assert {file["path"] for file in step(report, "cleanup")["file_details"]} == files
    expire = step(report, "expire")
    expired = [entry for entry in expire["snapshot_details"] if entry["action"] == "expired"]
    assert len(expired) == expire["snapshots"] > 0


def test_quiet_prints_nothing_when_all_is_well(lake):
    lake.build(shapes.stream, 3)
    done = lake.run("maintain", "-q")
    assert (done.stdout, done.stderr, lake.live_files()) == ("", "", 1)


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_a_progress_line_and_colour_unless_declined(lake, no_color):
    lake.build(shapes.stream, 3)
    shown = on_a_terminal("maintain", lake.address, env={"TERM": "xterm", "NO_COLOR": no_color})
    assert "\r\x1b[Kmerge" in shown
    assert ("\x1b[0m" in shown) == (not no_color)


@pytest.mark.parametrize("redirection", [">/dev/full", ">&-"])
def test_a_lost_report_is_an_error_but_the_work_is_done(lake, redirection):
    lake.build(shapes.stream, 3)
    command = ["sh", "-c", f'"$@" {redirection}', "sh", DREDGE, "maintain", lake.address]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, lake.live_files()) == (1, 1)
    assert "standard output" in done.stderr
