"""`doctor` names what is wrong, with its remedy, and leaves the lake as it was."""

import json
import shutil

import shapes
from lake import dredge


def checks(lake, expect, env=None):
    report = lake.report("doctor", expect=expect, env=env)
    for check in report["checks"]:
        assert check["remedy"] or check["status"] in ("passed", "skipped")
    return report["mode"], {check["name"]: check["status"] for check in report["checks"]}


def test_a_local_lake(lake):
    lake.build(shapes.two_files)
    before = lake.state()
    passed = dict.fromkeys(("catalog", "format", "list", "read", "write", "delete"), "passed")
    assert checks(lake, 0) == ("local", passed)
    assert lake.state() == before
    shutil.rmtree(lake.data)
    assert checks(lake, 3)[1]["list"] == "failed"
    lake.tamper("UPDATE meta.ducklake_metadata SET value = '0.3' WHERE key = 'version'")
    assert checks(lake, 3) == ("other", {"format": "failed"})


def test_a_bucket_with_each_permission_refused(bucket):
    lake, gateway, keys = bucket
    lake.build(shapes.two_files)
    before = keys()
    mode, found = checks(lake, 0)
    assert mode == "bucket" and found.keys() >= {"region", "versioning", "clock", "latency"}
    assert {found[name] for name in ("credentials", "list", "read", "write", "delete")} == {
        "passed"
    }
    assert keys() == before
    wrong = lake.run("doctor", expect=3, env={"AWS_SECRET_ACCESS_KEY": "hunter2"}).stdout
    assert "FAIL  credentials" in wrong and "hunter2" not in wrong
    for name, refused in {
        "list": lambda _, target: "list-type" in target,
        "read": lambda method, target: method == "GET" and "?" not in target,
        "write": lambda method, _: method == "PUT",
        "delete": lambda method, _: method in ("DELETE", "POST"),
    }.items():
        gateway.fault = lambda *request, refused=refused: (
            refused(*request) and (403, "AccessDenied")
        )
        found = checks(lake, 3)[1]
        assert [check for check in found if found[check] == "failed"] == [name]


def test_motherduck_without_a_token_is_offered_its_own_compute_address():
    env = {"MOTHERDUCK_TOKEN": "", "motherduck_token": ""}
    report = json.loads(dredge("doctor", "md:shop", "--json", expect=3, env=env).stdout)
    assert (report["mode"], report["engine"]) == ("motherduck", "duckdb")
    assert report["own_compute_address"] == "ducklake:md:__ducklake_metadata_shop"
    assert "MOTHERDUCK_TOKEN" in report["checks"][0]["remedy"]
