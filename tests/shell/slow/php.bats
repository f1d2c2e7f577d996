# PHP's functions, with the distribution's build. matrix/php.bats has the other versions.
load ../helpers
load ../note_helpers
load ../stack_helpers
load ../python_helpers
load ../language_helpers
load ../php_helpers

setup() {
	common_setup
	need_command php
	need_command php-config
}

@test "PHP has its functions and lines, with BPF and without" {
	check_php /usr/bin/php "$(php -r 'echo PHP_MAJOR_VERSION, ".", PHP_MINOR_VERSION;')"
}

@test "php-fpm with opcache, by its master's pid, with workers that come and go" {
	local fpm=(/usr/sbin/php-fpm*)

	[[ -x ${fpm[0]} ]] || skip "needs php-fpm"
	cat >fpm.conf <<-END
		[global]
		error_log = $WORK/log
		[pool]
		listen = $WORK/socket
		pm = static
		pm.max_children = 2
		pm.max_requests = 20
	END
	mount_for_stacks 1999hz
	# It keeps other programs' stacks out of the queue in which ours wait for their index.
	make_cgroup
	spawn in_cgroup "$CGROUP" "${fpm[0]}" -F -R -y "$WORK/fpm.conf" -d opcache.file_update_protection=0
	wait_for test -S socket
	configure "cgroup=$CGROUP_PATH" "pids=$PID" enable=1
	php "$SCRIPTS/client.php" socket "$SCRIPTS/page.php" 150
	configure enable=0
	end_process "$PID" TERM
	has_stack ';array_map;Listing::row \(page.php\);preg_replace_callback;Listing::[{]closure[}] \(page.php:8\);md5'
	stacks_match 98 '^[^{]*[{]main[}] \(page.php\)' 'page.php|execute_ex|\[unknown\]'
	# Only a leaf is unknown, in PCRE's own code, though an interrupt may come on top of it.
	assert_eq "$(sed 's/;asm_.*//' "$MNT/profile/folded" | grep 'page.php.*\[unknown\];')" ""
}

@test "a PHP that is not known gets native frames, and a note that names it" {
	LC_ALL=C sed 's/API20[0-9]\{6\},NTS/API20990101,NTS/g; s|\(X-Powered-By: PHP/\)[0-9]\.[0-9]|\19.9|' \
		/usr/bin/php >php
	chmod +x php
	mount_for_stacks 1999hz
	profile ./php -n "$SCRIPTS/split.php" 50
	noted Warning 'The layout of PHP 9.9'
	has_stack ';execute_ex'
	assert_eq "$(folded_sum 'split.php')" 0
}
