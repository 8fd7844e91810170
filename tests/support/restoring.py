"""Runs `dredge restore`, and reads the history of what it made."""

from lake import Lake, dredge
from oracle import content, snapshot_ids


def lake_in(home, catalog=None, **more):
    return Lake(catalog or f"{home}/catalog.ducklake", f"{home}/data/", **more)


def restore_arguments(repo, target):
    return ("restore", "--repo", repo, "--to", target.address, "--data-path", target.data)


def restore(repo, target, *flags, **kwargs):
    return dredge(*restore_arguments(repo, target), *flags, env=target.env, **kwargs)


def history(lake):
    with lake.open() as db:
        return {snapshot: content(db, snapshot) for snapshot in snapshot_ids(db)}
