# Help, man pages, completion and the unit agree with the programs. slow/install.bats installs them.
load helpers

complete_line() {
	read -ra COMP_WORDS <<<"$OPFS $1"
	[[ $1 != *' ' ]] || COMP_WORDS+=('')
	COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
	_opfs "$OPFS"
	echo "${COMPREPLY[*]}"
}

@test "every program has --help and the package's version" {
	local version program
	version=$(sed -nE '1s/.*\((.*)\).*/\1/p' "$ROOT/packaging/debian/changelog")

	for program in "$OPFS" "$OPROFILEFS" "$BUILD/cli/mount.oprofilefs"; do
		assert_eq "$("$program" --version)" "${program##*/} $version"
		"$program" --help | grep -i "^usage: ${program##*/}"
	done
	run -2 "$OPFS" record
	assert_contains "$output" "opfs run"
}

@test "the man pages have every command and option" {
	local command option pages=$ROOT/packaging/man

	for command in $("$OPFS" --help | awk '/^  [a-z]/ && $1 != "help" { print $1 }'); do
		grep -qE "^\*opfs (.*\*)?$command\*" "$pages/opfs.1.scd"
		for option in $("$OPFS" help "$command" | grep -oE '^ +(-[a-zA-Z],? )?(--[a-z-]+)?' | tr -d ,); do
			grep -qF -- "*$option*" "$pages/opfs.1.scd" || fail "opfs.1 lacks $command $option"
		done
	done
	for option in $("$OPROFILEFS" --help | grep -oE '\b[a-z_]+=[A-Z]' | cut -d = -f 1); do
		grep -qF -- "*-o $option=" "$pages/oprofilefs.1.scd" || fail "oprofilefs.1 lacks $option"
	done
}

@test "bash completes commands, options and their values" {
	# shellcheck source=packaging/opfs.bash
	source "$ROOT/packaging/opfs.bash"
	assert_eq "$(complete_line s)" "stat stacks save share"
	assert_eq "$(complete_line 'push --t')" "--token-file --tenant --timeout"
	assert_eq "$(complete_line 'run --report pro')" processes
	assert_contains "$(complete_line 'stat -e page-')" page-faults
	assert_contains "$(complete_line 'run -- setpri')" setpriv
}

@test "systemd accepts the unit, and nothing in it hides the mount from the machine" {
	need_command systemd-analyze
	sed "s|^ExecStart=[^ ]*|ExecStart=$OPROFILEFS|" "$BUILD/packaging/oprofilefs.service" >oprofilefs.service
	run -0 systemd-analyze verify --man=no ./oprofilefs.service
	assert_eq "$(grep oprofilefs <<<"$output")" ""
	systemd-analyze security --offline=true --threshold=50 ./oprofilefs.service >/dev/null
	run -1 grep -E '^(Private|Protect|Bind|Root|Mount|DynamicUser|ProcSubset|[A-Za-z]*(Paths|Directory|FileSystem)=)' \
		oprofilefs.service
}

@test "the package asks for every library that the build needs" {
	local package

	while read -r package; do
		grep -q "^ ${package}[ ,]" "$ROOT/packaging/debian/control" || fail "control lacks $package"
	done < <(grep -E '^[^#]*-dev$' "$ROOT/tools/packages/run.txt" | grep -vx libc6-dev)
}
