"""Compact a DuckLake on Spark: plan and commit on the driver, work on the executors.

Each dredge task is a Spark job of its own. Spark gives up a whole job when one of its tasks
keeps failing, and this way that costs no other task its result.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from itertools import islice

from pyspark import SparkConf, SparkContext

DONE, FAILED, PARTLY_DONE = 0, 1, 3  # dredge's exit codes, which are this job's too
LAKE_FLAGS = ("--project", "--metadata-schema", "--data-path")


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


def work(command: list[str], task: bytes) -> bytes:
    """Run on an executor, in its environment, which RDD.pipe would not pass on."""
    done = subprocess.run(command, input=task, capture_output=True)
    if done.returncode != DONE:
        cause = " ".join(done.stderr.decode(errors="replace").split())
        raise RuntimeError(f"dredge work exited with {done.returncode}: {cause}")
    return done.stdout


def distribute(
    spark: SparkContext, command: list[str], tasks: Iterable[bytes], in_flight: int
) -> Iterator[bytes | None]:
    """Yield each task's result as it comes, or None once Spark has given up on the task."""

    def run(number: int, task: bytes) -> bytes | None:
        spark.setJobDescription(f"dredge task {number}")
        try:
            return b"".join(spark.parallelize([task], 1).map(partial(work, command)).collect())
        except Exception as error:
            lines = str(error).splitlines() or [repr(error)]
            causes = (line for line in lines if line.startswith("RuntimeError: dredge"))
            say(f"gave up on task {number}: {next(causes, ' '.join(lines[:2]))}")
            return None

    numbered = enumerate(tasks, 1)
    pending: set[Future[bytes | None]] = set()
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


def commit_all(command: list[str], results: Iterator[bytes | None], batch_size: int) -> int:
    total = failed = 0
    refused = False
    while batch := list(islice(results, batch_size)):
        total, failed = total + len(batch), failed + batch.count(None)
        if lines := b"".join(filter(None, batch)):
            code = subprocess.run(command, input=lines).returncode
            if code not in (DONE, PARTLY_DONE):
                say("stopping, as results cannot be committed; earlier commits stand")
                return code
            refused |= code == PARTLY_DONE
    refusals = "; some results were refused" if refused else ""
    say(f"{total - failed} of {total} tasks ran{refusals}")
    if failed == total:
        return FAILED
    return PARTLY_DONE if failed or refused else DONE


def main() -> int:
    options, plan_flags = parse_arguments()
    lake = [options.lake]
    lake += [f"{flag}={value}" for flag in LAKE_FLAGS if (value := vars(options)[flag])]
    committer = [options.dredge, "commit", *lake, "-", "--wait=10m"]
    committer += ["--sizes-only"] if options.sizes_only else []
    committer += [f"--max-age={options.max_age}"] if options.max_age else []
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
        with SparkContext(conf=SparkConf().setIfMissing("spark.app.name", "dredge")) as spark:
            threads = spark.getConf().get("spark.task.cpus", "1")
            limits = [f"--threads={threads}", f"--memory-limit={options.memory_limit}"]
            worker = [options.dredge, "work", *limits]
            results = distribute(spark, worker, tasks, options.in_flight)
            code = commit_all(committer, results, options.batch)
    return code or plan.returncode


if __name__ == "__main__":
    sys.exit(main())
