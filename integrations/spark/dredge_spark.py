"""Compact a DuckLake on Spark: plan and commit on the driver, work on the executors.

Each dredge task is a Spark job of its own. Spark gives up a whole job when one of its tasks
keeps failing, and this way that costs no other task its result.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from pyspark import SparkConf, SparkContext, cloudpickle

DONE, FAILED, PARTLY_DONE = 0, 1, 3  # dredge's exit codes, which are this job's too
LAKE_FLAGS = ("--project", "--metadata-schema", "--data-path")
VERDICTS = ("committed", "repeated", "skipped", "refused")

Line = dict[str, Any]  # a task or its result


def say(message: str) -> None:
    print(f"dredge_spark: {message}", file=sys.stderr, flush=True)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(
        usage="spark-submit dredge_spark.py LAKE [OPTIONS]",
        description="Compact a DuckLake on Spark. Any other option goes to `dredge plan`.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("lake", metavar="LAKE", help="as for dredge; the Spark UI shows it, so omit passwords")
    add("--dredge", default="dredge", metavar="PATH", help="the program, on driver and executors")
    add("--memory-limit", default="1GiB", metavar="SIZE", help="of each `dredge work` (1GiB)")
    add("--in-flight", type=positive, default=256, metavar="N", help="tasks given to Spark (256)")
    add("--batch", type=positive, default=100, metavar="N", help="results a commit (100)")
    add("--sizes-only", action="store_true", help="`dredge commit` does not read the new files")
    add("--max-age", metavar="AGE", help="`dredge commit` refuses older files")
    for flag in LAKE_FLAGS:
        add(flag, dest=flag, metavar="VALUE", help="goes to both `dredge plan` and `dredge commit`")
    return parser.parse_known_args()


def find_package(program: str) -> None:
    """Unless pip has installed it, `import dredge` finds it in this checkout or by the program."""
    job, found = Path(__file__).resolve(), Path(shutil.which(program) or program).resolve()
    sys.path.append(str(job.parent.parent.parent / "python"))
    sys.path.append(str(found.parent.parent / "share/dredge/python"))


def distribute(
    spark: SparkContext, work: Callable[..., list[Line]], tasks: Iterable[Line], in_flight: int
) -> Iterator[Line | None]:
    """Yield each task's result as it comes, or None once Spark has given up on the task."""

    def run(number: int, task: Line) -> Line | None:
        spark.setJobDescription(f"dredge task {number}")
        try:
            results: list[Line] = spark.parallelize([task], 1).mapPartitions(work).collect()
            return results[0]
        except Exception as error:
            lines = str(error).splitlines() or [repr(error)]
            causes = (
                line.partition(": ")[2] for line in lines if line.startswith("dredge._call.Error: ")
            )
            say(f"gave up on task {number}: {next(causes, ' '.join(lines[:2]))}")
            return None

    numbered = enumerate(tasks, 1)
    pending: set[Future[Line | None]] = set()
    pool = ThreadPoolExecutor(in_flight)
    try:
        while True:
            room = in_flight - len(pending)
            pending.update(pool.submit(run, *entry) for entry in islice(numbered, room))
            if not pending:
                return
            finished, pending = wait(pending, return_when=FIRST_COMPLETED)
            yield from (future.result() for future in finished)
    finally:
        pool.shutdown(wait=False)  # stopping Spark ends what is left


def commit_all(commit: Callable[..., Line], results: Iterator[Line | None], batch_size: int) -> int:
    from dredge import Error

    total = failed = 0
    refused = False
    while batch := list(islice(results, batch_size)):
        total, failed = total + len(batch), failed + batch.count(None)
        if not any(batch):
            continue
        try:
            report = commit(filter(None, batch))
        except Error as error:
            if error.exit_code != PARTLY_DONE:
                say("stopping, as results cannot be committed; earlier commits stand")
                return error.exit_code or FAILED
            report, refused = error.result, True
        say(", ".join(f"{report.get(verdict, 0)} {verdict}" for verdict in VERDICTS))
    refusals = "; some results were refused" if refused else ""
    say(f"{total - failed} of {total} tasks ran{refusals}")
    if failed == total:
        return FAILED
    return PARTLY_DONE if failed or refused else DONE


def compact(options: argparse.Namespace, tasks: Iterable[Line]) -> int:
    find_package(options.dredge)
    import dredge

    cloudpickle.register_pickle_by_value(dredge)  # so that executors need only the program
    env = {"DREDGE_BINARY": options.dredge}
    commit = partial(
        dredge.commit,
        options.lake,
        project=vars(options)["--project"] or None,
        metadata_schema=vars(options)["--metadata-schema"] or None,
        data_path=vars(options)["--data-path"] or None,
        wait="10m",
        sizes_only=options.sizes_only,
        max_age=options.max_age or None,
        env=env,
    )
    with SparkContext(conf=SparkConf().setIfMissing("spark.app.name", "dredge")) as spark:
        threads = int(spark.getConf().get("spark.task.cpus", "1"))
        work = partial(dredge.work, threads=threads, memory_limit=options.memory_limit, env=env)
        return commit_all(commit, distribute(spark, work, tasks, options.in_flight), options.batch)


def main() -> int:
    options, plan_flags = parse_arguments()
    lake = [options.lake]
    lake += [f"{flag}={value}" for flag in LAKE_FLAGS if (value := vars(options)[flag])]
    # Not dredge.plan(), which returns a list and takes no flags as they were typed.
    # A file keeps the plan out of memory, and lets `dredge plan` leave the catalog at once.
    with tempfile.TemporaryFile() as tasks:
        try:
            plan = subprocess.run([options.dredge, "plan", *lake, *plan_flags], stdout=tasks)
        except OSError as error:
            say(f"cannot run {options.dredge}: {error.strerror}; install it, or give --dredge PATH")
            return FAILED
        if plan.returncode not in (DONE, PARTLY_DONE) or tasks.tell() == 0:
            return plan.returncode
        tasks.seek(0)
        code = compact(options, map(json.loads, tasks))
    return code or plan.returncode


if __name__ == "__main__":
    sys.exit(main())
