#!/bin/sh
# build.sh DIR makes libibverbs.so.1, and the core that it loads, in DIR.
# It needs Go, a C compiler, objcopy, and the headers of libibverbs.
set -eu
mkdir -p "$1"
out=$(cd "$1" && pwd)
cd "$(dirname "$0")"
cc=${CC:-cc}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# CFLAGS can add -Werror, but not lower -O2, which the front's dlopen needs for its jump.
# shellcheck disable=SC2086
compile() { $cc -std=gnu11 -fPIC -fvisibility=hidden -Wall -Wextra ${CFLAGS-} -O2 -U_FORTIFY_SOURCE -D_GNU_SOURCE -I"$work" -Icore "$@"; }
library() { compile -shared -Wl,-z,nodelete -Wl,-z,noexecstack "$@" -ldl -lpthread; }

# boot/boot.c says why Go's runtime does not start by itself.
CGO_ENABLED=1 CGO_CFLAGS="-O2 ${CFLAGS-}" go build -tags dropin_core -buildvcs=false -buildmode=c-archive -ldflags=-w -o "$work/libweft.a" ./core
objcopy --globalize-symbol=runtime.sigtable --globalize-symbol=runtime.epfd --globalize-symbol=runtime.netpollEventFd \
	--rename-section .init_array=weft_go_start "$work/libweft.a"
library -s -Wl,--version-script=boot/exports.map -o "$work/libweft.so" boot/boot.c -Wl,--whole-archive "$work/libweft.a" -Wl,--no-whole-archive

go run -buildvcs=false ../internal/symbols/generate "$work"
go run -buildvcs=false ./layout >"$work/layout.h"
library -Wl,-soname,libibverbs.so.1 -Wl,--version-script="$work/exports.map" -Wl,-Bsymbolic-functions \
	-o "$work/libibverbs.so.1" front/*.c "$work/exports.c"
sh valgrind.sh >"$work/valgrind.supp"

# A running program keeps the files that it has loaded.
for name in valgrind.supp libweft.so libibverbs.so.1; do
	cp "$work/$name" "$out/.$name.$$"
	mv -f "$out/.$name.$$" "$out/$name"
done
ln -sf libibverbs.so.1 "$out/libibverbs.so"
