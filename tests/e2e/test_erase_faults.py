"""Whichever call of an erasure goes wrong, lake and backup are whole, and it can be finished."""

import shutil

import faults
import pytest
from erasing import ERASE, GONE, MOVED, holding, others, people
from repository import assert_whole, manifests

pytestmark = pytest.mark.sqlite

PARTS = 12


@pytest.mark.parametrize("part", range(PARTS))
@pytest.mark.sampled(PARTS)
def test_after_a_fault_at_any_call_the_same_command_finishes(lake, repo, tmp_path_factory, part):
    people(lake)
    lake.sql(f"UPDATE people SET email = if(id = 7, '{MOVED}', email) WHERE id < 20")
    lake.run("backup", "--repo", repo)
    snapshots = lake.snapshots()[1:]
    wanted = others(lake, snapshots)
    aside = tmp_path_factory.mktemp("pristine")
    pristine = faults.Pristine(lake, aside / "lake")
    shutil.copytree(repo, aside / "repo")
    flags = (*ERASE[1:], "--repo", repo, "--backups", "--threads", "1")
    command = ("erase", lake.address, *flags)
    chosen = faults.chosen(faults.possible_faults(command), others=8)
    for fault in faults.thinned(chosen[part::PARTS], 3):
        print(fault)  # shown if an assertion fails
        pristine.restore()
        shutil.rmtree(repo)
        shutil.copytree(aside / "repo", repo)
        done = faults.run_with(fault, command)
        assert GONE not in done.stdout + done.stderr
        assert others(lake, snapshots) == wanted
        assert manifests(repo), "a whole backup is there at every moment"
        lake.run("erase", *flags)
        assert others(lake, snapshots) == wanted
        assert holding(lake, repo.parent, "zz-") == []
        assert len(manifests(repo)) == 1
        assert_whole(repo)
