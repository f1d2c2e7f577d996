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

@test "YJIT" {
	conda_prefix ruby=4.0
	mount_for_stacks 1999hz
	attach_to "$CONDA/bin/ruby" --yjit --yjit-call-threshold=1
	has_shares
	stacks_match 98 "$TOP" 'split.rb|\[cut\]'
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
