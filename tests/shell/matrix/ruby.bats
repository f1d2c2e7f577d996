# The other versions of Ruby that are known, its JIT, and a real program.
export TEST_TIMEOUT=900
load ../helpers
load ../conda_helpers
load ../note_helpers
load ../stack_helpers
load ../python_helpers
load ../language_helpers
load ../ruby_helpers

check_version() {
	conda_prefix "ruby=$1"
	LIBRARIES=$("$CONDA/bin/ruby" -e 'print $:.join(":")') check_ruby "$CONDA/bin/ruby" --disable-gems
}

@test "Ruby 3.2" {
	check_version 3.2
	ruby_layout_is_right "$CONDA/bin/ruby" 3.2
}

@test "Ruby 3.3" { check_version 3.3; }
@test "Ruby 3.4" { check_version 3.4; }
@test "Ruby 4.0" { check_version 4.0; }

@test "a forked worker has the names that are constants in Ruby's library" {
	conda_prefix ruby=3.4
	mount_for_stacks 999hz
	cat >server.rb <<-'END'
		def work = (i = 0; i += 1 while Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) < 1.5)
		Process.wait(fork { work })
	END
	profile "$CONDA/bin/ruby" -e 'require "./server"'
	echo "named: $(stack_share ';<top \(required\)> \(server.rb\);' '#work ')%"
	stacks_match 50 ';<top \(required\)> \(server.rb\);' '#work '
}

# check_yjit VERSION OPTION...
check_yjit() {
	conda_prefix "ruby=$1"
	mount_for_stacks 1999hz
	attach_to "$CONDA/bin/ruby" "${@:2}" --yjit-call-threshold=1
	has_shares
	stacks_match 98 "$PROGRAM_ROOT$TOP" 'split.rb|\[cut\]'
}

@test "YJIT of 3.3" { check_yjit 3.3 --yjit; }
@test "YJIT of 4.0" { check_yjit 4.0 --yjit; }
@test "YJIT with frame pointers" { check_yjit 3.4 --yjit-perf=fp; }

@test "rdoc under YJIT" {
	conda_prefix ruby=3.4
	mount_for_stacks 999hz
	profile "$CONDA/bin/ruby" --yjit "$CONDA/bin/rdoc" -q -o pages \
		"$("$CONDA/bin/ruby" -e 'print RbConfig::CONFIG["rubylibdir"]')/optparse.rb"
	stacks_match 98 "$PROGRAM_ROOT<main> \\(rdoc\\);" 'rdoc.rb|\[unknown\]'
}

# check_stripped VERSION: as distributions ship it.
check_stripped() {
	local library

	conda_prefix "ruby=$1"
	library=$(realpath "$CONDA/lib/libruby.so")
	strip -o stripped "$library"
	mount --bind stripped "$library"
	check_version "$1"
}

@test "Ruby 3.3, stripped" { check_stripped 3.3; }
@test "Ruby 4.0, stripped" { check_stripped 4.0; }

@test "rdoc" {
	need_command rdoc
	mount_for_stacks 999hz
	profile rdoc -q -o pages "$(ruby -e 'print RbConfig::CONFIG["rubylibdir"]')/optparse.rb"
	stacks_match 98 "$PROGRAM_ROOT<main> \\(rdoc[0-9.]*\\);" 'rdoc.rb|\[unknown\]'
	has_stack ';RDoc::RDoc#document \(rdoc.rb\);RDoc::RDoc#parse_files .*;RDoc::Parser::Ruby#parse_statements '
}
