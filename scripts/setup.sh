#!/bin/sh
# Installs what one level of work lacks, and says so. Does nothing when nothing is missing.
#
# Usage: scripts/setup.sh build|package|wheel|demo|test|bench|spark|fuzz|macos|lint
#
# System packages come from apt. DuckDB and Python's packages go into .deps/, which may be a link
# to a folder that several clones share.
set -eu

DUCKDB_RELEASE=1.5.5-r.5
DUCKDB_SHA256_X64=86d2bda909785550e8a14a57a8a4584827aff0e268d8f1a58c3fd48559f7020e
DUCKDB_SHA256_ARM64=3b85f3ea438f7dc3691d7b5e6e4222ffe9127fd17885f96ca72e0c99925c348e
DUCKDB2_RELEASE=2.0.0-r.1
DUCKDB2_SHA256_X64=2f9b6e86ad150db10be37ba9488840ef80d13e5bc19cc9c38a67f0969ef3e556
DUCKDB2_SHA256_ARM64=7beb1a3497a24a5ae4de0fbd530d369ef32c557e64fef2ccf332ae4e1308a2d5
# The library's package has no header. The C API is stable, so an older one serves.
HEADER_PACKAGE=duckdb@1.4.4
HEADER_SHA256=5bb967dcbcd517670ba5f169f238fb9d6787e53752c60ebe24386169d76941ed
AZURITE_RELEASE=3.35.0
SPARK_RELEASE=3.5.10
SPARK_SHA256=a1c89c22bd4ed5954441aa4bfc83227ba6a483a4b216785ee90d02e2a2b57017

say() {
    echo "setup: $*" >&2
}

die() {
    say "$*"
    exit 1
}

as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        die "there is no sudo here; run this as root, then try again: $*"
    fi
}

# Installs those of the named Debian packages that are absent.
need_packages() {
    if ! command -v apt-get >/dev/null; then
        say "there is no apt here; assuming that you have the equivalents of: $*"
        return
    fi
    present=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' "$@" 2>/dev/null || true)
    missing=
    for package; do
        echo "$present" | grep -qxF "installed $package" || missing="$missing $package"
    done
    [ -n "$missing" ] || return 0
    say "installing with apt:$missing"
    if [ -z "${apt_updated:-}" ]; then
        as_root apt-get update -qq || say "apt-get update failed; trying the lists at hand"
        apt_updated=yes
    fi
    # shellcheck disable=SC2086 # one word a package
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -y --no-install-recommends $missing >/dev/null
}

# need_program PROGRAM PACKAGE: a copy from anywhere will do.
need_program() {
    command -v "$1" >/dev/null || need_packages "$2"
}

# Tests start a server of their own, so Debian's package is told to create no cluster.
need_postgres() {
    for initdb in "$(command -v initdb || true)" /usr/lib/postgresql/*/bin/initdb; do
        [ ! -x "$initdb" ] || return 0
    done
    command -v apt-get >/dev/null || die "install PostgreSQL, and put its initdb on PATH"
    need_packages postgresql-common
    no_cluster=/etc/postgresql-common/createcluster.d/dredge-setup.conf
    as_root mkdir -p "${no_cluster%/*}"
    echo 'create_main_cluster = false' | as_root tee "$no_cluster" >/dev/null
    need_packages postgresql
    as_root rm "$no_cluster"
}

# unpack PACKAGE SHA256 MEMBER FOLDER: puts one file of an npm package there. Runs none of it.
unpack() {
    need_program npm npm
    say "downloading ${3##*/} from the npm package $1"
    archive=$work/$(cd "$work" && npm pack --silent --ignore-scripts "$1") ||
        die "npm could not download $1; check the network, or set DUCKDB_DIR and DUCKDB2_DIR"
    echo "$2  $archive" | sha256sum --check --status ||
        die "$1 does not have the expected SHA-256, so it was not used"
    tar -xzf "$archive" -C "$work" "package/$3"
    mkdir -p "$4"
    mv "$work/package/$3" "$4/"
}

