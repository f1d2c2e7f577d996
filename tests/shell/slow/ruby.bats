# Ruby's methods, with the distribution's build. matrix/ruby.bats has the other versions.
load ../helpers
load ../note_helpers
load ../stack_helpers
load ../python_helpers
load ../language_helpers
load ../ruby_helpers

@test "Ruby has its methods and lines, with BPF and without" {
	need_command ruby
	ruby_layout_is_right /usr/bin/ruby "$(ruby -e 'puts RUBY_VERSION[/\d+.\d+/]')"
	check_ruby /usr/bin/ruby
}
