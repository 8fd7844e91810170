#!/bin/sh
# usage: scripts/fuzz.sh SECONDS [TARGET...], after `make`
# Runs the libFuzzer targets of tests/fuzz side by side for that long, under ASan and UBSan. The
# corpus grows in build/fuzz/corpus. To repeat a failure: build/fuzz/TARGET build/fuzz/TARGET-crash-*
# shellcheck disable=SC2016
set -eu
cd "$(dirname "$0")/.."

seconds=${1:-}
case $seconds in '' | 0* | *[!0-9]*)
    echo "usage: scripts/fuzz.sh SECONDS [footer|join|vector|settings|lines]..." >&2
    exit 2
    ;;
esac
shift
[ $# -gt 0 ] || set -- footer join vector settings lines

out=build/fuzz
compiler="$(command -v ccache || true) clang"
flags="-std=c11 -D_GNU_SOURCE -Isrc -g -O1 -Wall -Wextra -fno-omit-frame-pointer
       -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all"

# Only the parsers are instrumented. What else they refer to comes from the optimised build.
sources=$(echo src/base/*.c src/parquet/*.c src/parquet/join/*.c src/project/*.c src/jobs/spec/*.c \
    src/lake/tables/columns.c src/lake/files/files.c src/compact/work/compaction.c \
    src/compact/exchange/task_line.c src/compact/exchange/vet.c src/compact/exchange/wire.c)
libraries="-Wl,--as-needed -lroaring $(pkg-config --libs sqlite3 libpq libcrypto jansson zlib \
    libcurl expat yaml-0.1 libmicrohttpd snappy libzstd liblz4)"
TMPDIR=$(mktemp -d)
trap 'rm -rf "$TMPDIR"' EXIT
export TMPDIR out compiler flags libraries seconds

# Runs a script for each further argument, which is its $1, so many at a time.
side_by_side() {
    at_once=$1 script=$2
    shift 2
    printf '%s\n' "$@" | xargs -P "$at_once" -n 1 sh -euc "$script" sh
}

rm -rf $out/objects $out/parsers.a
mkdir -p $out/objects
side_by_side "$(nproc)" '$compiler $flags -c "$1" -o "$out/objects/$(echo "${1%.c}" | tr / _).o"' \
    $sources
ar rcs $out/parsers.a $out/objects/*.o
side_by_side "$(nproc)" '$compiler $flags "tests/fuzz/fuzz_$1.c" $out/parsers.a -o "$out/$1" \
    build/libdredge_core.a -Wl,--disable-new-dtags,-rpath,"$PWD/build/duckdb" $libraries' "$@"
PYTHONPATH=tests/support .deps/venv/bin/python tests/fuzz/seeds.py $out/corpus

side_by_side $# 'if ! "$out/$1" "$out/corpus/$1" -max_total_time="$seconds" -timeout=60 \
    -artifact_prefix="$out/$1-" >"$out/$1.log" 2>&1; then
    tail -n 60 "$out/$1.log" >&2
    exit 1
fi
echo "$1: $(tail -n 1 "$out/$1.log")"' "$@"
