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

@test "code that an extension has generated is not taken for YJIT's, which Ruby itself calls" {
	need_x86_64
	need_command ruby
	cc -O1 -ffixed-rbp -shared -fPIC -o maker.so -xc - <<-'END'
		#include <string.h>
		#include <sys/mman.h>
		void Init_maker(void) {
			char *code = mmap(0, 201 << 12, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
			memcpy(code, "\xc6\x07\x01\xc3", 4); /* movb $1, (%rdi); ret */
			madvise(code, 201 << 12, MADV_NOHUGEPAGE);
			for (int page = 1; page <= 200; page++) ((void (*)(char *))code)(code + (page << 12));
		}
	END
	mount_for_stacks 1 0/event=page-faults cpu_buffer_size=1000
	mkfifo go
	spawn /usr/bin/ruby --disable-gems -e 'File.write("ready", ""); File.read("go"); require "./maker.so"'
	wait_for test -e ready
	configure "pids=$PID" enable=1
	: >go
	reap "$PID"
	configure enable=0
	assert_between "$(folded_sum '^ruby;\[cut\];<main> \(-e\) ')" 200 1e9
}
