"""Maintain, check, back up and restore a DuckLake: a function for each command of dredge.

Each runs the program, returns its JSON result, and raises `Error` unless it exits with 0.
A setting that is None is not given. `dredge COMMAND --help` explains the settings.
"""

# Written by scripts/python_api.py. Do not edit.

from collections.abc import Iterable, Mapping

from ._call import Duration, Error, Location, Names, Pairs, Result, Size, Time
from ._call import call as _call

__all__ = ["Error", "Result", "backup", "backups", "check", "commit", "completion",
    "copy", "doctor", "drill", "erase", "init", "log", "maintain", "manual", "pin",
    "plan", "policy", "publish", "queue", "restore", "revert", "rollback", "run",
    "runs", "serve", "status", "unpin", "work"]  # fmt: skip


def maintain(
    lake: Location | None = None,
    *,
    project: Location | None = None,
    wait: Duration | None = None,
    steps: Names | None = None,
    table: Names | None = None,
    dry_run: bool | None = None,
    expire_older_than: Duration | None = None,
    keep_last: int | None = None,
    keep_daily: int | None = None,
    keep_weekly: int | None = None,
    keep_monthly: int | None = None,
    cleanup_older_than: Duration | None = None,
    orphan_older_than: Duration | None = None,
    lock_retention: Duration | None = None,
    failsafe: Duration | None = None,
    target_file_size: Size | None = None,
    rewrite_delete_threshold: float | None = None,
    full: bool | None = None,
    where: str | None = None,
    max_duration: Duration | None = None,
    no_writers: bool | None = None,
    force_orphans: bool | None = None,
    repo: Location | None = None,
    passphrase_file: Location | None = None,
    threads: int | None = None,
    memory_limit: Size | None = None,
    metadata_schema: str | None = None,
    data_path: Location | None = None,
    duckdb: str | None = None,
    engine: str | None = None,
    verbose: bool | None = None,
    quiet: bool | None = None,
    env: Mapping[str, str] | None = None,
    cwd: Location | None = None,
) -> Result:
    """Compact a lake, expire old snapshots and delete unused files."""
    result: Result = _call("maintain", locals(), ["lake"], ["steps", "table"])
    return result


def status(
    lake: Location | None = None,
    *,
    project: Location | None = None,
    wait: Duration | None = None,
    html: Location | None = None,
    max_bytes: Size | None = None,
    no_listing: bool | None = None,
    metadata_schema: str | None = None,
    data_path: Location | None = None,
    duckdb: str | None = None,
    table: Names | None = None,
    expire_older_than: Duration | None = None,
    keep_last: int | None = None,
    keep_daily: int | None = None,
    keep_weekly: int | None = None,
    keep_monthly: int | None = None,
    cleanup_older_than: Duration | None = None,
    target_file_size: Size | None = None,
    rewrite_delete_threshold: float | None = None,
    verbose: bool | None = None,
    quiet: bool | None = None,
    env: Mapping[str, str] | None = None,
    cwd: Location | None = None,
) -> Result:
    """Show where the bytes are, what slows reads, and what to do."""
    result: Result = _call("status", locals(), ["lake"], ["table"])
    return result


def policy(
    lake: Location | None = None,
    *,
    project: Location | None = None,
    wait: Duration | None = None,
    set: Pairs | None = None,
    unset: Names | None = None,
    table: Names | None = None,
    dry_run: bool | None = None,
    metadata_schema: str | None = None,
    data_path: Location | None = None,
    duckdb: str | None = None,
    engine: str | None = None,
    verbose: bool | None = None,
    quiet: bool | None = None,
    env: Mapping[str, str] | None = None,
    cwd: Location | None = None,
) -> Result:
    """Show or change the rules that a lake stores."""
    result: Result = _call("policy", locals(), ["lake"], ["set", "unset", "table"])
    return result


def pin(
    lake: Location | None = None,
    name: str | None = None,
    *,
    project: Location | None = None,
    wait: Duration | None = None,
    snapshot: int | None = None,
    metadata_schema: str | None = None,
    data_path: Location | None = None,
    duckdb: str | None = None,
    verbose: bool | None = None,
    quiet: bool | None = None,
    env: Mapping[str, str] | None = None,
    cwd: Location | None = None,
) -> Result:
    """Shield a snapshot from expiry, or list the pins."""
    result: Result = _call("pin", locals(), ["lake", "name"], [])
    return result


