# Perl's subs, with the distribution's build. matrix/perl.bats has the other versions.
load ../helpers
load ../note_helpers
load ../stack_helpers
load ../python_helpers
load ../language_helpers
load ../perl_helpers

@test "Perl has its subs and lines, with BPF and without" {
	need_command perl
	check_perl /usr/bin/perl "$(perl -e 'printf "%vd", $^V' | cut -d . -f 1,2)"
}
