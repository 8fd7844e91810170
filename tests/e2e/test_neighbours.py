"""A project among others: whose pins are whose, who can read its runs, and what it may cost."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from lake import dredge

pytestmark = pytest.mark.sqlite


def write(folder, lake, top="", step="true"):
    folder.mkdir(exist_ok=True)
    (folder / "dredge.yaml").write_text(
        f'{top}\nlakes: {{shop: {{catalog: "{lake.catalog}"}}}}\n'
        f"jobs: {{j: {{lake: shop, retain: {{snapshots: 2}}, steps: [run: '{step}']}}}}"
    )
    return folder


def catalog(lake, statement):
    with closing(sqlite3.connect(lake.catalog.removeprefix("sqlite:"))) as db, db:
        return db.execute(statement).fetchall()


def pins(lake):
    return [name for (name,) in catalog(lake, "SELECT name FROM dredge_pins ORDER BY pinned_at_us")]


def run(folder, times=1):
    return [dredge("run", "j", cwd=folder) for _ in range(times)][-1].stderr


def test_a_job_releases_only_its_own_pins_wherever_its_project_goes(lake, tmp_path):
    lake.sql("CREATE TABLE t (k INT)")
    one = write(tmp_path / "one", lake)
    run(one, 2)
    first = pins(lake)

    copy = shutil.copytree(one, tmp_path / "copy")
    assert first[0] in run(copy, 2)
    assert pins(lake)[:2] == first
    others = pins(lake)[2:]

    moved = one.rename(tmp_path / "moved")
    run(moved)
    assert pins(lake)[:-1] == [first[1], *others]

    shutil.rmtree(moved / "runs")  # as in a fresh container
    run(moved)
    shutil.rmtree(moved / "runs")
    run(moved)
    assert [name.partition("@")[0] for name in pins(lake)[-2:]] == ["job:j:1", "job:j:1.2"]
    assert pins(lake)[:-2] == [first[1], *others]

    before = pins(lake)
    shutil.rmtree(moved)
    run(write(moved, lake, step="echo another project at the same path"))
    assert pins(lake)[:-1] == before


def test_an_id_holds_across_paths_and_edits(lake, tmp_path):
    lake.sql("CREATE TABLE t (k INT)")
    for name in "abc":
        assert "unpin" not in run(write(tmp_path / name, lake, "id: sales", f"echo {name}"))
    assert len(pins(lake)) == 2


def test_pins_without_a_tag_go_in_turn_if_the_history_shows_them(lake, tmp_path):
    lake.sql("CREATE TABLE t (k INT)")
    project = write(tmp_path / "one", lake)
    run(project, 2)
    (project / "runs/j/.pins.json").unlink()
    catalog(lake, "UPDATE dredge_pins SET name = substr(name, 1, 7)")
    catalog(lake, "UPDATE dredge_pins SET pinned_at_us = 5 WHERE name = 'job:j:1'")
    run(project)
    assert pins(lake)[:-1] == ["job:j:1", "job:j:2"]
    printed = run(project)
    assert pins(lake)[:-2] == ["job:j:1"]
    assert "job:j:1" in printed and "dredge unpin shop" in printed


def test_runs_are_private_and_older_ones_become_so(tmp_path):
    (tmp_path / "dredge.yaml").write_text(
        "jobs: {old: {steps: [run: 'true']}, j: {params: {a: 1, b: 1}, steps: [run: 'true']}}"
    )
    dredge("run", "old", cwd=tmp_path)
    for name in ("runs", "runs/old", "runs/old/1"):
        (tmp_path / name).chmod(0o755)
    (tmp_path / "p.json").write_text('{"a": 2, "b": 2}')
    done = dredge("run", "j", "--params-file=p.json", "--param=b=3", "--json", cwd=tmp_path)
    assert json.loads(done.stdout)["run"]["params"] == {"a": 2, "b": 3}
    for name in ("runs", "runs/old", "runs/old/1", "runs/j", "runs/j/1"):
        assert (tmp_path / name).stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    "jobs",
    [
        f"[&a {'x' * 500_000}{', *a' * 40}]",
        f"[&a {{k: {'x' * 500_000}}}{', {<<: *a}' * 40}]",
        f"[&a '{'${BIG}' * 20}'{', *a' * 10}]",
    ],
    ids=["aliases", "merge keys", "variables"],
)
def test_a_project_file_that_expands_too_far_is_refused(tmp_path, jobs):
    (tmp_path / "dredge.yaml").write_text(f"jobs: {jobs}")
    done = dredge("run", "j", cwd=tmp_path, env={"BIG": "x" * 100_000}, expect=2)
    assert "dredge.yaml:1" in done.stderr and "limit of 16 MiB" in done.stderr