def unpin(
    lake: Location,
    name: str,
    *,
    project: Location | None = None,
    wait: Duration | None = None,
    metadata_schema: str | None = None,
    data_path: Location | None = None,
    duckdb: str | None = None,
    verbose: bool | None = None,
    quiet: bool | None = None,
    env: Mapping[str, str] | None = None,
    cwd: Location | None = None,
) -> Result:
    """Remove a pin."""
    result: Result = _call("unpin", locals(), ["lake", "name"], [])
    return result


def queue(
    lake: Location | None = None,
    *,
    project: Location | None = None,
    wait: Duration | None = None,
    orphans: bool | None = None,
    hold: bool | None = None,
    reason: str | None = None,
    release: bool | None = None,
    put_back: bool | None = None,
    repo: Location | None = None,
    passphrase_file: Location | None = None,
    metadata_schema: str | None = None,
    data_path: Location | None = None,
    duckdb: str | None = None,
    engine: str | None = None,
    verbose: bool | None = None,
    quiet: bool | None = None,
    env: Mapping[str, str] | None = None,
    cwd: Location | None = None,
) -> Result:
    """List the files that await deletion, hold deletions, or undo a sweep."""
    result: Result = _call("queue", locals(), ["lake"], [])
    return result


def check(
    lake: Location | None = None,
    *,
    project: Location | None = None,
    wait: Duration | None = None,
    deep: bool | None = None,
    sample: float | None = None,
    no_listing: bool | None = None,
    repair: bool | None = None,
    dry_run: bool | None = None,
    save_to: Location | None = None,
    drop_lost_files: bool | None = None,
    repo: Location | None = None,
    passphrase_file: Location | None = None,
    threads: int | None = None,
    memory_limit: Size | None = None,
    metadata_schema: str | None = None,
    data_path: Location | None = None,
    duckdb: str | None = None,
    verbose: bool | None = None,
    quiet: bool | None = None,
    env: Mapping[str, str] | None = None,
    cwd: Location | None = None,
) -> Result:
    """Find damage in the catalog and the files, and repair what is safe."""
    result: Result = _call("check", locals(), ["lake"], [])
    return result


def doctor(
    lake: Location | None = None,
    *,
    project: Location | None = None,
    wait: Duration | None = None,
    add_indexes: bool | None = None,
    metadata_schema: str | None = None,
    data_path: Location | None = None,
    duckdb: str | None = None,
    verbose: bool | None = None,
    quiet: bool | None = None,
    env: Mapping[str, str] | None = None,
    cwd: Location | None = None,
) -> Result:
    """Try the catalog, credentials, region, permissions and latency."""
    result: Result = _call("doctor", locals(), ["lake"], [])
    return result


def backup(
    lake: Location | None = None,
    *,
    project: Location | None = None,
    wait: Duration | None = None,
    repo: Location | None = None,
    passphrase_file: Location | None = None,
    with_orphans: bool | None = None,
    threads: int | None = None,
    memory_limit: Size | None = None,
    metadata_schema: str | None = None,
    data_path: Location | None = None,
    duckdb: str | None = None,
    engine: str | None = None,
    verbose: bool | None = None,
    quiet: bool | None = None,
    env: Mapping[str, str] | None = None,
    cwd: Location | None = None,
) -> Result:
    """Back up the catalog and its files together."""
    result: Result = _call("backup", locals(), ["lake"], [])
    return result


def backups(
    lake: Location | None = None,
    *,
    project: Location | None = None,
    wait: Duration | None = None,
    repo: Location | None = None,
    passphrase_file: Location | None = None,
    keep_last: int | None = None,
    keep_within: Duration | None = None,
    dry_run: bool | None = None,
    verbose: bool | None = None,
    quiet: bool | None = None,
    env: Mapping[str, str] | None = None,
    cwd: Location | None = None,
) -> Result:
    """List the backups in a repository, or prune them."""
    result: Result = _call("backups", locals(), ["lake"], [])
    return result


def restore(
    lake: Location | None = None,
    *,
    repo: Location | None = None,
    passphrase_file: Location | None = None,
    to: Location | None = None,
    backup: str | None = None,
    snapshot: int | None = None,
    at: Time | None = None,
    table: Names | None = None,
    allow_incomplete: bool | None = None,
    reuse_files: bool | None = None,
    missing_objects: bool | None = None,
    dry_run: bool | None = None,
    metadata_schema: str | None = None,
    data_path: Location | None = None,
    duckdb: str | None = None,
    project: Location | None = None,
    wait: Duration | None = None,
    threads: int | None = None,
    memory_limit: Size | None = None,
    verbose: bool | None = None,
    quiet: bool | None = None,
    env: Mapping[str, str] | None = None,
    cwd: Location | None = None,
) -> Result:
    """Create a lake from a backup, or put lost files back."""
    result: Result = _call("restore", locals(), ["lake"], ["table"])
    return result


