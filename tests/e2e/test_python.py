"""`import dredge`."""

import os
import pickle
import re
import signal
import subprocess
import sys
import traceback
from datetime import UTC, datetime, timedelta
from pathlib import Path

import dredge
import pytest
import shapes
from lake import DREDGE

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.sqlite


@pytest.fixture(autouse=True)
def program(monkeypatch):
    monkeypatch.setenv("DREDGE_BINARY", DREDGE)


def failure(function, *args, **settings):
    with pytest.raises(dredge.Error) as caught:
        function(*args, **settings)
    return caught.value


def stand_in(folder, script):
    (folder / "dredge").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "dredge").chmod(0o755)
    return {"DREDGE_BINARY": "", "PATH": f"{folder}:{os.defpath}"}


def test_the_functions_match_the_tables_of_commands_and_options():
    script = [sys.executable, ROOT / "scripts/python_api.py", DREDGE]
    assert subprocess.check_output(script, text=True) == Path(dredge.__file__).read_text()
    assert "maintain" in dredge.__all__


def test_values_arrive_as_they_were_meant(lake, tmp_path):
    lake.build(shapes.two_files)
    report = dredge.maintain(
        lake.address,
        steps=["merge", "rewrite", "expire"],
        table=("t", "main.*"),
        expire_older_than=timedelta(days=30, microseconds=500_000),
        rewrite_delete_threshold=1e-05,
        target_file_size=2_000_000,
        keep_last=0,
        data_path=tmp_path / "data",
        dry_run=False,
        env={"DRY_RUN": "yes"},
    )
    values = {name: setting["value"] for name, setting in report["settings"].items()}
    assert values["steps"] == ["expire", "merge", "rewrite"]
    assert values["table"] == ["t", "main.*"]
    assert values["expire_older_than"] == 30 * 86400 + 0.5
    assert values["rewrite_delete_threshold"] == 1e-05
    assert values["target_file_size"] == 2_000_000
    assert report["dry_run"] is False

    dredge.policy(lake.address, set={"expire_older_than": timedelta(days=90)})
    stored = dredge.maintain(lake.address, dry_run=True)["settings"]["expire_older_than"]
    assert stored["value"] == 90 * 86400
    now = datetime.now(UTC)
    assert dredge.log(lake.address, since=now - timedelta(hours=1))["snapshots"]
    assert not dredge.log(lake.address, since=now.date() + timedelta(days=2))["snapshots"]

    dredge.queue(lake.address, hold=True, reason="--release")
    held = failure(dredge.maintain, lake.address)
    assert (held.code, held.exit_code, held.result["reasons"]) == ("partial", 3, ["hold"])
    assert "--release" in str(held.result["notices"])
    missing = failure(dredge.status, "--help", cwd=tmp_path)
    assert (missing.code, missing.exit_code) == ("not_found", 1)
    assert vars(pickle.loads(pickle.dumps(missing))) == vars(missing)


@pytest.mark.parametrize(
    ("function", "settings", "message"),
    [
        (dredge.maintain, {"table": []}, "table is empty"),
        (dredge.erase, {"table": "t", "where": ["k = 1", "k > 0"]}, "where cannot be a list"),
        (dredge.log, {"since": datetime(2026, 1, 1)}, "since has no time zone"),
        (dredge.pin, {"name": "audit"}, "name needs lake"),
        (dredge.maintain, {"lake": "x", "expire_older_than": -timedelta(1)}, "--expire-older"),
        (dredge.plan, {"lake": "x", "target_file_size": 1}, "too small"),
    ],
)
def test_a_doubtful_value_is_refused(function, settings, message):
    error = failure(function, **settings)
    assert (error.code, error.exit_code) == ("invalid", 2)
    assert message in str(error)


def test_an_error_shows_no_password_and_no_condition(lake, tmp_path):
    lake.build(shapes.two_files)
    secret = "hunter2"
    for error in (
        failure(dredge.erase, lake.address, table="t", where=f"k = '{secret}'"),
        failure(dredge.plan, f"postgres:host={tmp_path} password={secret}"),
        failure(dredge.status, f"postgres:password={secret}", cwd=tmp_path / "gone"),
    ):
        assert secret not in repr(error) + repr(vars(error))
        assert secret not in "".join(traceback.format_exception(error))


def test_the_examples_run(lake, tmp_path, monkeypatch):
    lake.build(shapes.two_files)
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/reference/python.md").read_text()
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.S)))
    assert lake.live_files() == 1
    assert lake.value("SELECT sum(k) FROM t") == sum(range(100))


def test_a_program_that_is_missing_or_dies(tmp_path):
    error = failure(dredge.manual, env={"DREDGE_BINARY": str(tmp_path / "gone")})
    assert (error.code, error.exit_code) == ("not_found", None)
    error = failure(dredge.manual, env=stand_in(tmp_path, "echo '{'; kill -9 $$"))
    assert (error.code, error.exit_code, error.result) == ("failed", -9, None)


def test_an_interrupted_call_lets_the_program_stop(tmp_path):
    script = (
        "trap 'touch stopped; exit 3' TERM; cat; kill -USR1 $PPID; while sleep 0.05; do :; done"
    )
    before = signal.signal(signal.SIGUSR1, lambda *_: sys.exit())
    try:
        with pytest.raises(SystemExit):
            dredge.manual(env=stand_in(tmp_path, script), cwd=tmp_path)
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert (tmp_path / "stopped").exists()
