"""Whatever call fails or is the last, each backup in the repository is whole, and a rerun works."""

import json
import shutil

import pytest
import shapes
from faults import one_of_each, possible_faults, run_with
from lake import KEEP_NOTHING, dredge
from repository import assert_whole, manifests, objects, stored

pytestmark = pytest.mark.sqlite


def test_a_backup_survives_each_fault(lake, tmp_path):
    lake.build(shapes.two_files)
    before = lake.state()
    repo = tmp_path / "repo"
    args = ("backup", lake.address, "--repo", repo, "--threads", 1)
    faults = possible_faults(args)
    midway = [fault for fault in faults if fault == ("store_copy", 4, "die")]  # after the objects
    for fault in dict.fromkeys(midway + one_of_each(faults, ("store_copy",))):
        shutil.rmtree(repo)
        done = run_with(fault, args)
        assert_whole(repo)
        assert done.returncode != 0 or len(manifests(repo)) == 1, fault
        assert all(manifest["complete"] for manifest in manifests(repo)), fault
        copied = len(objects(repo))
        assert json.loads(dredge(*args, "--json").stdout)["objects_copied"] == 2 - copied, fault
        dredge("backups", "--repo", repo, "--keep-last", 1)
        assert len(stored(repo)) == 1 + 3 + 2, fault
    assert lake.state() == before


def test_pruning_survives_each_fault(lake, tmp_path):
    pristine, repo = tmp_path / "pristine", tmp_path / "repo"
    for run in range(2):
        lake.sql(f"CREATE OR REPLACE TABLE t AS FROM range({run}, 50)")
        lake.run("maintain", *KEEP_NOTHING)
        newest = lake.report("backup", "--repo", pristine)["id"]
    shutil.copytree(pristine, repo)
    args = ("backups", "--repo", repo, "--keep-last", 1)
    faults = possible_faults(args)
    wanted = stored(repo).keys()
    for fault in one_of_each(faults, ("store_copy", "store_remove")):
        shutil.rmtree(repo)
        shutil.copytree(pristine, repo)
        run_with(fault, args)
        assert_whole(repo)
        assert manifests(repo)[-1]["id"] == newest, fault
        dredge(*args)
        assert stored(repo).keys() == wanted, fault
