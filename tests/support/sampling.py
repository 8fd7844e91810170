"""A pytest plugin: `--sample` runs most tests, but not on every catalog or with every parameter.

The choice depends on a test's name and on the changelog. So a fix is tried on the sample that
failed, and over some changes every case is run.
"""

import zlib
from collections import defaultdict
from pathlib import Path

CHANGELOG = Path(__file__).parents[2] / "CHANGELOG.md"
TURNS = 12  # a multiple of the number of catalogs, and of most steps of `sampled`


def pytest_addoption(parser):
    parser.addoption("--sample", action="store_true", help="run a share of each test's cases")
    parser.addoption("--turn", type=int, help="take this sample, and not the changelog's")


def turn_of(config):
    if config.getoption("turn") is not None:
        return config.getoption("turn")
    return zlib.crc32(CHANGELOG.read_bytes()) % TURNS


def pytest_configure(config):
    config.addinivalue_line("markers", "system: `make test-posix` runs it too")
    config.addinivalue_line("markers", "every_catalog: --sample keeps all catalogs of `any_lake`")
    config.addinivalue_line("markers", "sampled(n): --sample keeps one case in n")
    config.addinivalue_line("markers", "occasional(n): --sample runs the test on one turn in n")


def pytest_report_header(config):
    if config.getoption("sample"):
        return f"sample {turn_of(config)} of the catalogs and cases; `make test-all` runs them all"
    return None


def kept(name, cases, turn):
    turn += zlib.crc32(name.encode())
    if (marker := cases[0].get_closest_marker("occasional")) and turn % marker.args[0]:
        return []
    if marker := cases[0].get_closest_marker("sampled"):
        (step,) = marker.args
        return cases[turn % min(step, len(cases)) :: step]
    if "any_lake" not in cases[0].fixturenames or cases[0].get_closest_marker("every_catalog"):
        return cases
    catalogs = sorted({case.callspec.params["any_lake"] for case in cases})
    chosen = catalogs[turn % len(catalogs)]
    return [case for case in cases if case.callspec.params["any_lake"] == chosen]


def pytest_collection_modifyitems(config, items):
    if not config.getoption("sample"):
        return
    tests = defaultdict(list)
    for item in items:
        tests[item.nodeid.partition("[")[0]].append(item)
    turn = turn_of(config)
    keep = {case for name, cases in tests.items() for case in kept(name, cases, turn)}
    config.hook.pytest_deselected(items=[item for item in items if item not in keep])
    items[:] = [item for item in items if item in keep]
