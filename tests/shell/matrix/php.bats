# The other versions of PHP that are known, and its JIT.
export TEST_TIMEOUT=900
load ../helpers
load ../conda_helpers
load ../note_helpers
load ../stack_helpers
load ../python_helpers
load ../language_helpers
load ../php_helpers

check_version() {
	conda_prefix "php=$1"
	check_php "$CONDA/bin/php" "$1"
}

@test "PHP 8.0" { check_version 8.0; }
@test "PHP 8.1" { check_version 8.1; }
@test "PHP 8.5" { check_version 8.5; }

@test "JIT code, of the distribution's PHP and of 8.5" {
	local php mode

	need_command php
	conda_prefix php=8.5
	mount_for_stacks 1999hz
	for php in /usr/bin/php "$CONDA/bin/php"; do
		for mode in tracing function; do
			jit_is_right "$php" $mode
		done
	done
}
