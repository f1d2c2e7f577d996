# What the tests of Perl share. Load it after language_helpers.
# shellcheck disable=SC2034,SC2016 # language_helpers reads them; Perl's variables

SCRIPTS=$ROOT/tests/workloads/perl
ENDING=pl
TOP='[{]main[}] \(split.pl\);main::main \(split.pl\)'
PART='main::%s \(split.pl\)'

# check_perl PERL VERSION
check_perl() {
	local in='\(scenes.pl\)' util='[^;]*(Util|XS_List)[^;]*' main spin mark

	main="[{]main[}] $in;main::main $in" spin="main::spin $in"
	# A Perl that was built with an old C library asks for this header.
	touch xlocale.h
	compare_layout perl "$2" -I . -I "$("$1" -MConfig -e 'print $Config{archlibexp}')/CORE"
	mount_for_stacks 1999hz
	split_is_right "$1"
	profile "$1" "$SCRIPTS/scenes.pl" 25
	has_stack "main::BEGIN \\(scenes.pl:$(line_of BEGIN scenes.pl)\\);$spin"
	has_stack "$main;App::Parser::parse $in;$spin"
	has_stack "$main;App::Parser::DESTROY $in;$spin"
	has_stack "$main;main::__ANON__ \\(scenes.pl:$(line_of 'closure line' scenes.pl)\\);$spin"
	has_stack "^[^{]*;main::in_thread $in;$spin"
	has_stack "$main;main::in_match $in;$spin"
	has_stack "$main;main::in_eval $in;$spin"
	has_stack "$main;[{]main[}] \\(\\(eval [0-9]+\\)\\);$spin"
	has_stack "$main;[{]sort[}] \\(scenes.pl:$(line_of 'sort {' scenes.pl)\\);$spin"
	has_stack "$main;main::renamed \\(scenes.pl:$(line_of renamed scenes.pl)\\);$spin"
	has_stack "$main;$util;main::outer $in;$util;main::inner $in;$spin"
	has_stack "$main;main::in_signal $in;$spin"
	has_stack "$main$(printf ";main::descend %s" "$in"{,,,,,,,,,}{,,,,} "$in");$spin"
	has_stack "$main;main::größe $in;main::计算 $in;$spin"
	has_stack "$main;main::read_random $in;.*get_random_bytes_user"
	has_stack "$main;main::in_child $in;$spin"
	generated_are_right
	profile "$1" "$SCRIPTS/loops.pl"
	for mark in 'a call' 'a match' 'in a block' 'in a body'; do
		assert_between "$(line_share "# $mark" loops.pl)" 5 60
	done
	run_scenes_as_user "$1"
	user_has_stack "$main;App::Parser::parse $in;$spin"
	user_has_stack "^[^{]*;main::in_thread $in;$spin"
}
