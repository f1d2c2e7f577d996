# What the tests of Ruby share. Load it after language_helpers.
# shellcheck disable=SC2034 # language_helpers reads them

SCRIPTS=$ROOT/tests/workloads/ruby
ENDING=rb
TOP='<main> \(split.rb\);main \(split.rb:[0-9]+\)'
PART='%s \(split.rb:[0-9]+\)'

# ruby_layout_is_right RUBY VERSION: for one that has MJIT.
ruby_layout_is_right() {
	compare_layout ruby "$2" "-DMAJOR=${2%.*}" "-DMINOR=${2#*.}" -O1 -include \
		"$("$1" -e 'puts Dir[RbConfig::CONFIG["rubyarchhdrdir"] + "/rb_mjit_min_header-*.h"]')"
}

# check_ruby RUBY [ARGUMENT_AS_USER...]
check_ruby() {
	local in='\(scenes.rb:[0-9]+\)' main spin

	main="<main> \\(scenes.rb\\);main $in" spin="spin \\(scenes.rb:$(line_of 'def spin' scenes.rb)\\)"
	mount_for_stacks 1999hz
	split_is_right "$1"
	profile "$1" "$SCRIPTS/scenes.rb" 25
	has_stack "$main;parse $in;$spin"
	has_stack "$main;block in main \\(scenes.rb:$(line_of 'closure line' scenes.rb)\\);$spin"
	has_stack "${PROGRAM_ROOT}block in main $in;in_thread $in;$spin"
	has_stack "^[^<]*;block in main $in;compress $in;.*deflate"
	has_stack "^[^;]*;block in main $in;in_fiber $in;$spin"
	has_stack "^[^<]*;block in main $in;in_ractor $in"
	has_stack "$main;.*(zlib|zstream)[^;]*;block in main $in;in_callback $in;$spin"
	has_stack "$main$(printf ";descend %s" "$in"{,,,,,,,,,}{,,,,} "$in");$spin"
	has_stack "$main;größe $in;计算 $in;$spin"
	has_stack "$main;read_random $in;.*get_random_bytes_user"
	has_stack "$main;block in main $in;in_child $in;$spin"
	assert_contains "$(get profile/lines)" long.rb:302
	generated_are_right
	run_scenes_as_user "$@"
	user_has_stack "$main;parse $in;$spin"
	user_has_stack "^[^<]*;block in main $in;in_thread $in;$spin"
}
