#!/bin/sh
# Packs a finished build as a .deb and a tarball, which it leaves in the build's folder.
#
# Usage: scripts/package.sh BUILD_FOLDER
#
# PACKAGE_LEVEL is gzip's, from 1 to 9. PACKAGE_MAINTAINER fills the .deb's field of that name.
set -eu
umask 022

for tool in dpkg-deb dpkg-shlibdeps; do
    command -v $tool >/dev/null || {
        echo "package: there is no $tool here; use Debian, or \`make install DESTDIR=...\`" >&2
        exit 1
    }
done

build=$(cd "$1" && pwd)
level=${PACKAGE_LEVEL:-6}
version=$("$build/dredge" --version | sed -n '1s/^dredge //p')
architecture=$(dpkg --print-architecture)
name=dredge-$version-linux-$architecture
deb=$build/dredge_${version}_$architecture.deb

work=$(mktemp -d "$build/package.XXXXXX")
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM
cd "$work"

# The layout that dpkg-shlibdeps expects, in which it knows libduckdb for the package's own.
root=debian/dredge
mkdir -p $root/DEBIAN
printf 'Source: dredge\n\nPackage: dredge\nArchitecture: any\n' >debian/control
DESTDIR=$work/$root cmake --install "$build" --prefix /usr --strip >/dev/null
# It warns that libduckdb's name has no version, which a private library does not need.
libraries=$(dpkg-shlibdeps -O $root/usr/bin/dredge $root/usr/lib/dredge/* 2>warnings) || {
    cat warnings >&2
    exit 1
}
depends="${libraries#shlibs:Depends=}, ca-certificates, tzdata"

cp -al $root/usr "$name"
cat >"$name/INSTALL" <<TEXT
dredge $version runs from this folder, wherever it is: bin/dredge finds lib/dredge beside it.
To put it on PATH, link to bin/dredge; do not copy that file alone.

DuckDB 1.5 and 2.0 are included. These Debian packages, or your system's builds of the same shared
libraries, are not:

$(echo "$depends" | sed 's/, /\n/g' | sed 's/^/    /')

\`ldd bin/dredge lib/dredge/*\` shows any that are missing. See share/doc/dredge/docs/reference/install.md.
TEXT
tar --create --sort=name --owner=0 --group=0 --use-compress-program="gzip -n -$level" \
    --file "$name.tar.gz" "$name"

# Where Debian's conventions differ from those of a plain prefix.
share=$root/usr/share
gzip -9nf $share/man/man1/dredge.1
mv $share/zsh/site-functions $share/zsh/vendor-completions
{
    cat $share/doc/dredge/LICENSE
    printf '\n/usr/lib/dredge holds DuckDB, under this licence:\n\n'
    cat $share/doc/dredge/LICENSE.duckdb
    echo
    cat $share/doc/dredge/NOTICE.duckdb
} >$share/doc/dredge/copyright

cat >$root/DEBIAN/control <<TEXT
Package: dredge
Version: $version
Architecture: $architecture
Maintainer: ${PACKAGE_MAINTAINER:-The dredge authors <dredge@example.invalid>}
Installed-Size: $(du -sk $root/usr | cut -f1)
Depends: $depends
Section: database
Priority: optional
Description: keep a DuckLake fast, small and recoverable
 dredge maintains, explains, checks, backs up and restores a DuckLake, and runs
 scheduled jobs on it. It carries its own copies of DuckDB 1.5 and 2.0.
TEXT
(cd $root && find usr -type f -exec md5sum {} + | sort -k2 >DEBIAN/md5sums)
dpkg-deb --root-owner-group -Zgzip -z"$level" --build $root dredge.deb >/dev/null

mv dredge.deb "$deb"
mv "$name.tar.gz" "$build/"
printf '%s\n' "$deb" "$build/$name.tar.gz"
