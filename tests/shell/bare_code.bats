# Stacks through code whose unwind rules are missing, unusual, or kept elsewhere.

load helpers
load stack_helpers

# build NAME [FLAG...] <ASSEMBLY: a program whose `caller` calls the assembly's `outer`.
build() {
	need_x86_64
	cat - <(echo '.section .note.GNU-stack, "", @progbits') >code.s
	cat >main.c <<-'END'
		#include <time.h>
		void outer(long);
		__attribute__((noinline)) void caller(void) { while (clock() < 60000) outer(200000); }
		int main(void) { caller(); return 0; }
	END
	cc -O1 "${@:2}" -o "$1" main.c code.s
	mount_for_stacks
}

@test "assembly with no rules has its callers, whatever it does to the stack" {
	build program -fno-omit-frame-pointer <<-'END'
		.globl outer
		outer:	push %rbp; push %rbx; sub $72, %rsp; xor %ebp, %ebp
			mov %rdi, %rbx; call leaf
			mov %rbx, %rdi; lea cases(%rip), %rax; jmp *%rax
		cases:	call aligned
			add $72, %rsp; pop %rbx; pop %rbp; ret
		aligned: push %rbx; mov %rsp, %rbx; and $-256, %rsp; call leaf; mov %rbx, %rsp; pop %rbx; ret
		leaf:	dec %rdi; jnz leaf; ret
	END
	profile ./program
	stacks_match 100 '^_start;.*;main;caller;(outer|cases;aligned);leaf' ';leaf(;|$)'
	stacks_match 20 'aligned;leaf'
	stacks_match 20 'outer;leaf'
}

# long_stretch SYMBOL: assembly with a frameless leaf, beside over a megabyte of other such code.
long_stretch() {
	cat <<-END
		.globl outer, $1
		outer:	push %rbx; 1: dec %rdi; jnz 1b; pop %rbx; ret
		$1:	.fill 400000, 3, 0xc0ff48; ret
	END
}

@test "so does a long stretch of it, which is decoded once a stack has it" {
	long_stretch other | build program -fno-omit-frame-pointer
	profile ./program
	stacks_match 100 '^_start;.*;main;caller;outer' ';outer(;|$)'
}

@test "a stretch that is not decoded hides no caller silently" {
	long_stretch _ZN2v88builtinsEv >long.s
	echo '#include <time.h>
		void outer(long);
		void inner(void) { outer(200000); }
		void (*volatile pointer)(void) = inner;
		int main(void) { while (clock() < 60000) pointer(); }' >main.c
	need_x86_64
	cc -z noexecstack -o program main.c long.s
	mount_for_stacks
	profile ./program
	stacks_match 100 ';main;\[unknown\];outer' ';outer(;|$)'
}

@test "a frame's address may be kept just below the stack pointer" {
	build program <<-'END'
		.globl outer
		outer:	.cfi_startproc
			mov %rsp, %rax; .cfi_def_cfa_register %rax
			sub $64, %rsp; and $-64, %rsp; mov %rax, -8(%rsp)
			.cfi_escape 0x0f, 5, 0x77, 0x78, 0x06, 0x23, 8
			xor %eax, %eax
		1:	dec %rdi; jnz 1b
			mov -8(%rsp), %rsp; .cfi_def_cfa %rsp, 8
			ret
			.cfi_endproc
	END
	profile ./program
	stacks_match 100 '^_start;.*;main;caller;outer' ';outer(;|$)'
}

@test "a caller may keep its frame's address in a scratch register" {
	build program <<-'END'
		.globl outer
		outer:	.cfi_startproc
			lea 8(%rsp), %r11
			.cfi_def_cfa %r11, 0
			and $-64, %rsp; call leaf; lea -8(%r11), %rsp
			.cfi_def_cfa %rsp, 8
			ret
			.cfi_endproc
		leaf:	.cfi_startproc
			dec %rdi; jnz leaf; ret
			.cfi_endproc
	END
	profile ./program
	stacks_match 100 '^_start;.*;main;caller;outer;leaf' ';leaf(;|$)'
}

@test "rules that only the debug file has are used" {
	# Without its rules, the instructions do not tell where this frame is.
	build program -g -fno-asynchronous-unwind-tables <<-'END'
		.cfi_sections .debug_frame
		.globl outer
		outer:	.cfi_startproc
			mov $64, %eax; sub %rax, %rsp
			.cfi_adjust_cfa_offset 64
		1:	dec %rdi; jnz 1b
			add %rax, %rsp
			.cfi_adjust_cfa_offset -64
			ret
			.cfi_endproc
	END
	objcopy --only-keep-debug program program.debug
	objcopy --strip-debug program bare
	objcopy --strip-all --add-gnu-debuglink=program.debug program
	profile ./bare
	stacks_match 99 '^\[cut\];outer' '(^|;)outer'
	profile ./program
	stacks_match 100 '^_start;.*;main;caller;outer' '(^|;)outer'
}

@test "fp mode marks the caller that a frameless leaf hides" {
	build program -fno-omit-frame-pointer <<<'.globl outer; outer: dec %rdi; jnz outer; ret'
	configure backtrace_mode=fp
	profile ./program
	stacks_match 100 ';main;\[unknown\];outer' '(^|;)outer'
	grep -E "^# Unknown caller: [0-9.]+% of the profile, in $PWD/program" "$MNT/profile/top"
}

