"""A local backup repository, read and written as docs/reference/backup-format.md describes it."""

import hashlib
import json
from pathlib import Path

import duckdb
from lake import literal, rows


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def seal(path, members):
    rest = json.dumps(members)[1:] + "\n"
    path.write_text(f'{{"sha256": "{sha256(rest.encode())}",\n{rest}')


def manifests(repo):
    return [json.loads(p.read_text()) for p in sorted(Path(repo).glob("backups/*/manifest.json"))]


def listed(repo, backup):
    """Map each path of a backup to its kind and hash."""
    file = literal(f"{repo}/backups/{backup}/objects.parquet")
    return {path: rest for path, *rest in rows(duckdb, f"SELECT path, kind, sha256 FROM {file}")}


def stored(repo):
    return {p: (p.stat().st_ino, p.stat().st_mtime_ns) for p in repo.rglob("*") if p.is_file()}


def objects(repo):
    return {p.name: p for p in repo.glob("objects/*/*") if not p.name.endswith(".partial")}


def assert_whole(repo):
    """Every object is what its name says, and every backup has all of its pieces."""
    held = objects(repo)
    assert all(sha256(path.read_bytes()) == name for name, path in held.items())
    for manifest in manifests(repo):
        folder = repo / "backups" / manifest["id"]
        for member, name in (("catalog", "catalog.duckdb"), ("object_list", "objects.parquet")):
            assert sha256((folder / name).read_bytes()) == manifest[member]["sha256"]
        assert {digest for _, digest in listed(repo, manifest["id"]).values()} <= set(held)


def amend(repo, backup, **changes):
    path = repo / "backups" / backup / "manifest.json"
    members = json.loads(path.read_text()) | changes
    del members["sha256"]
    seal(path, members)


def flip_a_bit(path):
    damaged = bytearray(path.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    path.chmod(0o600)
    path.write_bytes(damaged)


def cut_short(path):
    path.chmod(0o600)
    path.write_bytes(path.read_bytes()[:-9])


HARMS = (Path.unlink, cut_short, flip_a_bit)
