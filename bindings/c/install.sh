#!/bin/bash
# Builds libwavetile, and installs it with its header and its pkg-config and CMake files. The result can be moved.
set -euo pipefail

if [ $# -eq 0 ] || [[ -z $1 || $1 == -* ]]; then
    echo "usage: $0 PREFIX [arguments for cargo build, in place of --release --package wavetile-c]" >&2
    exit 2
fi
mkdir -p "$1"/{include,lib/pkgconfig,lib/cmake/wavetile}
prefix=$(realpath "$1")
shift
[ $# -gt 0 ] || set -- --release --package wavetile-c
cd "$(dirname "$0")"

library=$(cargo build --message-format json-render-diagnostics "$@" | grep -o '[^"]*/libwavetile_c\.so')
version=$(cargo pkgid | sed 's/.*[#@]//')
major=${version%%.*}

install -m 755 "$library" "$prefix/lib/libwavetile.so.$version"
ln -sf "libwavetile.so.$version" "$prefix/lib/libwavetile.so.$major"
ln -sf "libwavetile.so.$major" "$prefix/lib/libwavetile.so"
install -m 644 include/wavetile.h "$prefix/include"
fill() { sed "s/@VERSION@/$version/; s/@MAJOR@/$major/" "templates/$1" >"$prefix/lib/$2/$1"; }
fill wavetile.pc pkgconfig
fill wavetile-config.cmake cmake/wavetile
fill wavetile-config-version.cmake cmake/wavetile
echo "installed wavetile $version in $prefix"