@test "fp mode takes no caller from data that a leaf's frame pointer points at, in a large file" {
	# The false record names a place in `caller` that follows no call, and leads on to the real one.
	build program -fno-omit-frame-pointer <<-'END'
		.globl outer
		outer:	.cfi_startproc
			lea caller+8(%rip), %rax; mov %rax, -8(%rsp); mov %rbp, -16(%rsp); lea -16(%rsp), %rbp
		1:	dec %rdi; jnz 1b
			mov -16(%rsp), %rbp; ret
			.cfi_endproc
			.skip 5 << 20, 0xcc
	END
	configure backtrace_mode=fp
	profile ./program
	stacks_match 95 '^\[cut\];(\[unknown\];)?outer$' '(^|;)outer'
}

@test "a frame pointer that passes over a caller leaves a mark, in a large file" {
	# No rules are derived for so long a stretch, and `outer` hides its return address. That is in
	# sight at its first and last instruction, so it is called seldom.
	build program -fno-omit-frame-pointer <<-'END'
		.globl outer
		outer:	push $0; imul $100, %rdi
		1:	dec %rdi; jnz 1b
			pop %rax; ret
			.skip 17 << 20, 0xcc
	END
	profile ./program
	stacks_match 100 ';main;\[unknown\];outer' '(^|;)outer'
}

@test "generated code that keeps no frame pointer never loses a caller from a whole stack" {
	local code

	need_x86_64
	cc -O0 -fno-omit-frame-pointer -o program -x c - <<-'END'
		#include <string.h>
		#include <sys/mman.h>
		#include <time.h>
		extern char leaf[], pusher[], nested[], framed[], end[];
		__asm__("leaf: dec %rdi; jnz leaf; ret\n"
			"pusher: push $0; 1: dec %rdi; jnz 1b; pop %rax; ret\n"
			"nested: push %rbp; mov %rsp, %rbp; call leaf; pop %rbp; ret\n"
			"framed: push %rbp; mov %rsp, %rbp; 1: dec %rdi; jnz 1b; pop %rbp; ret\n"
			"end:");
		void caller(void (*code)(long)) { while (clock() < 60000) code(2000000); }
		void (*indirect)(void (*)(long)) = caller;
		int main(int count, char **words) {
			char *copy = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
			char *start = *words[1] == 'l' ? leaf : *words[1] == 'p' ? pusher :
				*words[1] == 'n' ? nested : framed;
			memcpy(copy, leaf, end - leaf);
			indirect((void (*)(long))(copy + (start - leaf)));
		}
	END
	# A sample in the kernel may end in [unknown] too, in a BPF program that is gone.
	mount_for_stacks "$PERIOD" 0/kernel=0
	for code in leaf pusher; do
		profile ./program "$code"
		stacks_match 100 '^\[cut\];\[unknown\]$' 'unknown.$'
	done
	profile ./program nested
	stacks_match 90 ';main;caller;\[unknown\];\[unknown\]$' 'unknown.$'
	profile ./program framed
	stacks_match 90 '^_start;.*;main;caller;\[unknown\]$' 'unknown.$'
}

@test "a coroutine's stack is cut at its base, in any mode" {
	local mode

	need_x86_64
	cc -fno-omit-frame-pointer -o program -x c - <<-'END'
		#include <time.h>
		#include <ucontext.h>
		static ucontext_t outer, inner;
		static char stack[65536];
		static void task(void) { while (clock() < 60000) for (volatile int i = 0; i < 99999; i++); }
		int main(void) {
			getcontext(&inner);
			inner.uc_stack = (stack_t){ stack, 0, sizeof(stack) };
			inner.uc_link = &outer;
			makecontext(&inner, task, 0);
			return swapcontext(&outer, &inner);
		}
	END
	mount_for_stacks
	for mode in auto fp; do
		configure "backtrace_mode=$mode"
		profile ./program
		stacks_match 100 '^\[cut\];task$' '(^|;)task$'
		assert_contains "$(get profile/top)" "the base of a coroutine"
	done
}

@test "code that a program has copied to anonymous memory keeps its names and callers" {
	mount_for_stacks
	profile "$WORKLOADS/remapper" 60
	stacks_match 80 '^_start;.*;main;outer[^;]*;inner'
	spawn "$WORKLOADS/remapper" 30000 >moved
	wait_for test -s moved
	configure start_on_exec=0 "pids=$PID" enable=1
	wait_for has_sampled 150
	configure enable=0
	stacks_match 80 '^_start;.*;main;outer[^;]*;inner'
}

@test "so does a library's, if it is copied during the run" {
	cc -O1 -shared -fPIC -Dmain=remap -o libmoved.so "$ROOT/tests/workloads/remapper.c"
	cc -o program -x c - -L. -lmoved -Wl,-rpath,"$PWD" <<<'int remap(int, char **);
		int main(int count, char **arguments) { return remap(count, arguments); }'
	mount_for_stacks
	mkfifo go
	spawn sh -c 'read -r _ <go; exec ./program 30000' >moved
	configure start_on_exec=0 "pids=$PID" enable=1
	echo >go
	wait_for has_sampled 150
	configure enable=0
	stacks_match 100 '^_start;.*;remap;outer[^;]*;inner' '(^|;)inner'
	run -1 grep -F '[anon]' "$MNT/profile/top"
}

has_sampled() {
	(($(get 0/value) > $1 * PERIOD))
}