# need_library NAMED FOLDER RELEASE SHA256_X64 SHA256_ARM64: unless the user has named a folder.
need_library() {
    if [ -n "$1" ]; then
        [ -f "$1/libduckdb.so" ] || [ -f "$1/lib/libduckdb.so" ] || die "$1 holds no libduckdb.so"
    elif [ "$(cat "$2/release" 2>/dev/null)" != "$3" ]; then
        case $(uname -sm) in
        "Linux x86_64") platform=linux-x64 sha256=$4 ;;
        "Linux aarch64") platform=linux-arm64 sha256=$5 ;;
        *) die "install DuckDB 1.5 and 2.0 for $(uname -sm), and set DUCKDB_DIR and DUCKDB2_DIR" ;;
        esac
        unpack "@duckdb/node-bindings-$platform@$3" "$sha256" libduckdb.so "$2"
        echo "$3" >"$2/release"
    fi
}

need_duckdb() {
    need_library "${DUCKDB_DIR:-}" "$deps/duckdb" \
        "$DUCKDB_RELEASE" "$DUCKDB_SHA256_X64" "$DUCKDB_SHA256_ARM64"
    need_library "${DUCKDB2_DIR:-}" "$deps/duckdb/2.0" \
        "$DUCKDB2_RELEASE" "$DUCKDB2_SHA256_X64" "$DUCKDB2_SHA256_ARM64"
    for folder in "$deps/duckdb" ${DUCKDB_DIR:+"$DUCKDB_DIR" "$DUCKDB_DIR/include"}; do
        [ ! -f "$folder/duckdb.h" ] || return 0
    done
    unpack "$HEADER_PACKAGE" "$HEADER_SHA256" src/duckdb/src/include/duckdb.h "$deps/duckdb"
}

# need_venv NAME REQUIREMENTS
need_venv() {
    cmp -s "$2" "$deps/$1/requirements.txt" && return
    python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
    say "installing $2 into .deps/$1"
    python3 -m venv "$deps/$1"
    "$deps/$1/bin/python" -m pip install --quiet --disable-pip-version-check -r "$2"
    cp "$2" "$deps/$1/requirements.txt"
}

need_python() {
    need_venv venv tests/requirements.txt
}

# Tests start a pooler of their own, so Debian's service is not left running by this install.
need_pgbouncer() {
    if command -v pgbouncer >/dev/null || [ -x /usr/sbin/pgbouncer ]; then
        return
    fi
    need_packages pgbouncer
    if [ -d /run/systemd/system ]; then
        as_root systemctl disable --quiet --now pgbouncer || say "pgbouncer's service may be running"
    fi
}

# Debian has no MinIO. Without a conda to get it, the tests of buckets fail.
need_object_store() {
    if command -v "${MINIO:-minio}" >/dev/null || [ -x "$deps/minio/bin/minio" ]; then
        return
    fi
    for conda in micromamba mamba conda; do
        command -v "$conda" >/dev/null || continue
        say "installing minio-server from conda-forge into .deps/minio"
        if "$conda" create --yes --quiet --prefix "$deps/minio" --override-channels \
            --channel conda-forge minio-server >/dev/null; then
            return
        fi
    done
    say "there is no MinIO here, and no micromamba, mamba or conda could install it;" \
        "the tests of buckets will fail until MINIO names one"
}

# The libraries name their folder, so they are installed anew if it has moved.
need_manylinux() {
    wanted=$(echo "$deps" && cat packaging/wheel/manylinux.txt)
    [ "$(cat "$deps/manylinux/release" 2>/dev/null)" != "$wanted" ] || return 0
    [ "$(uname -sm)" = "Linux x86_64" ] || die "the manylinux wheel is built on Linux for x86-64"
    conda=$(command -v micromamba || command -v mamba || command -v conda) ||
        die "the manylinux wheel needs micromamba, mamba or conda; \`pip install .\` does not"
    say "installing glibc 2.28 and the wheel's libraries from conda-forge into .deps/manylinux"
    rm -rf "$deps/manylinux"
    "$conda" create --yes --quiet --prefix "$deps/manylinux" --override-channels \
        --channel conda-forge --file packaging/wheel/manylinux.txt >/dev/null ||
        die "$conda could not install packaging/wheel/manylinux.txt"
    echo "$wanted" >"$deps/manylinux/release"
}

