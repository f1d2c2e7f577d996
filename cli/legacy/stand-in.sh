#!/bin/sh
# Under `opfs legacy`, this comes first in PATH under the names of programs that opcontrol runs.
name=${0##*/}
: "${OPFS_LEGACY_PROGRAM:?run this through opfs legacy}"

# Runs the next grep in PATH.
real_grep() {
	rest=$PATH:
	while [ -n "$rest" ]; do
		dir=${rest%%:*} rest=${rest#*:}
		[ -e "$dir/dcookie.so" ] || [ ! -x "$dir/grep" ] || exec "$dir/grep" "$@"
	done
	echo "opfs legacy: there is no grep in PATH" >&2
	exit 2
}

if [ "$name" = grep ]; then
	case " $* " in
	*oprofile*" /proc/filesystems "*) ;;
	*) real_grep "$@" ;;
	esac
	# Whoever asks is about to use the mount, which an earlier --deinit may have taken away.
	"$OPFS_LEGACY_PROGRAM" legacy ${OPFS_LEGACY_OPTION:+"$OPFS_LEGACY_OPTION"} true || exit 2
	for argument; do
		shift
		[ "$argument" != /proc/filesystems ] || argument=-
		set -- "$@" "$argument"
	done
	printf '%s\nnodev\toprofilefs\n' "$(cat /proc/filesystems)" | real_grep "$@"
	exit
fi

if [ ! -x "${OPFS_LEGACY_TOOLS:-/nonexistent}/$name" ]; then
	echo "opfs legacy: cannot find OProfile's $name; put its directory in PATH or OPDIR" >&2
	exit 127
fi
[ "$name" != oprofiled ] || exec "$OPFS_LEGACY_PROGRAM" legacy "$OPFS_LEGACY_TOOLS/$name" "$@"
exec "$OPFS_LEGACY_TOOLS/$name" "$@"