def copy(
    lake: Location,
    *,
    to: Location,
    catalog_only: bool | None = None,
    from_schema: str | None = None,
    from_data_path: Location | None = None,
    dry_run: bool | None = None,
    metadata_schema: str | None = None,
    data_path: Location | None = None,
    duckdb: str | None = None,
    project: Location | None = None,
    wait: Duration | None = None,
    threads: int | None = None,
    memory_limit: Size | None = None,
    verbose: bool | None = None,
    quiet: bool | None = None,
    env: Mapping[str, str] | None = None,
    cwd: Location | None = None,
) -> Result:
    """Copy or move a lake with its history, or bring a copy up to date."""
    result: Result = _call("copy", locals(), ["lake"], [])
    return result


def drill(
    lake: Location | None = None,
    *,
    project: Location | None = None,
    wait: Duration | None = None,
    repo: Location | None = None,
    passphrase_file: Location | None = None,
    backup: str | None = None,
    threads: int | None = None,
    memory_limit: Size | None = None,
    duckdb: str | None = None,
    verbose: bool | None = None,
    quiet: bool | None = None,
    env: Mapping[str, str] | None = None,
    cwd: Location | None = None,
) -> Result:
    """Prove that a backup can be restored."""
    result: Result = _call("drill", locals(), ["lake"], [])
    return result


def log(
    lake: Location | None = None,
    *,
    project: Location | None = None,
    wait: Duration | None = None,
    table: str | None = None,
    since: Time | None = None,
    before: int | None = None,
    limit: int | None = None,
    catalog_only: bool | None = None,
    threads: int | None = None,
    memory_limit: Size | None = None,
    metadata_schema: str | None = None,
    data_path: Location | None = None,
    duckdb: str | None = None,
    verbose: bool | None = None,
    quiet: bool | None = None,
    env: Mapping[str, str] | None = None,
    cwd: Location | None = None,
) -> Result:
    """List who changed what, and when."""
    result: Result = _call("log", locals(), ["lake"], [])
    return result


def revert(
    lake: Location | None = None,
    *,
    project: Location | None = None,
    wait: Duration | None = None,
    snapshot: int,
    dry_run: bool | None = None,
    threads: int | None = None,
    memory_limit: Size | None = None,
    metadata_schema: str | None = None,
    data_path: Location | None = None,
    duckdb: str | None = None,
    verbose: bool | None = None,
    quiet: bool | None = None,
    env: Mapping[str, str] | None = None,
    cwd: Location | None = None,
) -> Result:
    """Undo one commit, and keep all later work."""
    result: Result = _call("revert", locals(), ["lake"], [])
    return result


def rollback(
    lake: Location | None = None,
    *,
    project: Location | None = None,
    wait: Duration | None = None,
    table: str,
    snapshot: int | None = None,
    at: Time | None = None,
    dry_run: bool | None = None,
    repo: Location | None = None,
    passphrase_file: Location | None = None,
    threads: int | None = None,
    memory_limit: Size | None = None,
    metadata_schema: str | None = None,
    data_path: Location | None = None,
    duckdb: str | None = None,
    verbose: bool | None = None,
    quiet: bool | None = None,
    env: Mapping[str, str] | None = None,
    cwd: Location | None = None,
) -> Result:
    """Return a table to an earlier snapshot, as a new commit."""
    result: Result = _call("rollback", locals(), ["lake"], [])
    return result


def erase(
    lake: Location | None = None,
    *,
    project: Location | None = None,
    wait: Duration | None = None,
    table: str,
    where: str,
    backups: bool | None = None,
    no_writers: bool | None = None,
    force_orphans: bool | None = None,
    dry_run: bool | None = None,
    repo: Location | None = None,
    passphrase_file: Location | None = None,
    threads: int | None = None,
    memory_limit: Size | None = None,
    metadata_schema: str | None = None,
    data_path: Location | None = None,
    duckdb: str | None = None,
    verbose: bool | None = None,
    quiet: bool | None = None,
    env: Mapping[str, str] | None = None,
    cwd: Location | None = None,
) -> Result:
    """Remove rows from all of a table's history, for good."""
    result: Result = _call("erase", locals(), ["lake"], [])
    return result


def publish(
    share: str,
    *,
    no_writers: bool | None = None,
    project: Location | None = None,
    wait: Duration | None = None,
    threads: int | None = None,
    memory_limit: Size | None = None,
    verbose: bool | None = None,
    quiet: bool | None = None,
    env: Mapping[str, str] | None = None,
    cwd: Location | None = None,
) -> Result:
    """Keep a second lake that shows only what a share names."""
    result: Result = _call("publish", locals(), ["share"], [])
    return result


