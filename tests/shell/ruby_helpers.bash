# What the tests of Ruby share. Load it after language_helpers.
# shellcheck disable=SC2034 # language_helpers reads them

SCRIPTS=$ROOT/tests/workloads/ruby
ENDING=rb
TOP='<main> \(split.rb\);Object#main \(split.rb\)'
PART='Object#%s \(split.rb\)'

# ruby_layout_is_right RUBY VERSION: only MJIT, up to 3.2, installed a header with the layouts.
ruby_layout_is_right() {
	[[ $2 == 3.[12] ]] || return 0
	compare_layout ruby "$2" "-DMAJOR=${2%.*}" "-DMINOR=${2#*.}" -O1 -include \
		"$("$1" -e 'puts Dir[RbConfig::CONFIG["rubyarchhdrdir"] + "/rb_mjit_min_header-*.h"]')"
}

# check_ruby RUBY [ARGUMENT_AS_USER...]
check_ruby() {
	local in='\(scenes.rb\)' at='\(scenes.rb:[0-9]+:[0-9]+\)' own='Object#' main block spin parse chain

	main="<main> $in;${own}main $in" block="block in ${own}main $at" spin="${own}spin $in"
	parse="App::Parser\\.load $in;App::Loud#parse $in;App::Parser#parse $in;App::Checks#check $in"
	parse+=";block in App::Checks#check $at;block \\(2 levels\\) in App::Checks#check $at"
	chain="${own}chain $in;block in ${own}chain \\(scenes.rb:$(line_of 'def chain' scenes.rb)"
	mount_for_stacks 1999hz
	split_is_right "$1"
	profile "$1" "$SCRIPTS/scenes.rb" 25
	has_stack "$main;$parse;$spin"
	has_stack "$main;App::Point#norm $in;$spin"
	has_stack "$main;${own}nameless $in;run \\(scenes.rb:$(line_of 'def run' scenes.rb)\\);$spin"
	has_stack "$main;$chain:22\\);$spin"
	has_stack "$main;$chain:36\\);$spin"
	has_stack "$main;block in ${own}main \\(scenes.rb:$(line_of 'closure line' scenes.rb):[0-9]\\);$spin"
	has_stack "$PROGRAM_ROOT$block;${own}in_thread $in;$spin"
	has_stack "^[^<]*;$block;${own}compress $in;.*deflate"
	has_stack "^[^;]*;$block;${own}in_fiber $in;$spin"
	has_stack "^[^<]*;$block;${own}in_ractor $in"
	has_stack "$main;.*(zlib|zstream)[^;]*;$block;${own}in_callback $in;$spin"
	has_stack "$main$(printf ";${own}descend %s" "$in"{,,,,,,,,,}{,,,,} "$in");$spin"
	has_stack "$main;${own}größe $in;${own}计算 $in;$spin"
	has_stack "$main;${own}read_random $in;.*get_random_bytes_user"
	has_stack "$main;$block;${own}in_child $in;$spin"
	assert_contains "$(get profile/lines)" long.rb:302
	assert_eq "$(folded_sum '#<compiled>')" 0
	generated_are_right
	run_scenes_as_user "$@"
	user_has_stack "$main;$parse;$spin"
	user_has_stack "^[^<]*;$block;${own}in_thread $in;$spin"
}
