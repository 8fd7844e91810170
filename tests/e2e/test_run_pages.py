"""What a run's page and record say of its failure and its steps, and comparing two runs."""

import json
import re
import subprocess
import sys

import pytest
from browser import chromium
from lake import DREDGE, dredge
from test_serve import Server

SYNTAX = 'raise ValueError("Parser Error: no FORM\\n\\nLINE 1: SELECT 1 FORM t\\n         ^")'
CHAINED = "try:\n    1 / 0\nexcept Exception:\n    {}['price']"
CAUSES = {
    "caret": (f"{sys.executable} caret.py", "exit code 1: ValueError: Parser Error: no FORM"),
    "chained": (f"{sys.executable} chained.py", "exit code 1: KeyError: 'price'"),
    "stack": (
        r"printf 'Error: boom\n  at f\n\nNode v20\n' >&2; exit 1",
        "exit code 1: Error: boom",
    ),
    "stdout": (
        r"printf 'Runtime Error in model m\n  no column x\nDone.\n'; echo hint >&2; exit 2",
        "exit code 2: Runtime Error in model m no column x",
    ),
    "marks": (r"printf 'no such day\n   ^^^\n' >&2; exit 3", "exit code 3: no such day"),
    "silent": ("echo fine so far; exit 4", "exit code 4"),
    "signal": ("exit 137", "exit code 137, as when killed by signal 9 (Killed), perhaps for lack"),
}
LAKE = "lakes: {shop: {catalog: shop.ducklake, data_path: data/}}\n"
JOBS = """
jobs:
  tell: {steps: [{run: echo told}]}
  load:
    lake: shop
    params: {rows: 100}
    steps:
      - sql: big.sql
      - sql: few.sql
      - {name: export, run: 'mkdir $DREDGE_RUN_DIR/out; echo 1 > "$DREDGE_RUN_DIR/out/a #.csv"'}
      - job: tell
  tidy: {lake: shop, steps: [{maintain: {}}]}
"""


def run(home, job, *flags, expect=0):
    return json.loads(dredge("run", job, "--json", *flags, cwd=home, expect=expect).stdout)["run"]


def page(home, job, number=1):
    return (home / f"runs/{job}/{number}/index.html").read_text()


def lead(text):
    return re.search(r'<section class="cause">(.*?)</section>', text, re.DOTALL)[1]


def write_jobs(home, **commands):
    jobs = {name: {"steps": [{"name": "work", "run": line}]} for name, line in commands.items()}
    (home / "dredge.yaml").write_text(json.dumps({"jobs": jobs}))


def test_a_failure_leads_with_its_cause(tmp_path):
    (tmp_path / "caret.py").write_text(SYNTAX)
    (tmp_path / "chained.py").write_text(CHAINED)
    write_jobs(tmp_path, **{name: line for name, (line, _) in CAUSES.items()})
    for name, (_, cause) in CAUSES.items():
        message = run(tmp_path, name, expect=1)["steps"][0]["message"]
        assert message.removesuffix(" of memory") == cause
        assert cause.replace("'", "&#39;") in lead(page(tmp_path, name))
    assert "LINE 1: SELECT 1 FORM t" in lead(page(tmp_path, "caret"))
    assert "fine so far" in lead(page(tmp_path, "silent"))


@pytest.mark.parametrize("reader", ["runs", "run"])
def test_a_killed_run_gets_its_page(tmp_path, reader):
    write_jobs(tmp_path, j="echo half way; [ $DREDGE_RUN = 2 ] || exec sleep 600")
    with subprocess.Popen([DREDGE, "run", "j"], cwd=tmp_path, stdout=subprocess.PIPE) as runner:
        assert runner.stdout.readline() == b"half way\n"
        dredge("runs", "j", cwd=tmp_path)
        runner.kill()
    assert "still running or was killed" in page(tmp_path, "j")
    dredge(reader, "j", cwd=tmp_path)
    assert "Interrupted at work" in lead(page(tmp_path, "j"))
    assert "half way" in lead(page(tmp_path, "j"))


@pytest.mark.parametrize(
    ("lake", "sql", "cause"),
    [
        ("{catalog: new.ducklake, data_path: data/}", "SELEC 1", "syntax error"),
        ("{catalog: new.ducklake}", "SELECT 1", "give it a data_path"),
        ("{catalog: a.sql}", "SELECT 1", "a.sql"),
    ],
)
def test_a_failure_in_a_dry_run_is_one(tmp_path, lake, sql, cause):
    (tmp_path / "a.sql").write_text(sql)
    (tmp_path / "dredge.yaml").write_text(
        f"lakes: {{shop: {lake}}}\njobs: {{j: {{lake: shop, steps: [{{sql: a.sql}}]}}}}"
    )
    assert run(tmp_path, "j", "--dry-run", "--trigger", "dashboard", expect=1)["status"] == "failed"
    assert cause in lead(page(tmp_path, "j"))
    assert not (tmp_path / "data").exists()


