# For the tests of inlining and of names, whose programs make a known number of page faults.

setup() {
	common_setup
	cp "$ROOT/tests/shell/programs/touch.h" .
}

# fault_counter: samples every page fault, with stacks.
fault_counter() {
	counter 0 page-faults 1
	configure backtrace_depth=64 cpu_buffer_size=4096
}

# rows PROGRAM: its rows of `top` with 10 samples or more, as "SAMPLES SYMBOL", to the ten below.
rows() {
	awk -v image="$1" '!/^#/ && $4 == image && $3 >= 10 {
		samples = $3 - $3 % 10; sub(/^ *[^ ]+ +[^ ]+ +[^ ]+ +[^ ]+ +/, ""); print samples, $0 }' "$MNT/profile/top" |
		sort -n | paste -sd ,
}

# Three units. a.c and b.c each have a `step` of their own, and share `both`.
write_units() {
	cat >both.h <<-'END'
		#include "touch.h"
		static INLINED void both(void) { TOUCH(20); }
	END
	cat >a.c <<-'END'
		#include "both.h"
		static INLINED void step(void) { TOUCH(10); }
		static INLINED void outer(void) {
			step();
			both();
		}
		void a(void) { outer(); }
	END
	cat >b.c <<-'END'
		#include "both.h"
		static INLINED void step(void) { TOUCH(30); }
		void b(void) { step(); both(); }
	END
	echo 'void a(void), b(void); int main(void) { a(); b(); return 0; }' >main.c
}

# units_are_named PROGRAM: the last run had those frames and lines for it.
units_are_named() {
	assert_eq "$1: $(rows "$1")" "$1: 10 step (a.c),30 step (b.c),40 both"
	assert_eq "$(folded_sum "^$1;.*;main;a;outer;step .a.c. ")" 10
	assert_eq "$(awk -v image="$1" '$4 == image && $NF == "outer" { print $3, $5 }' "$MNT/profile/lines" |
		sort | paste -sd ,)" "0 $WORK/a.c:4,0 $WORK/a.c:5"
}
