"""The command lines in the deployment files, given to the real program."""

import json
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest
import shapes
from lake import DREDGE, dredge

PACKAGING = Path(__file__).parents[2] / "packaging"


def setting(file, pattern):
    (value,) = re.findall(f"^ *{pattern}$", (PACKAGING / file).read_text(), re.MULTILINE)
    return value


def read_until(stream, text):
    assert any(text in line for line in stream), f"the server ended without saying {text!r}"


def test_the_unit_starts_reloads_and_stops_the_server(tmp_path):
    program, *args = shlex.split(setting("dredge.service", "ExecStart=(.*)"))
    assert program == "dredge"
    reload = signal.Signals["SIG" + setting("dredge.service", r"ExecReload=kill -(\w+) \$MAINPID")]
    grace = int(args[args.index("--grace") + 1].removesuffix("min"))
    assert int(setting("dredge.service", r"TimeoutStopSec=(\d+)min")) > grace + 1

    project = "jobs:\n  {}:\n    schedule: '0 0 29 2 *'\n    steps:\n      - run: 'true'\n"
    (tmp_path / "dredge.yaml").write_text(project.format("before"))
    command = [DREDGE, *args, "--port", "0"]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, **output) as server:
        try:
            read_until(server.stdout, "before: next run")
            (tmp_path / "dredge.yaml").write_text(project.format("after"))
            server.send_signal(reload)
            read_until(server.stdout, "after: next run")
        finally:
            server.terminate()
        assert server.wait(60) == 0


@pytest.mark.sqlite
def test_the_cron_job_maintains_the_lake_in_its_environment(lake, tmp_path):
    lake.build(shapes.two_files)
    args = json.loads(setting("cronjob.yaml", "args: (.*)"))
    (scratch := tmp_path / "scratch").mkdir()
    env = {"DUCKLAKE_DATABASE": lake.address, "HOME": str(scratch), "TMPDIR": str(scratch)}
    dredge(*args, env=env, cwd=scratch)
    assert lake.live_files() == 1


def test_the_container_prints_help_by_default():
    assert json.loads(setting("Containerfile", "ENTRYPOINT (.*)"))[-1] == "dredge"
    assert "Usage: dredge" in dredge(*json.loads(setting("Containerfile", "CMD (.*)"))).stdout