def init(
    folder: Location | None = None,
    *,
    lake: Location | None = None,
    name: str | None = None,
    repo: Location | None = None,
    passphrase_file: Location | None = None,
    metadata_schema: str | None = None,
    data_path: Location | None = None,
    duckdb: str | None = None,
    wait: Duration | None = None,
    verbose: bool | None = None,
    quiet: bool | None = None,
    env: Mapping[str, str] | None = None,
    cwd: Location | None = None,
) -> Result:
    """Start a project with a lake and a scheduled job."""
    result: Result = _call("init", locals(), ["folder"], [])
    return result


def run(
    job: str,
    *,
    param: Pairs | None = None,
    params_file: Location | None = None,
    dry_run: bool | None = None,
    trigger: str | None = None,
    project: Location | None = None,
    verbose: bool | None = None,
    quiet: bool | None = None,
    env: Mapping[str, str] | None = None,
    cwd: Location | None = None,
) -> Result:
    """Run a job of the project."""
    result: Result = _call("run", locals(), ["job"], ["param"])
    return result


def runs(
    job: str | None = None,
    number: int | str | None = None,
    *,
    follow: bool | None = None,
    compare: str | None = None,
    project: Location | None = None,
    verbose: bool | None = None,
    quiet: bool | None = None,
    env: Mapping[str, str] | None = None,
    cwd: Location | None = None,
) -> Result:
    """List the jobs and their runs, or show, follow or compare runs."""
    result: Result = _call("runs", locals(), ["job", "number"], [])
    return result


def serve(
    *,
    listen: str | None = None,
    port: int | None = None,
    token_file: Location | None = None,
    grace: Duration | None = None,
    pause: Names | None = None,
    resume: Names | None = None,
    project: Location | None = None,
    verbose: bool | None = None,
    quiet: bool | None = None,
    env: Mapping[str, str] | None = None,
    cwd: Location | None = None,
) -> Result:
    """Run the jobs on their schedules, and serve a dashboard."""
    result: Result = _call("serve", locals(), [], ["pause", "resume"])
    return result


def plan(
    lake: Location | None = None,
    *,
    project: Location | None = None,
    wait: Duration | None = None,
    table: Names | None = None,
    target_file_size: Size | None = None,
    rewrite_delete_threshold: float | None = None,
    full: bool | None = None,
    with_keys: bool | None = None,
    metadata_schema: str | None = None,
    data_path: Location | None = None,
    duckdb: str | None = None,
    verbose: bool | None = None,
    quiet: bool | None = None,
    env: Mapping[str, str] | None = None,
    cwd: Location | None = None,
) -> list[Result]:
    """Print the compaction that is due, as tasks for other machines."""
    result: list[Result] = _call("plan", locals(), ["lake"], ["table"])
    return result


def work(
    tasks: Iterable[Result],
    *,
    project: Location | None = None,
    threads: int | None = None,
    memory_limit: Size | None = None,
    duckdb: str | None = None,
    verbose: bool | None = None,
    quiet: bool | None = None,
    env: Mapping[str, str] | None = None,
    cwd: Location | None = None,
) -> list[Result]:
    """Do the tasks on standard input, and print their results."""
    result: list[Result] = _call("work", locals(), [], [])
    return result


def commit(
    lake: Location,
    file: Location | Iterable[Result],
    *,
    project: Location | None = None,
    wait: Duration | None = None,
    dry_run: bool | None = None,
    max_age: Duration | None = None,
    sizes_only: bool | None = None,
    repo: Location | None = None,
    passphrase_file: Location | None = None,
    threads: int | None = None,
    memory_limit: Size | None = None,
    metadata_schema: str | None = None,
    data_path: Location | None = None,
    duckdb: str | None = None,
    verbose: bool | None = None,
    quiet: bool | None = None,
    env: Mapping[str, str] | None = None,
    cwd: Location | None = None,
) -> Result:
    """Check the results of `dredge work`, and commit them."""
    result: Result = _call("commit", locals(), ["lake", "file"], [])
    return result


def completion(
    shell: str,
    *,
    verbose: bool | None = None,
    quiet: bool | None = None,
    env: Mapping[str, str] | None = None,
    cwd: Location | None = None,
) -> Result:
    """Print a completion script for bash, zsh or fish."""
    result: Result = _call("completion", locals(), ["shell"], [])
    return result


def manual(
    *,
    verbose: bool | None = None,
    quiet: bool | None = None,
    env: Mapping[str, str] | None = None,
    cwd: Location | None = None,
) -> Result:
    """Print the man page."""
    result: Result = _call("manual", locals(), [], [])
    return result
