"""The Spark job on a real cluster, against PostgreSQL and MinIO. `make spark` runs this."""

import os
import signal
from contextvars import ContextVar
from urllib.parse import unquote

import oracle
from cluster import arguments, sockets, submit
from lake import DREDGE, Lake, step
from services import HOST, SECRET, Gateway

TABLES = ("a", "b", "c", "d", "unreadable")
CLIENT = ContextVar("client")


class Trap(Gateway):
    """Once armed, stores the first upload but never answers it, and denies one table's files."""

    held = None  # the port of the waiting client, and the key that it uploads

    def arm(self):
        self.fault = self._decide

    async def _connection(self, reader, writer):
        CLIENT.set(writer)
        await super()._connection(reader, writer)

    def _decide(self, method, target):
        if "/unreadable/" in target:
            return 403, "AccessDenied"
        if method == "PUT" and not self.held:
            client = CLIENT.get()
            client.write = lambda reply: None
            self.held = client.get_extra_info("peername")[1], unquote(target).split("/", 2)[2]
        return None


def small_files(db):
    db.execute("CALL lake.set_option('data_inlining_row_limit', 0)")
    for first in (0, 100, 200):
        db.execute("BEGIN")
        for table in TABLES:
            db.execute(f"CREATE TABLE IF NOT EXISTS {table} (k BIGINT, v VARCHAR)")
            db.execute(f"INSERT INTO {table} SELECT i + {first}, uuid() FROM range(100) r(i)")
        db.execute("COMMIT")
    db.execute("DELETE FROM a WHERE k % 7 = 0")


def files_by_table(lake):
    return dict(
        lake.sql(
            "SELECT table_name, count(*) FROM meta.ducklake_data_file f"
            " JOIN meta.ducklake_table USING (table_id) WHERE f.end_snapshot IS NULL GROUP BY 1"
        )
    )


def attempts_by_task(cluster):
    """For each dredge task, how each of its attempts ended and on which executor."""
    tasks = {}
    for end in cluster.events("TaskEnd"):
        attempt = end["Task End Reason"]["Reason"], end["Task Info"]["Executor ID"]
        tasks.setdefault(end["Stage ID"], []).append(attempt)
    return list(tasks.values())


def test_a_killed_executor_and_a_failing_task_cost_no_other_work(
    tmp_path, new_database, object_store, bucket
):
    in_bucket, _, keys = bucket
    trap = Trap(object_store[0].upstream_port)
    lake = Lake(new_database(), in_bucket.data, **trap.credentials())
    lake.build(small_files)
    assert files_by_table(lake) == dict.fromkeys(TABLES, 3)
    job = lake.address, "--dredge", DREDGE, "--batch", "2", "--in-flight", "3", "--max-age", "1h"

    with oracle.unchanged(lake):
        trap.arm()
        with submit(tmp_path / "spark", *job, env=lake.env) as cluster:
            port, orphan = cluster.wait_until(lambda: trap.held)
            cluster.wait_until(lambda: orphan in keys())
            ((_, worker),) = sockets("src", f"{HOST}:{port}", "dst", f"{HOST}:{trap.port}")
            assert arguments(worker)[:2] == [DREDGE, "work"]
            assert {address.rpartition(":")[0] for address in cluster.listeners()} == {HOST}
            executor, killed = cluster.executor_above(worker)
            os.kill(executor, signal.SIGKILL)

            assert cluster.driver.wait(180) == 3, cluster.output()
            assert not {executor, worker} & set(cluster.processes())
        trap.fault = None

        attempts = attempts_by_task(cluster)
        assert sorted([reason for reason, _ in task] for task in attempts) == [
            ["ExceptionFailure", "ExceptionFailure"],
            ["ExecutorLostFailure", "Success"],
            *[["Success"]] * 3,
        ]
        (retried,) = (task for task in attempts if task[0] == ("ExecutorLostFailure", killed))
        assert retried[1][1] != killed
        assert {"0", "1"} <= {added["Executor ID"] for added in cluster.events("ExecutorAdded")}

        output = cluster.output()
        (complaint,) = (line for line in output.splitlines() if "gave up on task" in line)
        assert "unreadable" in complaint
        assert "4 of 5 tasks ran\n" in output
        assert SECRET not in output + cluster.event_log()
        assert files_by_table(lake) == {**dict.fromkeys(TABLES, 1), "unreadable": 3}

        before = keys()
        sweep = "--steps", "orphans", "--orphan-older-than", "0s", "--no-writers"
        assert step(lake.report("maintain", *sweep), "orphans")["files"] == 1
        assert before - keys() == {orphan}
