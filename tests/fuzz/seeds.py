"""Write valid inputs for each fuzz target to start from: `seeds.py FOLDER`."""

import json
import random
import struct
import sys
import zlib
from pathlib import Path

import arrow_files
import duckdb
import pyarrow.parquet
from lake import literal, load

NESTED = """SELECT i, i::VARCHAR AS s, [i] AS l, {'a': i / 2} AS r, MAP {i: 'x'} AS m
    FROM range(4) t(i)"""


def footers(folder):
    db = duckdb.connect()
    load(db, "httpfs")  # DuckDB encrypts only with this extension's OpenSSL
    db.execute("PRAGMA add_parquet_key('key', '0123456789abcdef')")
    for name, query, options in (
        ("flat", "SELECT 1 AS a", "FIELD_IDS 'auto'"),
        ("nested", NESTED, "FIELD_IDS 'auto', COMPRESSION zstd"),
        ("bloom", "SELECT (i % 2)::VARCHAR AS s FROM range(99) t(i)", "PARQUET_VERSION v2"),
        ("variant", "SELECT {'a': 1}::VARIANT AS v", "FIELD_IDS 'auto'"),
        (
            "lineage",
            "SELECT 1 AS a, 5::BIGINT AS r, 7::BIGINT AS s",
            "FIELD_IDS {a: 1, r: 2147483540, s: 2147483539}",
        ),
        ("encrypted", "SELECT 1 AS a", "ENCRYPTION_CONFIG {footer_key: 'key'}"),
    ):
        db.execute(f"COPY ({query}) TO {literal(folder / name)} (FORMAT parquet, {options})")
    table = pyarrow.table({"a": [1, 2, None], "l": [["x"], [], None]})
    pyarrow.parquet.write_table(
        table, folder / "indexed", row_group_size=2, write_page_index=True, store_schema=False
    )
    for version in ("1.0", "2.0"):
        pyarrow.parquet.write_table(
            table,
            folder / f"checksums-{version}",
            data_page_version=version,
            write_page_checksum=True,
            store_schema=False,
        )


def joins(folder):
    footers(folder)
    data = arrow_files.table(random.Random(0), 24)
    for name in arrow_files.COLUMNS:
        columns = data.select([name, f"{name}_or_null", f"{name}_list"])
        for number, layout in enumerate(arrow_files.LAYOUTS):
            arrow_files.write(folder / f"{name}-{number}", columns, *layout)


def vector(bitmap):
    body = b"\xd1\xd3\x39\x64" + struct.pack("<QI", 1, 0) + bitmap
    return struct.pack(">I", len(body)) + body + struct.pack(">I", zlib.crc32(body))


def one_container(count, content):
    return vector(struct.pack("<IIHHI", 12346, 1, 0, count - 1, 16) + content)


def puffin(*contents):
    data, blobs = b"PFA1", []
    for snapshot, content in enumerate(contents):
        place = {"offset": len(data), "length": len(content)}
        properties = {"ducklake-snapshot-id": str(snapshot)}
        blobs.append({"type": "deletion-vector-v1", **place, "properties": properties})
        data += content
    footer = json.dumps({"blobs": blobs}).encode()
    return data + b"PFA1" + footer + struct.pack("<II", len(footer), 0) + b"PFA1"


def vectors(folder):
    array = one_container(2, struct.pack("<HH", 3, 5))
    run = vector(struct.pack("<HHBHHHHH", 12347, 0, 1, 0, 9, 1, 0, 9))
    (folder / "array").write_bytes(array)
    (folder / "run").write_bytes(run)
    (folder / "bitset").write_bytes(one_container(8192, b"\x01" * 8192))
    (folder / "puffin").write_bytes(puffin(array, run))


def settings(folder):
    for name, words in {
        "windows": "lake|--expire-older-than|1 day 12:00:00|--cleanup-older-than=0s|--no-writers",
        "sizes": "lake|--target-file-size|1.5 GiB|--memory-limit=900MB|--threads|4|-v",
        "choices": "lake|--steps|flush, merge|--table|raw.*|--rewrite-delete-threshold|0.5|--json",
        "values": "2026-01-31T12:00:00.123456+01:30|true|2 weeks|1e3|--",
        "jobs": "a: {lake: a, schedule: 0 7 * * *, timezone: UTC, params: {n: 1_0, x: 1e3},|"
        "  steps: [{sql: f}, {maintain: {steps: [merge]}}], retain: {runs: 2}}|"
        "b: {steps: [{job: a, params: {n: 2}}], always: [{run: x, timeout: 1s}]}",
    }.items():
        (folder / name).write_text(words.replace("|", "\n"))


def lines(folder):
    file = {"path": "/t/ducklake-0123abcd.parquet", "bytes": 9, "rows": 2, "begin": 1}
    file |= {"partial_max": 1, "stats": [{"column_id": 1, "min": "0"}]}
    column = {"id": 1, "name": "k", "type": "int32"}
    columns = {"name": "table", "type": "struct", "children": [column]}
    task = {"dredge_task": 1, "kind": "merge", "table": "t", "table_id": 1, "mark": "0123abcd"}
    task |= {"data_path": "/", "table_folder": "/t/", "data_folder": "/t/", "snapshots": [0, 2]}
    task |= {"least_dropped_rows": 0, "earliest_begin": 1, "columns": columns}
    task |= {"sort": [{"expression": "k"}], "sort_columns": columns}
    task["options"] = {"target_bytes": 99, "group_rows": 9, "group_bytes": 9}
    task["mappings"] = [{"id": 0, "children": [{"column_id": 1, "source_name": "k"}]}]
    task["inputs"] = [{"id": 0, **file, "mapping_id": 0, "inlined_deletes": [0, 2]}]
    result = {"dredge_result": 1, "status": "done", "table": "t", "replaces": [0], "task": task}
    result["outputs"] = [{**file, "rows": 1, "data_sha256": ""}]
    (folder / "task").write_text(json.dumps(task))
    (folder / "result").write_text(json.dumps(result))


if __name__ == "__main__":
    writers = {
        "footer": footers,
        "join": joins,
        "vector": vectors,
        "settings": settings,
        "lines": lines,
    }
    for target, write in writers.items():
        corpus = Path(sys.argv[1], target)
        corpus.mkdir(parents=True, exist_ok=True)
        write(corpus)
