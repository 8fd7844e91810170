#!/bin/sh
# usage: scripts/fuzz.sh SECONDS [TARGET...], after `make`
# Runs each libFuzzer target of tests/fuzz for that long, under ASan and UBSan. The corpus grows in
# build/fuzz/corpus. To repeat a failure: build/fuzz/TARGET build/fuzz/TARGET-crash-*
set -eu
cd "$(dirname "$0")/.."

seconds=${1:-}
case $seconds in '' | 0* | *[!0-9]*)
    echo "usage: scripts/fuzz.sh SECONDS [footer|vector|settings|lines]..." >&2
    exit 2
    ;;
esac
shift
[ $# -gt 0 ] || set -- footer vector settings lines

out=build/fuzz
compiler="$(command -v ccache || true) clang"
flags="-std=c11 -D_GNU_SOURCE -Isrc -g -O1 -Wall -Wextra -fno-omit-frame-pointer
       -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all"

# Only the parsers are instrumented. What else they refer to comes from the optimised build.
mkdir -p $out
rm -f $out/parsers.a
for source in src/base/*.c src/parquet/*.c src/project/*.c src/jobs/spec/*.c \
    src/lake/tables/columns.c src/lake/files/files.c src/compact/work/compaction.c \
    src/compact/exchange/task_line.c src/compact/exchange/vet.c src/compact/exchange/wire.c; do
    object=$out/$(echo "${source%.c}" | tr / _).o
    $compiler $flags -c "$source" -o "$object"
    ar rcs $out/parsers.a "$object"
done
PYTHONPATH=tests/support .deps/venv/bin/python tests/fuzz/seeds.py $out/corpus

TMPDIR=$(mktemp -d)
export TMPDIR
trap 'rm -rf "$TMPDIR"' EXIT
for target; do
    $compiler $flags "tests/fuzz/fuzz_$target.c" $out/parsers.a build/libdredge_core.a \
        -o "$out/$target" -Wl,--as-needed -Wl,--disable-new-dtags,-rpath,"$PWD/build/duckdb" -lroaring \
        $(pkg-config --libs sqlite3 libpq libcrypto jansson zlib libcurl expat yaml-0.1 libmicrohttpd \
            snappy libzstd liblz4)
    if ! "$out/$target" "$out/corpus/$target" -max_total_time="$seconds" -timeout=25 \
        -artifact_prefix="$out/$target-" >"$out/$target.log" 2>&1; then
        tail -n 60 "$out/$target.log" >&2
        exit 1
    fi
    echo "$target: $(tail -n 1 "$out/$target.log")"
done
