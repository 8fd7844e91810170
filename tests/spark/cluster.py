"""A Spark standalone cluster on loopback, with two executor processes, that runs one job."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from services import DEPS, HOST

JOB = Path(__file__).parents[2] / "integrations/spark/dredge_spark.py"
JAVA = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData -Djava.net.preferIPv4Stack=true"
SETTINGS = {
    "spark.master": "local-cluster[2,1,512]",
    "spark.cores.max": 2,
    "spark.scheduler.minRegisteredResourcesRatio": 1,
    "spark.scheduler.maxRegisteredResourcesWaitingTime": "120s",
    "spark.task.maxFailures": 2,
    "spark.driver.host": HOST,
    "spark.driver.bindAddress": HOST,
    "spark.driver.memory": "512m",
    "spark.executor.memory": "512m",
    "spark.ui.enabled": "false",
    "spark.eventLog.enabled": "true",
}


def stat(pid):
    """The fields of /proc/PID/stat from the state on: state, parent, group, session."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def arguments(pid):
    return Path(f"/proc/{pid}/cmdline").read_text().split("\0")


def sockets(*selection):
    """Yield the local address and the owner of each TCP socket that `ss` selects."""
    listing = subprocess.check_output(["ss", "-Htnp", *selection], text=True)
    for line in listing.splitlines():
        for owner in line.split("pid=")[1:]:
            yield line.split()[3], int(owner.partition(",")[0])


class Cluster:
    """The driver leads a session, which tells its descendants from every other process."""

    def __init__(self, home, driver):
        self.home, self.driver = home, driver

    def processes(self):
        found = []
        for entry in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                state, _, _, session, *_ = stat(entry.name)
                if int(session) == self.driver.pid and state != "Z":
                    found.append(int(entry.name))
        return found

    def listeners(self):
        ours = self.processes()
        return [address for address, pid in sockets("-l") if pid in ours]

    def executor_above(self, pid):
        """Return the process id and Spark's id of the executor from which `pid` descends."""
        while "--executor-id" not in (words := arguments(pid)):
            pid = int(stat(pid)[1])
        assert pid in self.processes()
        return pid, words[words.index("--executor-id") + 1]

    def wait_until(self, condition):
        for _ in range(3000):
            if value := condition():
                return value
            assert self.driver.poll() is None, f"the job ended early\n{self.output()}"
            time.sleep(0.05)
        raise AssertionError(f"the job is stuck\n{self.output()}")

    def output(self):
        return (self.home / "driver.log").read_text()

    def event_log(self):
        """All that the Spark UI and the history server would show."""
        (log,) = (self.home / "events").glob("app-*")
        return log.read_text()

    def events(self, kind):
        events = map(json.loads, self.event_log().splitlines())
        return [event for event in events if event["Event"] == f"SparkListener{kind}"]

    def stop(self):
        while left := self.processes():
            for pid in left:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.05)
        self.driver.wait()


@contextmanager
def submit(home, *args, env):
    """Start the job. Spark writes under its home, so it gets a new one in `home`."""
    for folder in ("conf", "events", "tmp"):
        (home / folder).mkdir(parents=True)
    for folder in ("bin", "jars", "python"):
        (home / folder).symlink_to(DEPS / "spark" / folder)
    settings = {**SETTINGS, "spark.eventLog.dir": home / "events"}
    lines = (f"{name} {value}\n" for name, value in settings.items())
    (home / "conf/spark-defaults.conf").write_text("".join(lines))
    foreign = ("SPARK_", "PYSPARK_", "HADOOP_", "YARN_")
    env = {
        **{name: value for name, value in os.environ.items() if not name.startswith(foreign)},
        **env,
        "SPARK_HOME": str(home),
        "SPARK_LOCAL_IP": HOST,
        "SPARK_LOCAL_HOSTNAME": HOST,
        "PYSPARK_PYTHON": sys.executable,
        "TMPDIR": str(home / "tmp"),
        "JAVA_TOOL_OPTIONS": f"{JAVA} -Djava.io.tmpdir={home}/tmp",
    }
    with open(home / "driver.log", "w") as log:
        command = [home / "bin/spark-submit", JOB, *args]
        driver = subprocess.Popen(
            command,
            env=env,
            cwd=home,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    cluster = Cluster(home, driver)
    try:
        yield cluster
    finally:
        cluster.stop()