need_azurite() {
    if command -v "${AZURITE:-azurite-blob}" >/dev/null ||
        [ -x "$deps/azurite/node_modules/.bin/azurite-blob" ]; then
        return
    fi
    need_program npm npm
    say "installing Azurite $AZURITE_RELEASE from npm into .deps/azurite"
    npm install --silent --ignore-scripts --no-audit --no-fund --prefix "$deps/azurite" \
        "azurite@$AZURITE_RELEASE" || die "npm could not install Azurite; name one in AZURITE"
}

need_java() {
    "${JAVA_HOME:+$JAVA_HOME/bin/}java" -version 2>&1 | grep -Eq 'version "(1\.8|11|17|21)[."]' ||
        need_packages default-jre-headless
}

# PySpark's source archive holds a whole Spark. Unpacking it is far quicker than installing it.
need_spark() {
    [ "$(cat "$deps/spark/release" 2>/dev/null)" != "$SPARK_RELEASE" ] || return 0
    say "downloading PySpark $SPARK_RELEASE (320 MB) into .deps/spark"
    echo "pyspark==$SPARK_RELEASE --hash=sha256:$SPARK_SHA256" >"$work/spark.txt"
    "$deps/venv/bin/python" -m pip download --quiet --disable-pip-version-check --no-cache-dir \
        --no-deps --dest "$work" -r "$work/spark.txt"
    top=pyspark-$SPARK_RELEASE
    tar -xzf "$work/$top.tar.gz" -C "$work" --no-same-owner \
        "$top/deps/bin" "$top/deps/jars" "$top/lib"
    mkdir "$work/$top/deps/python"
    mv "$work/$top/lib" "$work/$top/deps/python/"
    echo "$SPARK_RELEASE" >"$work/$top/deps/release"
    rm -rf "$deps/spark"
    mv "$work/$top/deps" "$deps/spark"
}

need_build() {
    need_packages gcc libc6-dev make cmake ninja-build pkgconf ca-certificates tzdata \
        libsqlite3-dev libpq-dev libssl-dev libjansson-dev libroaring-dev zlib1g-dev \
        libexpat1-dev libyaml-dev libmicrohttpd-dev libsnappy-dev libzstd-dev liblz4-dev
    # Debian has three builds of libcurl's headers, which exclude one another.
    pkg-config --exists libcurl || need_packages libcurl4-openssl-dev
    need_duckdb
}

cd "$(dirname "$0")/.."
mkdir -p .deps
deps=$(cd .deps && pwd -P)
work=$(mktemp -d "$deps/work.XXXXXX")
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM

case ${1:-} in
build)
    need_build
    ;;
package)
    need_build
    need_packages dpkg-dev
    ;;
wheel)
    need_packages gcc make cmake ninja-build pkgconf ca-certificates
    need_program python3 python3
    need_duckdb
    need_manylinux
    ;;
demo)
    need_build
    need_python
    ;;
test)
    need_build
    need_packages libcmocka-dev time
    need_packages ccache dpkg-dev man-db zsh fish
    need_program git git
    need_program openssl openssl
    need_program chromium chromium
    need_postgres
    need_pgbouncer
    need_python
    need_venv venv-duckdb2 tests/requirements-duckdb2.txt
    need_object_store
    need_azurite
    ;;
bench)
    need_build
    need_packages time
    need_postgres
    need_python
    need_object_store
    need_azurite
    ;;
spark)
    need_build
    need_program ss iproute2
    need_java
    need_postgres
    need_python
    need_object_store
    need_spark
    ;;
fuzz)
    need_build
    need_packages clang libclang-rt-dev
    need_python
    ;;
macos)
    need_build
    need_venv venv-zig tests/requirements-zig.txt
    ;;
lint)
    need_build
    need_packages libcmocka-dev clang-format clang-tidy
    need_python
    ;;
*)
    die "usage: scripts/setup.sh build|package|wheel|demo|test|bench|spark|fuzz|macos|lint"
    ;;
esac
