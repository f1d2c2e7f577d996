# What the confined worker makes of real programs, and what happens when it cannot.

load helpers
load stack_helpers

# hits ADDRESS COMMAND...: the names of the samples at one instruction.
hits() {
	counter 0 "mem:0x$1:x" 1
	profile "${@:2}"
	samples | cut -f 10 | sort -u
}

@test "PLT stubs are named after what they call" {
	local flags address name

	need_x86_64
	mount_fs
	cat >plt.c <<-'END'
		int getppid(void);
		static int real(void) { return 0; }
		static int (*choose(void))(void) { return real; }
		int chosen(void) __attribute__((ifunc("choose")));
		int main(void) { getppid(); return chosen(); }
	END
	for flags in '' '-fcf-protection -Wl,-z,ibtplt' -fuse-ld=lld -static; do
		[[ $flags != *lld ]] || command -v ld.lld >/dev/null || continue
		# shellcheck disable=SC2086 # several flags
		gcc -fno-pie -no-pie $flags plt.c -o plt
		for name in getppid chosen; do
			read -r address
			[[ $flags$name != -staticgetppid ]] || continue
			hits "$address" ./plt >names
			assert_eq "$flags $(<names)" "$flags $name@plt"
		done < <(objdump -d --no-show-raw-insn --disassemble=main plt | awk '$2 == "call" { print $3 }')
	done
}

@test "C++ is demangled, with its source line" {
	need_command g++
	mount_fs
	cat >cart.cc <<-'END'
		namespace shop {
		template <class T> struct Cart {
			T add(T count) { for (volatile T i = 0; i < count; i = i + 1) {} return 0; }
		};
		}
		int main() { return shop::Cart<int>().add(50000000); }
	END
	mkdir out
	(cd out && g++ -g ./../cart.cc -o ../cart)
	counter 0 cpu-clock "$PERIOD"
	profile ./cart
	assert_between "$(user_share 'shop::Cart<int>::add')" 70 100
	assert_contains "$(grep -v -m 1 '^#' "$MNT/profile/lines")" "$WORK/cart.cc:3"
}

@test "a 32-bit program has names, and stacks by its frame pointers" {
	need_x86_64
	cat >small.c <<-'END'
		void inner(int count) { for (volatile int i = 0; i < count; i++) {} }
		void outer(int count) { inner(count); }
		__asm__(".globl _start; _start: .cfi_startproc; .cfi_undefined eip; xor %ebp, %ebp;"
		        "push $50000000; call outer; mov $1, %eax; xor %ebx, %ebx; int $0x80; .cfi_endproc");
	END
	gcc -m32 -nostdlib -static -fno-pie small.c -o small
	./small || skip "this kernel runs no 32-bit programs"
	mount_for_stacks
	profile ./small
	stacks_match 100 '^_start;outer;inner$' '(^|;)inner$'
}

@test "a damaged or huge file costs only its own names" {
	local table

	mount_for_stacks
	cp "$WORKLOADS/stacks" damaged
	cp "$WORKLOADS/stacks" huge
	table=$(readelf -h huge | awk '/Start of section headers/ { print $5 }')
	head -c 4096 /dev/zero | tr '\0' '\377' | dd of=damaged bs=1 "seek=$table" conv=notrunc status=none
	# Its symbol table claims 4 GiB, of a sparse file that has them.
	table=$((table + 64 * $(readelf -SW huge | sed -n 's/^ *\[ *\([0-9]*\)\] \.symtab .*/\1/p')))
	printf '\1' | dd of=huge bs=1 "seek=$((table + 36))" conv=notrunc status=none
	truncate -s 64G huge
	# shellcheck disable=SC2016 # for the inner shell
	profile sh -c './damaged qsort 120; ./huge qsort 120; "$0" qsort 120' "$WORKLOADS/stacks"
	samples | awk -F '\t' '{ sub(/.*\//, "", $9); print $8, $9, $10 }' | sort -u >seen
	grep -x 'stacks stacks compare' seen
	grep -x 'huge huge \[unknown\]' seen
	grep '^huge libc.so.6 [a-z_]' seen
	# Without a section table, the loader's own tables still tell functions apart.
	grep '^damaged damaged \[damaged+0x' seen
	run -1 grep -E '^(huge huge|damaged damaged) [^[]' seen
}

@test "the indexer has no privileges, is replaced when killed, and ends with the daemon" {
	local pid

	mount_for_stacks
	profile "$WORKLOADS/stacks" qsort 20
	get profile/top >/dev/null
	pid=$(pgrep -P "$DAEMON")
	grep -xP "Uid:(\t65535){4}" "/proc/$pid/status"
	grep -xP 'CapPrm:\t0+' "/proc/$pid/status"
	run -1 grep -E 'libelf|libdw' "/proc/$DAEMON/maps"
	kill -KILL "$pid"
	profile "$WORKLOADS/stacks-nopie" qsort 150
	stacks_match 100 '^_start;.*;main;sort;' ';compare(;|$)'
	pid=$(pgrep -P "$DAEMON")
	end_process "$DAEMON"
	wait_for has_ended "$pid"
}

