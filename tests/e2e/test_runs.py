"""`dredge init`, `dredge runs`, and the new project of docs/reference/jobs.md."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from lake import DREDGE, dredge

PAGE = Path(__file__).parents[2] / "docs/reference/jobs.md"

PROJECT = """
jobs:
  gated:
    description: Waits for its test
    steps:
      - run: echo waiting; read code < gate; echo "$code at the gate"; exit $code
      - run: printf '<b>\\033[31mred\\033[0m \\007'
"""

ADD_A_JOB = """
cat > steps/summary.sql <<'END'
CREATE OR REPLACE TABLE summary AS
SELECT count(*) AS orders, count(*) FILTER (amount >= getvariable('large')) AS large FROM orders;
FROM summary;
END
cat >> dredge.yaml <<'END'
  hourly:
    lake: shop
    schedule: "15 * * * *"
    timezone: Europe/Berlin
    retries: 1
    params: {large: 80}
    steps:
      - sql: steps/summary.sql
      - maintain: {when: needed}
    on_failure:
      - run: echo "$DREDGE_JOB failed at $DREDGE_FAILED_STEP" >> alerts.txt
END
dredge run hourly --dry-run
dredge run hourly
dredge runs
"""


def runs(project, *arguments):
    return json.loads(dredge("runs", *arguments, "--json", cwd=project).stdout)["runs"]


def read_until(stream, words):
    assert any(words in line for line in stream), f"the output ended without {words}"


@pytest.fixture
def project(tmp_path):
    (tmp_path / "dredge.yaml").write_text(PROJECT)
    os.mkfifo(tmp_path / "gate")
    return tmp_path


@pytest.fixture
def start(project):
    """Start dredge in the project, and end it with the test."""
    started = []

    def start_one(*arguments):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        started.append(subprocess.Popen([DREDGE, *arguments], cwd=project, **pipes))
        return started[-1]

    yield start_one
    for process in started:
        process.kill()
        process.wait()
        process.stdout.close()


def test_a_new_project_runs_and_takes_another_job(tmp_path):
    (block,) = re.findall(r"```sh\n(.*?)```", PAGE.read_text(), re.DOTALL)
    script = 'dredge() { "$DREDGE" "$@"; }\n' + block + ADD_A_JOB
    env = {**os.environ, "DREDGE": DREDGE}
    done = subprocess.run(
        ["sh", "-euc", script], cwd=tmp_path, env=env, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr
    shop = tmp_path / "shop"
    assert re.search(r"Result of sql steps/load.sql\n.*revenue\n(.*\n)? *1050 ", done.stdout)
    assert re.search(r"hourly +1 +succeeded .* 15 \* \* \* \* Europe/Berlin", done.stdout)

    second, first = runs(shop, "nightly")
    assert (first["params"], second["params"]) == ({"rows": 1000}, {"rows": 50})
    assert first["snapshot"]["after"] == second["snapshot"]["before"] < second["snapshot"]["after"]
    (hourly,) = runs(shop, "hourly", "last")
    (result,) = json.loads((shop / hourly["folder"] / "step-1.results.json").read_text())
    assert result["rows"] == [["1050", "165"]]
    page = (shop / "runs/nightly/2/index.html").read_text()
    assert all(part in page for part in (">1050<", "1 of 1", "steps/load.sql", "INSERT INTO"))
    assert re.search(r"succeeded +maintain", dredge("runs", "hourly", 1, cwd=shop).stdout)
    assert not (shop / "alerts.txt").exists()


def test_init_overwrites_nothing(tmp_path):
    folder = tmp_path / "new" / "my shop"
    (tmp_path / ".gitignore").write_text("mine")
    assert "add /lake/ and /runs/" in dredge("init", cwd=tmp_path).stdout
    assert (tmp_path / ".gitignore").read_text() == "mine"
    assert "dredge.yaml exists" in dredge("init", cwd=tmp_path, expect=2).stderr

    (folder / "checks").mkdir(parents=True)
    (folder / "checks" / "unique_ids.sql").symlink_to(tmp_path / "elsewhere")
    assert "unique_ids.sql exists" in dredge("init", folder, expect=2).stderr
    assert os.listdir(folder) == ["checks"] and not (tmp_path / "elsewhere").exists()
    assert "dredge init" in dredge("runs", cwd=folder, expect=2).stderr


@pytest.mark.parametrize("code", [0, 7])
def test_a_run_is_followed_to_its_end(project, start, code):
    run = start("run", "gated")
    read_until(run.stdout, "Starting run 1")
    follower = start("runs", "gated", "--follow")
    assert "waiting\n" in follower.stdout
    (running,) = runs(project)
    assert [step["status"] for step in running["steps"]] == ["running", "pending"]
    (project / "gate").write_text(f"{code}\n")
    rest = follower.stdout.read()
    assert follower.wait() == run.wait() == min(code, 1)
    assert f"{code} at the gate" in rest
    assert f"run 1: {'failed' if code else 'succeeded'}" in rest
    assert ("<b>red \\x07" in rest) == (code == 0)


def test_history_outlives_its_process_and_its_job(project, start):
    assert "No runs yet" in dredge("runs", "gated", cwd=project).stdout
    assert "Waits for its test" in dredge("runs", cwd=project).stdout
    run = start("run", "gated")
    read_until(run.stdout, "[gated 1/2]")
    run.kill()
    run.wait()

    (project / "dredge.yaml").write_text("jobs: {other: {step: []}}")
    listed = dredge("runs", "--project", project / "dredge.yaml")
    assert re.search(r"gated +1 +interrupted .*not in the project", listed.stdout)
    assert "did you mean steps?" in listed.stderr
    (record,) = runs(project, "gated", 1)
    assert [step["status"] for step in record["steps"]] == ["interrupted", "skipped"]

    assert "did you mean gated?" in dredge("runs", "gate", cwd=project, expect=2).stderr
    assert "or last" in dredge("runs", "gated", "first", cwd=project, expect=2).stderr
    assert "no run 2" in dredge("runs", "gated", 2, cwd=project, expect=1).stderr
    (project / "runs/gated/1/run.json").write_text('{"format": 2}')
    assert re.search("unreadable .*has format 2", dredge("runs", "gated", cwd=project).stdout)