@pytest.fixture
def shop(tmp_path):
    """Two runs, of which the second has lost a step, and gained one that fails."""
    (tmp_path / "big.sql").write_text(
        "CREATE TABLE IF NOT EXISTS t (i BIGINT); INSERT INTO t FROM range(getvariable('rows'))"
    )
    (tmp_path / "few.sql").write_text("INSERT INTO t VALUES (1), (2), (3); SELECT count(*) FROM t")
    (tmp_path / "caret.py").write_text(f"print('long' * 80)\n{SYNTAX}")
    (tmp_path / "dredge.yaml").write_text(LAKE + JOBS)
    run(tmp_path, "load")
    added = f"{{name: {'report' * 12}, run: {sys.executable} caret.py}}"
    (tmp_path / "dredge.yaml").write_text(LAKE + JOBS.replace("job: tell", added))
    run(tmp_path, "load", "--param", "rows=250", expect=1)
    return tmp_path


def test_steps_tell_what_they_made_and_runs_are_compared(shop):
    arguments = ("runs", "load", "--compare", 1)
    document = json.loads(dredge(*arguments, "--json", cwd=shop).stdout)
    big, few, export, added, lost = document["comparison"]["steps"]
    assert big["rows_written"] == {"base": 100, "run": 250, "change": 150}
    assert few["rows_written"] == {"base": 3, "run": 3, "change": 0}
    assert export["rows_written"] == few["bytes_written"] == {"base": 0, "run": 0, "change": 0}
    sizes = sorted(path.stat().st_size for path in shop.rglob("*.parquet"))
    assert [big["bytes_written"]["base"], big["bytes_written"]["run"]] == sizes
    assert added["status"] == {"base": None, "run": "failed"} and lost["status"]["run"] is None
    assert added["seconds"]["change"] is None
    assert document["comparison"]["total"]["rows_written"]["run"] == 253
    second, first = document["runs"]
    assert big["seconds"]["run"] == pytest.approx(second["steps"][0]["seconds"], abs=1e-3)
    assert [step["files"] for step in first["steps"]] == [[], [], ["out/a #.csv"], []]
    shown = dredge(*arguments, cwd=shop).stdout
    assert re.search(r"Rows written +100 +250 +\+150 \(\+150%\)", shown)
    assert re.search(r"Parameter rows +100 +250", shown)
    assert "no run 9" in dredge("runs", "load", "--compare", 9, cwd=shop, expect=1).stderr
    assert "needs a job" in dredge("runs", "--compare", 1, cwd=shop, expect=2).stderr

    links = set(re.findall(r'href="(.*?)"', page(shop, "load")))
    made = {"step-2.results.json", "step-4.log", "./out/a%20%23.csv", "../../tell/1/index.html"}
    assert made <= links
    assert "Wrote 3 rows in snapshot 3" in page(shop, "load")

    lost_file = next(shop.rglob("*.parquet"))
    lost_file.unlink()
    assert lost_file.name in run(shop, "tidy", expect=1)["message"]


@pytest.mark.occasional(3)
def test_the_rows_of_another_program_are_counted(tmp_path, any_lake):
    (tmp_path / "a.sql").write_text("CREATE TABLE n AS FROM range(500); INSERT INTO n VALUES (1)")
    project = {
        "lakes": {"shop": {"catalog": any_lake.catalog, "data_path": "data"}},
        "jobs": {
            "inner": {"lake": "shop", "steps": [{"sql": "a.sql"}]},
            "outer": {"lake": "shop", "steps": [{"run": f"{DREDGE} run inner"}, {"run": "true"}]},
        },
    }
    (tmp_path / "dredge.yaml").write_text(json.dumps(project))
    assert [step["rows_written"] for step in run(tmp_path, "outer")["steps"]] == [501, 0]


@pytest.mark.occasional(3)
def test_the_pages_in_a_browser(shop):
    def fits(name):
        return all(browser.look(name, *way) for way in [(1100, "light"), (360, "dark")])

    server = Server(shop)
    try:
        with chromium(shop / "profile") as browser:
            browser.open(f"{server.url}/runs/load/2/")
            browser.wait_for_text("ValueError: Parser Error")
            browser.click(".step summary")
            assert fits("failed-run")
            logs = "[...document.querySelectorAll('pre')]"
            assert browser.value(f"{logs}.every(log => log.scrollWidth <= log.clientWidth)")
            browser.click("form:has([name=compare]) button")
            browser.wait_for_text("run 2 compared with run 1")
            assert fits("comparison")
            browser.click(".compared a")
            browser.wait_for_text("Run 1 of tell")
            browser.click("a[href*='tell']")
            browser.wait_for_text("tell, run 1")
        comparison = server.ask("GET", "/api/runs/load/2?compare=1")["comparison"]
        assert comparison["total"]["rows_written"]["change"] == 150
        server.ask("GET", "/runs/load/2/?compare=9", expect=404)
        server.ask("GET", "/runs/load/2/?compare=x", expect=400)
    finally:
        server.stop()
