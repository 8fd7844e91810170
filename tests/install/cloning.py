"""A clone of the working tree, to install from."""

import os
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def run(*command, cwd=None, **env):
    done = subprocess.run(
        [*map(str, command)], capture_output=True, text=True, cwd=cwd, env=os.environ | env
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def clone(folder):
    """Clone a new repository of the working tree, whatever the state of its own, if it has one."""
    origin = folder / "origin"
    git = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    git += ("-c", "commit.gpgSign=false", f"--git-dir={origin}", f"--work-tree={ROOT}")
    run("git", "init", "--bare", origin)
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, "commit", "--no-verify", "--message", "The working tree", cwd=ROOT)
    run("git", "clone", origin.as_uri(), folder / "checkout")
    shutil.copytree(ROOT / ".deps/duckdb", folder / "checkout/.deps/duckdb")  # spares a download
    return folder / "checkout"


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}
