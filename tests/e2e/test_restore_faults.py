"""Whichever call of a restore goes wrong, there is a whole lake or none, and a rerun finishes."""

import shutil
from pathlib import Path

import faults
import pytest
import shapes
from lake import Lake, dredge
from restoring import history, lake_in, restore, restore_arguments

FLAGS = ("--snapshot", 2, "--threads", 1)  # the middle of a merged file, so that one is written
CALLS = ("store_publish", "store_copy", "sql_commit")

pytestmark = pytest.mark.sqlite


@pytest.fixture
def repo(lake, tmp_path):
    lake.build(shapes.two_files)
    lake.run("maintain")
    lake.run("backup", "--repo", tmp_path / "repo")
    return tmp_path / "repo"


def test_a_restore_is_finished_by_the_same_command(lake, repo, tmp_path):
    wanted = {snapshot: rows for snapshot, rows in history(lake).items() if snapshot <= 2}
    home = tmp_path / "new"
    new = lake_in(home)
    command = (*restore_arguments(repo, new), *FLAGS)
    for fault in faults.one_of_each(faults.possible_faults(command), CALLS):
        shutil.rmtree(home)
        done = faults.run_with(fault, command)
        if not Path(new.catalog).exists():
            assert done.returncode != 0, fault
            dredge(*command)
        assert history(new) == wanted, fault
        assert new.value("SELECT count(*) FROM meta.dredge_hold") == 1, fault
        assert list(home.glob(".*")) == [], fault


def test_postgres_is_left_empty_by_a_killed_restore(lake, repo, new_database, tmp_path):
    def command(name):
        new = lake_in(tmp_path / name, new_database())
        return new, restore_arguments(repo, new)

    commits = [
        f for f in faults.possible_faults(command("trial")[1]) if f.call == "sql_bulk_finish"
    ]
    new, arguments = command("new")
    faults.run_with(commits[-1]._replace(mode="die"), arguments)
    rival = Lake(f"{tmp_path}/rival.ducklake", new.data)
    assert "may be another lake's" in restore(repo, rival, expect=2).stderr
    Path(new.data, "main", ".half.partial").touch()
    assert "Copied 0 of" in restore(repo, new).stdout
    assert list(Path(new.data).rglob(".*")) == []
    assert history(new) == history(lake)


def test_missing_objects_never_leaves_a_part_of_a_file(lake, repo):
    whole = lake.state()
    command = ("restore", "--repo", repo, "--to", lake.address, "--missing-objects", "--threads", 1)
    merged = lake.files()[-1]
    merged.unlink()
    for fault in faults.one_of_each(faults.possible_faults(command), ("store_copy",)):
        merged.unlink()
        done = faults.run_with(fault, command)
        assert merged.exists() or done.returncode != 0, fault
        dredge(*command)
        assert lake.state()[1][merged] == whole[1][merged], fault
