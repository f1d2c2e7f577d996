# shellcheck shell=bash
# Installing and building, for tools/run, tools/test and tools/bench.

ROOT=$(cd "${BASH_SOURCE[0]%/*}/../.." && pwd)

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

# Prints the comment at the top of the running script.
usage() {
	sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"
}

can_be_root() {
	((EUID == 0)) || { command -v sudo >/dev/null && sudo true; }
}

as_root() {
	if ((EUID == 0)); then
		"$@"
	else
		sudo "$@"
	fi
}

# install_packages LIST...: installs what is missing of tools/packages/LIST.txt.
install_packages() {
	local list wanted missing

	mapfile -t wanted < <(for list; do
		sed 's/[[:blank:]]*#.*//; /^$/d' "$ROOT/tools/packages/$list.txt"
	done | sort -u)
	if ! command -v apt-get >/dev/null; then
		echo "This is not Debian or Ubuntu. If a step fails, install your system's versions of:" \
			"${wanted[*]}" >&2
		return 0
	fi
	mapfile -t missing < <(printf '%s\n' "${wanted[@]}" | grep -vxFf <(
		dpkg-query -W -f '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p'
	))
	((${#missing[@]})) || return 0
	echo "Installing ${missing[*]}" >&2
	can_be_root || die "cannot install without root or sudo; have this run:" \
		"apt-get install ${missing[*]}"
	as_root "$ROOT/tools/lib/install" "${missing[@]}" || die "the packages could not be installed"
}

# quietly COMMAND...: shows its output only if it fails.
quietly() {
	local output

	output=$("$@" 2>&1) && return
	echo "$output" >&2
	return 1
}

# configure DIRECTORY OPTION...: makes a build directory, or gives an old one these options.
configure() {
	if [[ -f $1/build.ninja ]]; then
		quietly meson configure "$@"
	else
		quietly meson setup "$1" "$ROOT" "${@:2}"
	fi
}
