"""Turns Python values into a command line, runs the program, and reads what it printed."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

Result = dict[str, Any]
Location = str | os.PathLike[str]
Duration = timedelta | str
Time = date | str  # a datetime is a date
Size = int | str
Names = str | Sequence[str]
Pairs = Mapping[str, Location | Duration | Time | float] | Names

PARTLY_DONE = 3
CODES_BY_EXIT = {2: "invalid", PARTLY_DONE: "partial", 4: "locked"}
PRINT_LINES = ("plan", "work")  # one JSON value a line, and their error on standard error only
CTRL_C_SECONDS = 10


class Error(Exception):
    """A command failed, or was only partly done. The text never holds its command line."""

    def __init__(
        self, message: str, code: str = "failed", exit_code: int | None = None, result: Any = None
    ) -> None:
        super().__init__(message)
        self.code = code
        self.exit_code = exit_code
        self.result = result


def refusal(name: str, fault: str) -> Error:
    return Error(f"{name} {fault}", "invalid", 2)


def spell(name: str, value: object) -> str:
    match value:
        case bool():
            return "true" if value else "false"
        case str() | os.PathLike():
            return os.fsdecode(value)
        case int():
            return f"{value:d}"
        case float():
            return f"{Decimal(str(value)):f}"  # without an exponent
        case timedelta():
            return f"{Decimal(value // timedelta.resolution) / 1_000_000:f}s"
        case datetime() if value.utcoffset() is None:
            raise refusal(name, "has no time zone; give the datetime a tzinfo")
        case date():
            return value.isoformat()
    raise refusal(name, f"cannot be a {type(value).__name__}")


def spell_each(name: str, value: object) -> list[str]:
    if isinstance(value, Mapping):
        return [f"{key}={spell(name, item)}" for key, item in value.items()]
    if isinstance(value, str) or not isinstance(value, Sequence):
        return [spell(name, value)]
    if not value:  # with no flag, `table=[]` would mean every table
        raise refusal(name, "is empty; give at least one item, or None")
    return [spell(name, item) for item in value]


def spell_arguments(
    settings: Mapping[str, object], positional: Sequence[str], repeatable: Sequence[str]
) -> list[str]:
    """With `--flag=value`, and `--` before the rest, so that no value is read as a flag."""
    given = {name: value for name, value in settings.items() if value is not None}
    words = []
    for name, value in given.items():
        if name not in positional:
            texts = spell_each(name, value) if name in repeatable else [spell(name, value)]
            words += [f"--{name.replace('_', '-')}={text}" for text in texts]
    present = [name for name in positional if name in given]
    for expected, name in zip(positional, present, strict=False):
        if name != expected:
            raise refusal(name, f"needs {expected}")
    return [*words, "--", *(spell(name, given[name]) for name in present)]


def find_program(env: Mapping[str, str]) -> str:
    bundled = Path(__file__).parent / "bin" / "dredge"
    name = env.get("DREDGE_BINARY") or (str(bundled) if bundled.exists() else "dredge")
    if found := shutil.which(name, path=env.get("PATH")):
        return os.path.abspath(found)
    raise Error(f"cannot find the program {name}; install it, or set DREDGE_BINARY", "not_found")


def stop(process: subprocess.Popen[bytes], cause: BaseException) -> None:
    """Let it reach a safe point. Ctrl-C has usually reached it too, and a second signal kills."""
    if process.stdin:
        with suppress(OSError):
            process.stdin.close()
        process.stdin = None
    if isinstance(cause, KeyboardInterrupt):
        with suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=CTRL_C_SECONDS)
            return
    process.terminate()
    process.communicate()


def execute(
    arguments: Sequence[str], lines: bytes, env: Mapping[str, str], cwd: Location | None
) -> tuple[int, bytes, str]:
    """Return the exit code, the output, and the log of a command that prints lines."""
    program = find_program(env)
    pipe = subprocess.PIPE
    log_to = pipe if arguments[0] in PRINT_LINES else None
    try:
        process = subprocess.Popen(
            [program, *arguments], stdin=pipe, stdout=pipe, stderr=log_to, env=env, cwd=cwd
        )
    except OSError as error:
        raise Error(f"cannot run {program}: {error}") from None
    with process:
        try:
            output, log = process.communicate(lines)
        except BaseException as cause:
            stop(process, cause)
            raise
    return process.returncode, output, (log or b"").decode(errors="replace")


def parse(command: str, output: bytes) -> Any:
    """None unless it is whole."""
    with suppress(ValueError):
        if command in PRINT_LINES:
            return [json.loads(line) for line in output.splitlines()]
        return json.loads(output)
    return None


def failure(command: str, exit_code: int, result: Any, log: str) -> Error:
    code, cause = CODES_BY_EXIT.get(exit_code, "failed"), " ".join(log.split())
    if isinstance(result, dict) and (error := result.get("error")):
        code, cause = error["code"], error["message"]
    elif isinstance(result, dict):
        cause = ", ".join(result.get("reasons", ()))
    ending = f"exited with {exit_code}" if exit_code >= 0 else f"died of signal {-exit_code}"
    message = f"dredge {command} {ending}: {cause or 'it printed no result'}"
    return Error(message, code, exit_code, result)


def call(
    command: str,
    parameters: Mapping[str, Any],
    positional: Sequence[str] = (),
    repeatable: Sequence[str] = (),
) -> Any:
    """Run `command` with the `parameters` of its function."""
    settings = dict(parameters)
    env, cwd = {**os.environ, **(settings.pop("env") or {})}, settings.pop("cwd")
    values: Iterable[Result] = settings.pop("tasks", ())
    if not isinstance(settings.get("file", ""), str | os.PathLike):  # the results, for `commit`
        values, settings["file"] = settings["file"], "-"
    arguments = [command, "--json", *spell_arguments(settings, positional, repeatable)]
    lines = "".join(json.dumps(value, separators=(",", ":")) + "\n" for value in values)
    exit_code, output, log = execute(arguments, lines.encode(), env, cwd)
    print(log, end="", file=sys.stderr)
    result = parse(command, output)
    if exit_code != 0 or result is None:
        raise failure(command, exit_code, result, log)
    return result
