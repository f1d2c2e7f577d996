# What the tests of PHP share. Load it after language_helpers.
# shellcheck disable=SC2034 # language_helpers reads them

SCRIPTS=$ROOT/tests/workloads/php
ENDING=php
TOP='[{]main[}] \(split.php\);main \(split.php\)'
PART='%s \(split.php\)'

# check_php PHP VERSION
check_php() {
	local in='\(scenes.php\)' app='App..' includes main spin

	main="[{]main[}] $in;${app}main $in" spin="${app}spin $in"
	read -ra includes < <("${1%/*}/php-config" --includes)
	compare_layout php "$2" "${includes[@]}"
	mount_for_stacks 1999hz
	split_is_right "$1"
	profile "$1" "$SCRIPTS/scenes.php" 25
	has_stack "$main;${app}Parser::parse $in;$spin"
	has_stack "$main;${app}Parser::__destruct $in;$spin"
	has_stack "$main;class@anonymous::run \\(scenes.php:[0-9]+\\);$spin"
	has_stack "$main;[{]closure[}] \\(scenes.php:$(line_of 'closure line' scenes.php)\\);$spin"
	has_stack "$main;${app}consume $in;${app}delegate $in;${app}relay $in;${app}produce $in;$spin"
	has_stack "^[^;]*;\\[cut\\](;${app}nest $in)+;$spin"
	has_stack "$main;usort;${app}compare $in;$spin"
	has_stack "$main;[{]main[}] \\(scenes.php\\([0-9]+\\) : eval\\(\\)'d code\\);$spin"
	has_stack "$main$(printf ";${app}descend %s" "$in"{,,,,,,,,,}{,,,,} "$in");$spin"
	has_stack "$main;${app}größe $in;${app}计算 $in;$spin"
	has_stack "$main;${app}read_random $in;random_bytes;.*get_random_bytes_user"
	[[ $2 == 8.0 ]] || has_stack "$main;Fiber::resume;${app}in_fiber $in;$spin"
	! "$1" -m | grep -q pcntl || has_stack "$main;${app}in_child $in;$spin"
	generated_are_right
	profile "$1" "$SCRIPTS/copies.php"
	assert_between "$(line_share 'the copy' copies.php)" 40 100
	run_scenes_as_user "$1" -n
	user_has_stack "$main;usort;${app}compare $in;$spin"
}

# jit_is_right PHP MODE: JIT code runs under the right frames.
jit_is_right() {
	local php=("$1" -d opcache.enable_cli=1 -d opcache.jit_buffer_size=16M -d "opcache.jit=$2")

	assert_eq "$("${php[@]}" -r 'echo opcache_get_status()["jit"]["on"];')" 1
	attach_to "${php[@]}"
	has_shares
	stacks_match 98 "$TOP" 'split.php|\[cut\]'
	assert_contains "$(grep -v '^#' "$MNT/profile/top" | head -n 1)" 'hot (split.php)'
	assert_contains "$(grep -v '^#' "$MNT/profile/lines" | head -n 1)" 'split.php:0 '
}
