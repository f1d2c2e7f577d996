# The other versions of Perl that are known, and a real program.
export TEST_TIMEOUT=900
load ../helpers
load ../conda_helpers
load ../note_helpers
load ../stack_helpers
load ../python_helpers
load ../language_helpers
load ../perl_helpers

check_version() {
	conda_prefix "perl=$1"
	LIBRARIES=$("$CONDA/bin/perl" -e 'print join ":", @INC') check_perl "$CONDA/bin/perl" "$1"
}

@test "Perl 5.32" { check_version 5.32; }
@test "Perl 5.44" { check_version 5.44; }

@test "pod2man" {
	need_command pod2man
	mount_for_stacks 1999hz
	profile pod2man "$(perl -MConfig -e 'print $Config{archlibexp}')/Config.pod" page
	stacks_match 98 "${PROGRAM_ROOT}[{]main[}] \\(pod2man\\);" 'Pod::Simple::parse|\[unknown\]'
	has_stack ';Pod::Simple::parse_file \(Simple.pm\);.*;Pod::Man::_handle_element_end \(Man.pm\)'
}
