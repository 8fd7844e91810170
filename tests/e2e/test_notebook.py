"""Notebook steps, with real marimo."""

import base64
import json
import re
import sys

import pytest
from lake import dredge

LABEL = 'it\'s "$HOME"; --x'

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
    with open("/proc/self/cmdline") as file:
        assert "label=" not in file.read()
    print("argument:", mo.cli_args()["label"])
    mo.md(f"There are {6 * 7} crates")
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


def check_kept(project, job, statuses):
    """Returns the log of the notebook, and its rendered pages."""
    folder = project / "runs" / job / "1"
    steps = json.loads((folder / "run.json").read_text())["steps"]
    assert [step["status"] for step in steps] == statuses
    assert (project / "executions").read_text() == "x"
    assert (folder / "sources/my report.py").read_text() == NOTEBOOK
    log = (folder / "step-1.log").read_text()
    assert f"label: {LABEL}\nargument: {LABEL}\n" in log
    return log, [page.read_text() for page in folder.glob("*.notebook.html")]


def test_light_output_keeps_the_log_and_no_page(project):
    dredge("run", "light", "--param", f"label={LABEL}", "--project", project / "dredge.yaml")
    assert check_kept(project, "light", ["succeeded", "succeeded"])[1] == []


@pytest.mark.parametrize("job, rendered", [("light", []), ("full", [True])])
def test_a_failing_cell_fails_the_job(project, job, rendered):
    """test_orders.py renders a notebook that succeeds."""
    done = dredge("run", job, f"--param=label={LABEL}", "--param=rows=0", cwd=project, expect=1)
    assert "by zero" in done.stderr.splitlines()[-1]
    log, pages = check_kept(project, job, ["failed", "skipped"])
    assert "by zero" in log
    assert ["There are 42 crates" in page for page in pages] == rendered


def test_a_notebook_that_would_run_no_cell_is_refused(project):
    (project / "my report.py").write_text(NOTEBOOK.partition("if __name__")[0])
    done = dredge("run", "light", cwd=project, expect=1)
    assert "my report.py never runs its cells" in done.stderr


def test_a_rendered_page_shows_no_secret_in_any_encoding(project):
    secret = "Qz7k/\\n\\<é😀>&\"'%41+Wv9j"
    shown = [
        "print(s)",
        "mo.plain_text(s)",
        "mo.md(f'```python\\n{s}\\n```')",
        "mo.ui.text(value=s)",
        "mo.accordion({'a': mo.ui.table([{'key': s}])})",
        "{'key': [s, repr(s)]}",
        "mo.plain_text(__import__('urllib.parse').parse.quote(s))",
        "mo.download(f'key={s};'.encode(), 'key.txt')",
        "mo.md(f'There are {6 * 7} crates')",
    ]
    first = "import os, marimo as mo; s = os.environ['DREDGE_PASSPHRASE']"
    cells = "".join(f"@app.cell\ndef _():\n    {line}\n    return\n" for line in [first, *shown])
    (project / "my report.py").write_text(f"import marimo\napp = marimo.App()\n{cells}")
    dredge("run", "full", cwd=project, env={"DREDGE_PASSPHRASE": secret})
    (path,) = project.glob("runs/**/*.notebook.html")
    page = path.read_text()
    files = [base64.b64decode(data) for data in re.findall(r"base64,([\w+/=]+)", page)]
    assert b"key=" + b"*" * len(secret.encode()) + b";" in files
    assert not re.findall(".{0,80}(?:Qz7k|Wv9j).{0,80}", page)
    session = json.JSONDecoder().raw_decode(page.partition('"session": ')[2])[0]
    assert "There are 42 crates" in str(session)
