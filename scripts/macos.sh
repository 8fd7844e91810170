#!/bin/sh
# Compiles and links dredge for macOS on arm64 with Zig's clang. The result is a check, not a
# program to run.
#
# Usage: scripts/macos.sh FOLDER
#
# The system's headers and libSystem are macOS's, so a call that macOS lacks fails here. The other
# libraries have this machine's headers, and a stub that exports the names of this machine's builds.
set -eu

PACKAGES="sqlite3 libpq libcrypto jansson zlib libcurl expat yaml-0.1 libmicrohttpd snappy libzstd liblz4"
HEADERS="curl expat*.h jansson*.h libpq-fe.h postgres_ext.h pg_config_ext.h lz4.h microhttpd.h
    openssl roaring snappy-c.h sqlite3.h yaml.h zconf.h zlib.h zstd*.h"
MACOS=13.0

cd "$(dirname "$0")/.."
rm -rf "${1:?usage: scripts/macos.sh FOLDER}/work"
mkdir -p "$1/work/include" "$1/work/objects"
out=$(cd "$1" && pwd)
work=$out/work
zig=$(echo "$PWD"/.deps/venv-zig/lib/python*/site-packages/ziglang)

# One by one, since their folders hold glibc's headers too.
for folder in /usr/include "/usr/include/$(cc -print-multiarch)" \
    "$(pkg-config --variable=includedir libpq)"; do
    for header in $(cd "$folder" && ls -d $HEADERS 2>/dev/null); do
        cp -Rsf "$folder/$header" "$work/include/"
    done
done

# shellcheck disable=SC2086 # one word a package
for library in $(pkg-config --libs-only-l $PACKAGES) -lroaring; do
    nm -D --defined-only --without-symbol-versions "$(cc -print-file-name="lib${library#-l}.so")"
done | awk '$2 != "A" && !seen[$3]++ { print ".globl _" $3 "\n_" $3 ": ret" }' >"$work/stub.s"

# `zig clang` is the compiler without `zig cc`'s second process and cache for each file.
find src -name '*.c' ! -path 'src/os/linux/*' | xargs -P "${JOBS:-1}" -n 1 sh -c \
    'for source; do :; done; exec "$@" -o "$0/$(echo "$source" | tr / -).o"' "$work/objects" \
    "$zig/zig" clang -target "arm64-apple-macos$MACOS" -std=c11 -O0 -Wall -Werror \
    -nostdinc -isystem "$zig/lib/include" -isystem "$zig/lib/libc/include/any-darwin-any" \
    -isystem "$work/include" -isystem "${DUCKDB_DIR:-.}" -isystem "${DUCKDB_DIR:-.}/include" \
    -isystem .deps/duckdb -Isrc -D_GNU_SOURCE -DDREDGE_VERSION='"0"' -c

export ZIG_GLOBAL_CACHE_DIR="$out/cache" ZIG_LOCAL_CACHE_DIR="$out/cache"
link() {
    command=$1
    shift
    "$zig/zig" "$command" -target "aarch64-macos.$MACOS" -lc -fno-compiler-rt -fno-ubsan-rt "$@"
}
link build-lib -dynamic "$work/stub.s" -femit-bin="$work/libstub.dylib"
link build-exe "$work"/objects/*.o "$work/libstub.dylib" -femit-bin="$out/dredge"
echo "Compiled and linked $1/dredge for macOS $MACOS on arm64, against a stub of its libraries"
