# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Shared by the set-up scripts: the cache, which holds all that set-up unpacks
# or builds. The Makefile and tools/vm/run derive the same path.

# shellcheck disable=SC2034 # for the scripts that read this one
cache=${TOOLS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/zcoll}
linux_source=/usr/src/linux-source-6.12.tar.xz

say()
{
	echo "setup: $*" >&2
}

die()
{
	say "$@"
	exit 1
}

# cached DIR COMMAND...: run COMMAND in an empty DIR, unless it has succeeded
# there before. Concurrent callers wait for the first.
cached()
{
	local dir=$1
	shift
	[ ! -e "$dir/ready" ] || return 0
	mkdir -p "${dir%/*}"
	(
		if ! flock -n 9; then
			say "waiting for another process to finish $dir"
			flock 9
		fi
		[ ! -e "$dir/ready" ] || exit 0
		rm -rf "$dir"
		mkdir "$dir"
		cd "$dir" || exit
		"$@"
		touch ready
	) 9>"$dir.lock"
}

# unpack_linux TAR-ARGUMENTS...: unpack from the kernel's source, here.
unpack_linux()
{
	[ -e "$linux_source" ] || die "$linux_source is missing: run 'make setup'"
	tar -xf "$linux_source" -I 'xz -T0' --no-same-owner --strip-components=1 "$@"
}
