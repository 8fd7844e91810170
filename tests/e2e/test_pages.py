"""A file with damaged pages is refused, not merged, and a merely unusual one is no damage."""

import pyarrow
import pyarrow.parquet
import pytest
from lake import KEEP_HISTORY
from oracle import unchanged

pytestmark = pytest.mark.sqlite


def add(lake, path):
    lake.sql(f"CALL ducklake_add_data_files('lake', 't', '{path}')")


def assert_refused(lake, path, fault):
    done = lake.run("maintain", *KEEP_HISTORY, expect=3)
    assert fault in done.stdout + done.stderr
    assert path.exists()
    assert lake.value(
        f"SELECT count(*) FROM meta.ducklake_data_file WHERE path LIKE '%{path.name}'"
    )
    (finding,) = lake.report("check", "--deep", expect=3)["findings"]
    assert finding["code"] == "bad-pages"


def test_a_damaged_page_header_is_not_spliced(lake):
    lake.sql(
        "CREATE TABLE t AS FROM range(70000)",
        "INSERT INTO t FROM range(70000, 140000)",
    )
    path = lake.files()[0]
    data = bytearray(path.read_bytes())
    assert data[4:6] == b"\x15\x00"  # a data page
    data[5] = 0x04  # a dictionary page
    path.write_bytes(data)
    assert_refused(lake, path, "the page at byte 4 has an incomplete header")


@pytest.mark.sampled(3)
@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_a_page_checksum_is_verified(lake, tmp_path, version):
    """DuckDB ignores it, and would copy the flipped bit."""
    path = tmp_path / "part.parquet"
    plain = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    table = pyarrow.table({"k": [0x0102030405060708] * 3})
    pyarrow.parquet.write_table(
        table, path, write_page_checksum=True, data_page_version=version, **plain
    )
    lake.sql("CREATE TABLE t AS FROM range(20) r(k)")
    add(lake, path)
    lake.run("check", "--deep")
    path.write_bytes(path.read_bytes().replace(b"\x08\x07\x06", b"\x09\x07\x06", 1))
    assert_refused(lake, path, "does not match its checksum")


def test_fields_of_an_unexpected_type_are_passed_over(lake, tmp_path):
    """Dremio writes a list as field 15 of a column's metadata."""
    path = tmp_path / "part.parquet"
    table = pyarrow.table({"k": [1, 2, 3]})
    pyarrow.parquet.write_table(table, path, use_dictionary=False, write_statistics=False)
    data = path.read_bytes()
    size = int.from_bytes(data[-8:-4], "little")
    footer, field_13 = data[-8 - size : -8], bytes.fromhex("1c 1500 1500 1502 00")
    assert footer.count(field_13 + b"\x3c") == 1
    footer = footer.replace(field_13 + b"\x3c", field_13 + b"\x29\x0c\x1c")
    footer = footer[:-1] + bytes.fromhex("05 0c 02  05 0a 02  00")  # numbers as fields 6 and 5
    path.write_bytes(data[: -8 - size] + footer + len(footer).to_bytes(4, "little") + b"PAR1")
    lake.sql("CREATE TABLE t AS FROM range(20) r(k)")
    add(lake, path)
    lake.run("check", "--deep")
    with unchanged(lake):
        lake.run("maintain")
    assert lake.live_files() == 1
