"""Runs any command of dredge-faulty, whose variables tests/faults/fault.h describes."""

import itertools
import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import duckdb
from lake import DREDGE, literal, load

FAULTY = f"{DREDGE}-faulty"
EXHAUSTIVE = bool(os.environ.get("ALL_FAULTS"))
DECISIVE = ("sql_commit", "store_publish", "store_remove", "store_rename")
WRITING = (*DECISIVE, "sql_exec", "sql_bulk_finish", "store_stage", "store_copy")


class Fault(NamedTuple):
    call: str
    at: int  # among the calls of that name, from 1
    mode: str

    def variables(self):
        return {"FAULT_CALL": self.call, "FAULT_AT": str(self.at), "FAULT_MODE": self.mode}


def logged_run(args, env):
    """Return the finished process and its calls."""
    with tempfile.TemporaryDirectory() as scratch:  # also takes what a killed run leaves
        log = Path(scratch, "calls")
        done = subprocess.run(
            [FAULTY, *map(str, args)],
            env={**os.environ, **env, "FAULT_LOG": str(log), "TMPDIR": scratch},
            capture_output=True,
            text=True,
            timeout=600,
        )
        return done, log.read_text().split()


def possible_faults(args, env=None):
    """Run a command unharmed, and return each fault that it could have met."""
    done, calls = logged_run(args, env or {})
    assert done.returncode == 0, done.stderr
    seen, faults = Counter(), []
    for call in calls:
        seen[call] += 1
        modes = ["fail", "die"]
        modes += ["lose"] * (call in WRITING)  # a read without its reply has simply failed
        modes += ["drop"] * (call == "sql_commit")
        faults += [Fault(call, seen[call], mode) for mode in modes]
    return faults


def chosen(faults, others):
    """All faults for `make faults`; else the decisive calls, and a seeded sample of the others."""
    if EXHAUSTIVE:
        return faults
    always = [fault for fault in faults if fault.call in DECISIVE and fault.mode != "drop"]
    rest = [fault for fault in faults if fault not in always]
    return always + random.Random(1).sample(rest, others)


def thinned(cases, step):
    """All cases for `make faults`; else the first and then every `step`th."""
    return list(cases)[:: 1 if EXHAUSTIVE else step]


def one_of_each(faults, calls=DECISIVE):
    """All faults for `make faults`; else the last call of each name, in changing modes."""
    if EXHAUSTIVE:
        return faults
    last = {fault.call: fault for fault in faults if fault.call in calls}
    modes = itertools.cycle(("lose", "die", "fail"))
    return [last[call]._replace(mode=next(modes)) for call in calls if call in last]


def run_with(fault, args, env=None):
    """Run a command, and assert that it met the fault and ended in an orderly way."""
    done, calls = logged_run(args, {**(env or {}), **fault.variables()})
    assert f"{fault.call}!" in calls, f"{fault} was not reached\n{done.stderr}"
    allowed = (-signal.SIGKILL,) if fault.mode == "die" else (0, 1, 3)
    assert done.returncode in allowed, f"{fault}: exit {done.returncode}\n{done.stderr}"
    return done


def run_pausing(args, action, call="store_publish", at=1, times=1, env=None, expect=(0,)):
    """Run a command that waits for `action()` before some calls. Return how often it waited."""
    variables = Fault(call, at, "pause").variables()
    variables |= {"FAULT_TIMES": str(times), "FAULT_COMMAND": "echo >&0 && read -r reply"}
    ours, theirs = socket.socketpair()
    with ours, theirs, tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(
            [FAULTY, *map(str, args)],
            env={**os.environ, **(env or {}), **variables},
            stdin=theirs,
            stdout=output,
            stderr=output,
        )
        theirs.close()
        ours.settimeout(600)
        pauses = 0
        try:
            while ours.recv(1):
                action()
                pauses += 1
                ours.sendall(b"\n")
            process.wait(600)
        finally:
            process.kill()
            process.wait()
        output.seek(0)
        assert process.returncode in expect, f"exit {process.returncode}\n{output.read()}"
    return pauses


class Pristine:
    """A copy of a lake, to which `restore` returns it. A bucket is reached by `client`."""

    def __init__(self, lake, folder, client=None):
        self.lake, self.catalog, self.folder = lake, lake.catalog, Path(folder)
        self.client = client
        if client:
            self.folder.mkdir()
            self.objects = {
                key: client.get_object(Bucket=self._bucket(), Key=key)["Body"].read()
                for key in self._keys()
            }
        else:
            shutil.copytree(lake.data, self.folder / "data")
        self.file = None
        if not lake.catalog.startswith("postgres:"):
            self.file = Path(lake.catalog.removeprefix("sqlite:"))
            shutil.copy(self.file, self.folder / "catalog")
        self.restore()

    def restore(self):
        self._restore_objects()
        if not self.file:
            self.lake.catalog = self._clone_database()
            return
        for journal in self.file.parent.glob(f"{self.file.name}[-.]*"):
            journal.unlink()
        shutil.copy(self.folder / "catalog", self.file)

    def _bucket(self):
        return self.lake.data.split("/")[2]

    def _keys(self):
        listing = self.client.list_objects_v2(Bucket=self._bucket())
        return [item["Key"] for item in listing.get("Contents", [])]

    def _restore_objects(self):
        if not self.client:
            shutil.rmtree(self.lake.data)
            shutil.copytree(self.folder / "data", self.lake.data)
            return
        for key in self._keys():
            self.client.delete_object(Bucket=self._bucket(), Key=key)
        for key, body in self.objects.items():
            self.client.put_object(Bucket=self._bucket(), Key=key, Body=body)

    def _clone_database(self):
        server, template = self.catalog.removeprefix("postgres:").split("dbname=")
        name = "lake_" + uuid.uuid4().hex
        with duckdb.connect() as db:
            load(db, "postgres_scanner")
            db.execute(f"ATTACH {literal(server + 'dbname=postgres')} AS pg (TYPE postgres)")
            create = literal(f"CREATE DATABASE {name} TEMPLATE {template}")
            db.execute(f"CALL postgres_execute('pg', {create}, use_transaction = false)")
        return f"postgres:{server}dbname={name}"
