"""dredge by pip, from the manylinux wheel and from a git URL, with the clone gone."""

import json
import os
import re
import shutil
import ssl
import subprocess
import sys

import lake as lake_module
import oracle
import pytest
import services
import shapes
from cloning import ROOT, clone, files_under, run
from duckdb2 import as_duckdb_2_writes_it
from lake import KEEP_HISTORY, Lake

CONDA = ROOT / ".deps/manylinux"
BUNDLES = {
    "debian": "etc/ssl/certs/ca-certificates.crt",
    "red hat": "etc/pki/tls/certs/ca-bundle.crt",
}


def install(venv, what):
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    pip = (sys.executable, "-m", "pip", "--python", venv / "bin/python")
    run(*pip, "install", "--no-index", what, PACKAGE_LEVEL="1")


def package_in(venv):
    (package,) = venv.glob("lib/python*/site-packages/dredge")
    return package


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pip").resolve()
    checkout = clone(folder)
    shutil.rmtree(checkout / ".deps")
    (checkout / ".deps").symlink_to(ROOT / ".deps")
    # Unoptimised, since that compiles in a fraction of the time.
    run("make", "wheel", cwd=checkout, PACKAGE_LEVEL="1", CMAKE_BUILD_TYPE="Debug")
    (wheel,) = checkout.glob("build/dredge_lake-*-py3-none-manylinux_2_28_x86_64.whl")
    install(folder / "wheel", shutil.move(wheel, folder))
    install(folder / "git", f"git+{checkout.as_uri()}")
    shutil.rmtree(checkout)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(params=["wheel", "git"])
def venv(request, installed, monkeypatch):
    monkeypatch.setattr(lake_module, "DREDGE", str(installed / request.param / "bin/dredge"))
    return installed / request.param


def test_the_command_maintains_a_lake_of_duckdb_2(venv, lake):
    lake.build(shapes.stream, 3)
    with oracle.unchanged(lake), as_duckdb_2_writes_it(lake):
        lake.run("maintain", env={"HOME": str(lake.file.parent)})
    assert lake.live_files() == 1
    assert (venv / "share/man/man1/dredge.1").exists()


def test_the_api_finds_its_own_program(venv, lake):
    lake.build(shapes.stream, 3)
    script = "import dredge, sys; dredge.maintain(sys.argv[1])"
    run(venv / "bin/python", "-I", "-c", script, lake.address, PATH="", DREDGE_BINARY="")
    assert lake.live_files() == 1
    assert (package_in(venv) / "py.typed").exists()


@pytest.mark.occasional(4)
def test_auditwheel_agrees_with_the_tag(installed):
    (wheel,) = installed.glob("*.whl")
    assert wheel.stat().st_size < 100_000_000
    verdict = " ".join(run(sys.executable, "-m", "auditwheel", "show", wheel).split())
    (glibc,) = re.findall(
        r'consistent with the following platform tag: "manylinux_2_(\d+)', verdict
    )
    assert int(glibc) <= 28


def test_each_library_has_a_notice_and_no_path_of_the_build(installed):
    package = package_in(installed / "wheel")
    (licences,) = package.parent.glob("dredge_lake-*/licenses")
    assert files_under(licences) >= {"LICENSE", "LICENSE.duckdb", "NOTICE.duckdb"}
    notices = (licences / "NOTICE.libraries").read_text()
    assert "GNU LESSER GENERAL PUBLIC LICENSE" in notices
    named = " ".join(re.findall(r"^Files: (lib.*\.so.*)", notices, re.MULTILINE)).split()
    assert files_under(package / "lib/dredge") == {*named, "libduckdb-1.5.so", "libduckdb-2.0.so"}
    for file in (package / "bin/dredge", *(package / "lib/dredge" / name for name in named)):
        assert bytes(CONDA.resolve()) not in file.read_bytes(), file.name


@pytest.fixture
def bare_system(installed, tmp_path):
    """A root with glibc 2.28, the C++ runtime and the wheel, and a function to run dredge there."""
    root = tmp_path / "root"
    (root / "lib64").mkdir(parents=True)
    glibc = CONDA / "x86_64-conda-linux-gnu/sysroot/lib64"
    for name in ("ld-linux-x86-64", "libc", "libm", "libdl", "librt", "libpthread", "libresolv"):
        shutil.copy(next(glibc.glob(f"{name}.so.*")), root / "lib64")
    for name in ("libstdc++.so.6", "libgcc_s.so.1"):
        shutil.copy(CONDA / "lib" / name, root / "lib64")
    package = package_in(installed / "wheel")
    enter = """set -e
        for folder in /proc /dev "$1" "$2"; do
            mkdir -p "$0$folder" && mount --rbind "$folder" "$0$folder"
        done
        shift 2 && exec unshare --root "$0" "$@" """
    work = tmp_path / "work"
    work.mkdir()

    def dredge(*arguments, env):
        command = ["unshare", "--map-root-user", "--mount", "sh", "-c", enter, root, package, work]
        command += [package / "bin/dredge", *arguments]
        env = {"PATH": os.environ["PATH"], "AWS_EC2_METADATA_DISABLED": "true", **env}
        return subprocess.run(command, capture_output=True, text=True, env=env)

    return root, work, dredge


@pytest.mark.parametrize("system", BUNDLES)
def test_on_a_bare_glibc_2_28_it_trusts_the_systems_certificates(bare_system, bucket, system):
    root, work, dredge = bare_system
    plain, gateway, keys = bucket
    lake = Lake(f"{work}/catalog.ducklake", plain.data, **gateway.credentials())
    lake.build(shapes.stream, 3)
    key, certificate = work / "key.pem", work / "certificate.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ("-addext", f"subjectAltName=IP:{services.HOST}")
    run(*command.split(), *names, "-keyout", key, "-out", certificate)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    secure = services.Gateway(gateway.upstream_port, tls)
    env = lake.env | {"AWS_ENDPOINT_URL": f"https://{services.HOST}:{secure.port}"}

    bundle = root / BUNDLES[system]
    bundle.parent.mkdir(parents=True)
    shutil.copy(CONDA / "ssl/cacert.pem", bundle)
    refused = dredge("maintain", lake.address, *KEEP_HISTORY, env=env)
    assert refused.returncode == 3 and "certificate" in refused.stderr, refused.stderr
    assert secure.requests == 0

    shutil.copy(certificate, bundle)
    with oracle.unchanged(lake):
        done = dredge("maintain", lake.address, *KEEP_HISTORY, "--json", env=env)
    assert done.returncode == 0 and json.loads(done.stdout)["steps"], done.stderr
    assert len(keys()) == 1