has_no_child() {
	! pgrep -P "$1" >/dev/null
}

# worker_faults: the page faults of all the workers so far, so a count that each of them raises.
worker_faults() {
	local indexer

	indexer=$(pgrep -P "$DAEMON" -x oprofilefs-inde)
	wait_for has_no_child "$indexer"
	cut -d ' ' -f 11 "/proc/$indexer/stat"
}

# profile_afresh FILE [ARGUMENT...]: after a reset, the stack of ./large at its one system call, with lines.
profile_afresh() {
	configure reset=1 backtrace_depth=64
	counter 0 syscalls:sys_enter_getppid 1
	profile ./large "${@:2}"
	cat "$MNT/profile/folded" "$MNT/profile/lines" | grep -v '^#' >"$1"
}

@test "a second profile starts no worker, unless the program or its debug file has changed" {
	local faults

	need_x86_64
	grep -qw tracefs /proc/filesystems || skip "this kernel has no tracefs"
	need_command g++
	mount_fs
	# The leaf has no unwind rules, so its caller is checked, by call sites that are found late.
	cat >large.cc <<-'END'
		__asm__(".text; .cfi_startproc; .fill 200000, 1, 0x90; .cfi_endproc;"
		        ".globl leaf; .type leaf, @function; leaf: mov $110, %eax; syscall; ret; .size leaf, 8");
		extern "C" int leaf();
		static inline __attribute__((always_inline)) int inlined() { return leaf() + 1; }
		namespace shop { __attribute__((noinline)) int pay() { return 2 * inlined(); } }
		extern "C" int usleep(int), execv(const char *, char *const *);
		int main(int count, char **words) { return count > 1 ? usleep(50000) + execv(words[1], words + 1) : !shop::pay(); }
	END
	g++ -O1 -g -Wl,--as-needed large.cc -o large
	objcopy --only-keep-debug large held.debug
	cp held.debug large.debug
	objcopy --strip-debug --add-gnu-debuglink=large.debug large
	profile_afresh first
	assert_contains "$(<first)" 'main;shop::pay;inlined'
	faults=$(worker_faults)
	profile_afresh second
	assert_eq "$(<second)" "$(<first)"
	assert_eq "$(worker_faults)" "$faults"
	# For a while, no process of this run maps the program.
	cp large other
	profile_afresh third ./other ./large
	assert_eq "$(<third)" "$(<first)"
	assert_eq "$(worker_faults)" "$faults"

	rm large.debug
	profile_afresh without
	assert_contains "$(<without)" 'main;shop::pay;leaf'
	cp held.debug large.debug
	profile_afresh again
	assert_eq "$(<again)" "$(<first)"

	# Another name, in a file with the same inode, size, mtime and first page.
	sed 's/_ZN4shop3payEv/_ZN4shop3buyEv/' large >changed
	touch -r large changed
	rm large.debug
	profile_afresh before
	configure reset=1
	cp --preserve=timestamps changed large
	profile_afresh after
	assert_contains "$(<after)" 'main;shop::buy;leaf'
}

count_indexes() {
	grep -c memfd:oprofilefs-index "/proc/$DAEMON/maps"
}

has_indexes() {
	(($(count_indexes) == $1))
}

@test "the index of a program that was deleted is not kept for the next run" {
	local name count

	mount_fs
	mkdir local
	mount -t tmpfs none local
	cd local
	for name in faulter faulter-nofp; do
		cp "$WORKLOADS/$name" .
		counter 0 page-faults 1
		profile "./$name" 16
		assert_eq "$(self_samples touch)" 16
		count=$(count_indexes)
		[[ $name == faulter ]] || rm "$name"
		configure reset=1
	done
	wait_for has_indexes $((count - 1))
}

@test "copies of a program share one index, and one that differs in a byte has its own" {
	local count

	mount_fs
	cp "$WORKLOADS/faulter" first
	cp first second
	LC_ALL=C sed 's/touch/toucx/g' first >third
	chmod +x third
	counter 0 page-faults 1
	profile sh -c './first 16'
	assert_eq "$(self_samples touch)" 16
	count=$(count_indexes)
	profile sh -c './first 16; ./second 16'
	assert_eq "$(get profile/top | awk '$5 == "touch" { print $3, $4 }' | sort | xargs)" "16 first 16 second"
	wait_for has_indexes "$count"
	profile sh -c './first 16; ./third 16'
	assert_eq "$(self_samples touch) $(self_samples toucx)" "16 16"
	wait_for has_indexes $((count + 1))
}
