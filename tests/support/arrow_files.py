"""Write Parquet files of one schema in the ways that DuckDB never does.

Usage: arrow_files.py FOLDER ROWS. The joiner's unit test and its fuzzer read them.
"""

import random
import sys
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

INTEGERS = ("DELTA_BINARY_PACKED", "PLAIN")
FLOATS = ("BYTE_STREAM_SPLIT", "PLAIN")
BYTES = ("DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY")
FIXED = ("DELTA_BYTE_ARRAY", "PLAIN")

# A type, a value of it from 64 random bits, and two encodings.
COLUMNS = {
    "flag": (pa.bool_(), lambda n: n % 2 == 0, ("RLE", "PLAIN")),
    "narrow": (pa.int32(), lambda n: (n >> 32) - 2**31, INTEGERS),
    "wide": (pa.int64(), lambda n: n - 2**63, INTEGERS),
    "unsigned": (pa.uint32(), lambda n: n >> 32, INTEGERS),
    "single": (pa.float32(), lambda n: (n - 2**63) / 7, FLOATS),
    "double": (pa.float64(), lambda n: (n - 2**63) / 7, FLOATS),
    "text": (pa.string(), lambda n: f"é{n}"[: n % 23], BYTES),
    "blob": (pa.binary(), lambda n: n.to_bytes(8, "big")[: n % 9], BYTES),
    "fixed": (pa.binary(3), lambda n: (n >> 40).to_bytes(3, "big"), FIXED),
    "decimal": (pa.decimal128(12, 2), lambda n: Decimal((n >> 28) - 2**35) / 100, FIXED),
    "huge": (pa.uint64(), lambda n: n, INTEGERS),
    "long_decimal": (pa.decimal128(25, 0), lambda n: Decimal((n - 2**63) * 999), FIXED),
    "time": (pa.time32("ms"), lambda n: n % 86_400_000, INTEGERS),
    "instant": (pa.timestamp("ms", "UTC"), lambda n: n >> 22, INTEGERS),
}
LAYOUTS = (
    ("1.0", "snappy", None),
    ("2.0", "zstd", None),
    ("1.0", "gzip", 0),
    ("2.0", "none", 0),
    ("1.0", "none", 1),
    ("2.0", "lz4", 1),
)


def table(rng, rows):
    fields, columns = [], []
    for name, (kind, make, _) in COLUMNS.items():
        pool = [make(rng.getrandbits(64)) for _ in range(rng.choice((2, 20, rows)))]
        values = rng.choices(pool, k=rows)
        null_share = rng.choice((0, 0.1, 0.9, 1))
        sparse = [None if rng.random() < null_share else value for value in values]
        lists = [rng.choice((None, [], sparse[i : i + 3])) for i in range(rows)]
        pairs = [[(k, {"v": v}) for k, v in enumerate(values[i : i + i % 3])] for i in range(rows)]
        required = pa.struct([pa.field("v", kind, nullable=False)])
        fields += [
            pa.field(name, kind, nullable=False),
            pa.field(f"{name}_or_null", kind),
            pa.field(f"{name}_list", pa.list_(kind)),
            pa.field(f"{name}_map", pa.map_(pa.int8(), required), nullable=False),
        ]
        columns += [values, sparse, lists, pairs]
    return pa.table(columns, pa.schema(fields))


def write(path, data, page_version, codec, choice):
    encodings = {
        leaf: both[choice or 0]
        for name, (_, _, both) in COLUMNS.items()
        for leaf in (name, f"{name}_or_null", f"{name}_list.list.element")
    }
    pyarrow.parquet.write_table(
        data,
        path,
        row_group_size=250,
        data_page_version=page_version,
        compression=codec,
        use_dictionary=choice is None,
        column_encoding=None if choice is None else encodings,
        data_page_size=200,
        dictionary_pagesize_limit=300,
        write_batch_size=40,
        write_page_checksum=codec == "zstd",
        write_statistics=choice != 1,
        store_schema=False,
    )


def write_unknown(folder):
    """Sound files that the joiner must leave to DuckDB."""
    streams = {"use_dictionary": False, "column_encoding": {"c": "BYTE_STREAM_SPLIT"}}
    for name, column, options in (
        ("int96", pa.array([1], pa.timestamp("ns")), {"use_deprecated_int96_timestamps": True}),
        ("half", pa.array([None], pa.float16()), {}),
        ("null", pa.array([None]), {}),
        ("decimal", pa.array([1], pa.decimal256(50, 0)), {}),
        ("streams", pa.array([1]), streams),
    ):
        pyarrow.parquet.write_table(pa.table({"c": column}), folder / f"unknown-{name}", **options)


if __name__ == "__main__":
    for number, layout in enumerate(LAYOUTS):
        data = table(random.Random(number), int(sys.argv[2]))
        write(Path(sys.argv[1], f"arrow-{number}"), data, *layout)
    write_unknown(Path(sys.argv[1]))
