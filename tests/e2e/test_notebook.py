"""Notebook steps, with real marimo."""

import json
import sys

import pytest
from lake import dredge

PROJECT = """
jobs:
  light:
    params: &params {label: plain, rows: 6}
    steps: &steps
      - notebook: my report.py
      - run: echo went on
  full:
    params: *params
    retain: {output: full}
    steps: *steps
"""

NOTEBOOK = """
import marimo

app = marimo.App()


@app.cell
def _():
    import os

    import marimo as mo

    with open("executions", "a") as file:
        file.write("x")
    print("label:", os.environ["DREDGE_PARAM_LABEL"])
    print("argument:", mo.cli_args()["label"])
    return (mo,)


@app.cell
def _(mo):
    mo.md(f"Each gets {42 // mo.cli_args()['rows']} crates")
    return


if __name__ == "__main__":
    app.run()
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "dredge.yaml").write_text(PROJECT)
    (tmp_path / "my report.py").write_text(NOTEBOOK)
    monkeypatch.setenv("DREDGE_PYTHON", sys.executable)
    return tmp_path


@pytest.mark.parametrize("job", ["light", "full"])
def test_a_notebook_runs_once_and_only_full_output_keeps_its_page(project, job):
    label = 'it\'s "$HOME"; --x'
    file = project / "dredge.yaml"
    dredge("run", job, "--param", f"label={label}", "--param", "rows=2", "--project", file)
    folder = project / "runs" / job / "1"
    assert (project / "executions").read_text() == "x"
    assert f"label: {label}\nargument: {label}\n" in (folder / "step-1.log").read_text()
    assert (folder / "sources/my report.py").read_text() == NOTEBOOK
    pages = list(folder.glob("*.notebook.html"))
    assert ["Each gets 21 crates" in page.read_text() for page in pages] == [True] * (job == "full")


@pytest.mark.parametrize("job", ["light", "full"])
def test_a_failing_cell_fails_the_job(project, job):
    done = dredge("run", job, "--param", "rows=0", cwd=project, expect=1)
    assert "by zero" in done.stderr.splitlines()[-1]
    folder = project / "runs" / job / "1"
    steps = json.loads((folder / "run.json").read_text())["steps"]
    assert [step["status"] for step in steps] == ["failed", "skipped"]
    assert "by zero" in (folder / "step-1.log").read_text()


def test_a_notebook_that_would_run_no_cell_is_refused(project):
    (project / "my report.py").write_text(NOTEBOOK.partition("if __name__")[0])
    done = dredge("run", "light", cwd=project, expect=1)
    assert "my report.py never runs its cells" in done.stderr
