"""The orders pipeline of examples/orders, against its published figures."""

import json
import shutil
import sys
from decimal import Decimal
from pathlib import Path

import pytest
from lake import Lake, dredge, one, rows

EXAMPLE = Path(__file__).parents[2] / "examples/orders"
LEFT_BY_RUNS = shutil.ignore_patterns("lake", "runs", ".venv", "*.parquet", "*.csv", "*.jsonl")

# Between them, these offend against every check.
DAMAGE = """
INSERT INTO raw.orders FROM raw.orders LIMIT 3;
INSERT INTO raw.customers FROM raw.customers LIMIT 1;
INSERT INTO raw.products FROM raw.products LIMIT 1;
INSERT INTO staging.orders FROM staging.orders LIMIT 2;
INSERT INTO staging.events FROM staging.events LIMIT 1;
INSERT INTO analytics.sessions FROM analytics.sessions LIMIT 1;
INSERT INTO analytics.fact_orders
    SELECT * REPLACE (-1 AS customer_id, -1 AS product_id) FROM analytics.fact_orders LIMIT 1;
UPDATE ops.quality SET reason = 'bad luck';
"""


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(EXAMPLE, tmp_path / "orders", ignore=LEFT_BY_RUNS)


def newest_run(project):
    runs = json.loads(dredge("runs", "orders", "--json", cwd=project).stdout)["runs"]
    return max(runs, key=lambda run: run["number"])


@pytest.mark.occasional(2)
def test_the_quick_profile_gives_the_published_figures(project, monkeypatch):
    dredge("run", "orders", "--param", "profile=quick", cwd=project)
    run = newest_run(project)
    assert {step["status"] for step in run["steps"]} == {"succeeded"}
    stored = json.loads(dredge("status", "lake", "--json", cwd=project).stdout)
    assert stored["total_bytes"] <= 1.3 * stored["bytes"]["live"]

    monkeypatch.chdir(project)
    with Lake("sqlite:lake/catalog.sqlite", f"{project}/lake/data/").open() as db:
        assert rows(db, "FROM ops.comparison ORDER BY moment DESC") == [
            ("before", 99_998, Decimal("37829575.51")),
            ("after", 102_499, Decimal("38506549.86")),
        ]
        assert one(db, "SELECT max(running_revenue) FROM analytics.daily_sales") == Decimal(
            "38506549.86"
        )
        assert one(db, "SELECT count(*) FROM quarantine.events") == 20
        assert one(db, "SELECT count(*) FROM analytics.sessions") == 28_572
        assert rows(db, "SELECT step, seconds FROM ops.step_times ORDER BY position") == [
            (step["name"], step["seconds"]) for step in run["steps"][:-2]
        ]

        db.execute(f"BEGIN; {DAMAGE}")
        checks = [
            check.query
            for file in project.glob("checks/*.sql")
            for check in db.extract_statements(file.read_text())
        ]
        assert len(checks) == 16
        assert [check for check in checks if not rows(db, check)] == []
        db.execute("ROLLBACK")

    dredge("run", "results", cwd=project, env={"DREDGE_PYTHON": sys.executable})
    page = (project / "runs/results/1/step-1.notebook.html").read_text()
    assert "38506549.86" in page and "check quality" in page


def test_an_unknown_profile_and_a_failed_check_stop_the_job(project):
    done = dredge("run", "orders", "--param", "profile=huge", cwd=project, expect=1)
    assert 'there is no profile "huge"; give quick, small, medium or large' in done.stderr

    generate = project / "steps/1_generate.sql"
    generate.write_text(generate.read_text().replace("i AS product_id", "i // 2 AS product_id"))
    dredge("run", "orders", "--param", "profile= Quick", cwd=project, expect=1)
    _, _, check, *skipped, maintain = newest_run(project)["steps"]
    assert (check["name"], check["status"], check["offending_rows"]) == (
        "check load",
        "failed",
        500,
    )
    assert {step["status"] for step in skipped} == {"skipped"}
    assert maintain["status"] == "succeeded"
