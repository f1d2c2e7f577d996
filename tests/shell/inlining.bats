# Inlined functions as frames, from each form of DWARF; and one row for each function.
# bats file_tags=no-sanitizer
load helpers
load inline_helpers

@test "inlined functions are frames, in every form of DWARF" {
	local units=(a.c b.c main.c) program

	write_units
	gcc -O2 -g -c "${units[@]}"
	gcc a.o b.o main.o -o gcc5
	gcc -O2 -gdwarf-4 "${units[@]}" -o gcc4
	gcc -O2 -g -flto -fno-inline-functions-called-once -fno-inline-small-functions -fno-inline-functions \
		"${units[@]}" -o lto
	clang -O2 -g "${units[@]}" -o clang5
	for program in zlib zlib-gnu zstd; do
		objcopy "--compress-debug-sections=$program" gcc5 "$program"
	done
	gcc -O2 -g -gsplit-dwarf "${units[@]}" -o dwo5
	gcc -O2 -gdwarf-4 -gsplit-dwarf "${units[@]}" -o dwp4
	"$(type -P dwp || type -P llvm-dwp)" -e dwp4 -o dwp4.dwp
	clang -O2 -g -gsplit-dwarf -c "${units[@]}"
	clang a.o b.o main.o -o dwp5
	llvm-dwp -e dwp5 -o dwp5.dwp
	rm {a,b,main}.dwo dwp4-*.dwo
	cp gcc5 dwz && cp gcc5 twin && dwz -m "$WORK/shared.debug" dwz twin
	cp gcc5 sup && cp gcc5 twin && dwz -5 -m shared.sup sup twin
	objcopy --only-keep-debug dwz linked.debug
	objcopy -S --add-gnu-debuglink=linked.debug dwz linked

	mount_fs
	fault_counter
	local programs=(gcc5 gcc4 lto clang5 zlib zlib-gnu zstd dwo5 dwp4 dwp5 dwz sup linked)
	profile sh -c "$(printf './%s; ' "${programs[@]}")"
	for program in "${programs[@]}"; do
		units_are_named "$program"
	done
}

@test "buffer keeps the real function, and so do reports with inline_frames 0" {
	write_units
	gcc -O2 -g a.c b.c main.c -o prog
	mount_fs
	fault_counter
	profile ./prog
	assert_eq "$(cut -f 10 "$MNT/snapshot" | grep -cx a)" 30
	run -1 grep step "$MNT/snapshot"
	units_are_named prog
	configure inline_frames=0
	assert_eq "$(rows prog)" "30 a,50 b"
	assert_contains "$(grep ' a$' "$MNT/profile/lines")" " 30  prog  "
	assert_contains "$(grep ' a$' "$MNT/profile/lines")" "a.c:7"

	# What has been read is kept.
	configure inline_frames=1
	: >prog
	units_are_named prog
}

@test "a missing split file is told of, and used once it is there" {
	write_units
	gcc -O2 -g -gsplit-dwarf a.c b.c main.c -o prog
	mv prog-a.dwo away
	cp prog-b.dwo prog-a.dwo
	mount_fs
	fault_counter
	profile ./prog
	assert_contains "$(rows prog)" "30 a"
	assert_contains "$(grep '^# No inlining' "$MNT/profile/top")" ".dwo"
	mv away prog-a.dwo
	wait_for grep -q ' outer$' "$MNT/profile/top"
	run -1 grep '^# No inlining' "$MNT/profile/top"
}

# bats test_tags=no-sanitizer
@test "more split files than one worker can take" {
	local i calls=

	for i in {1..104}; do
		echo "void work(void); static inline __attribute__((always_inline)) void in$i(void) { work(); }
			void f$i(void) { in$i(); __asm__ volatile(\"\"); }" >"u$i.c"
		calls+="void f$i(void); f$i();"
	done
	echo "#include \"touch.h\"
		CALLED void work(void) { TOUCH(1); }
		int main(void) { $calls return 0; }" >main.c
	gcc -O1 -g -gsplit-dwarf u*.c main.c -o prog
	mount_fs
	fault_counter
	profile ./prog
	assert_eq "$(grep -cE ';main;f([0-9]+);in\1( \(u\1.c:1\))?;work [0-9]+$' "$MNT/profile/folded")" 104
	run -1 grep '^# No inlining' "$MNT/profile/top"
}

@test "C++ functions that share a name are told apart, inlined or not, whatever else runs" {
	cat >prog.cc <<-'END'
		#include "touch.h"
		CALLED void encode(int) { TOUCH(10); }
		CALLED void encode(double) { TOUCH(20); }
		struct Box {
			INLINED void get() { TOUCH(30); }
			INLINED void get() const { TOUCH(40); }
			INLINED void alone(int) { TOUCH(50); }
		};
		int main(int count, char **) {
			Box box;
			encode(1), box.get(), box.alone(1);
			if (count > 1) {
				encode(1.0), static_cast<const Box &>(box).get();
				[]() __attribute__((always_inline)) { TOUCH(60); }();
				[]() __attribute__((always_inline)) { TOUCH(70); }();
			}
		}
	END
	g++ -O2 -g prog.cc -o by-gcc
	clang++ -O2 -g prog.cc -o by-clang
	mount_fs
	fault_counter
	profile sh -c './by-gcc all; ./by-clang all'
	local all="10 encode(int),20 encode(double),30 Box::get(),40 Box::get() const,50 Box::alone" program
	for program in by-gcc by-clang; do
		[[ $(rows $program) == "$all,60 main::"*",70 main::"* ]] || fail "$(rows $program)"
	done
	cp by-gcc again
	profile ./again
	assert_eq "$(rows again)" "10 encode(int),30 Box::get(),50 Box::alone"
}

@test "a local C++ function that is both inlined and called is one row" {
	cat >prog.cc <<-'END'
		#include "touch.h"
		namespace {
		template <class T> INLINED void fill(T) { TOUCH(10); }
		INLINED void pick(int) { TOUCH(20); }
		INLINED void pick(double) { TOUCH(30); }
		}
		template <class T> void call(void (*volatile function)(T)) { function(0); }
		struct Early { INLINED Early() { TOUCH(1); } } early;
		int main() {
			fill(1ul), pick(1), pick(1.0);
			call<unsigned long>(fill), call<int>(pick), call<double>(pick);
		}
	END
	g++ -O2 -g prog.cc -o by-gcc
	g++ -O2 -g -flto prog.cc -o with-lto
	g++ -O2 -g -gsplit-dwarf prog.cc -o split
	clang++ -O2 -g prog.cc -o by-clang
	mount_fs
	fault_counter
	profile sh -c './by-gcc; ./with-lto; ./split; ./by-clang'
	local scope="(anonymous namespace)" program
	for program in by-gcc with-lto split by-clang; do
		assert_eq "$program: $(rows $program)" \
			"$program: 20 $scope::fill<unsigned long>,40 $scope::pick(int),60 $scope::pick(double)"
	done
	run -1 grep '^# No scopes' "$MNT/profile/top"
}

@test "a coroutine is one row with its body" {
	cat >prog.cc <<-'END'
		#include <coroutine>
		#include "touch.h"
		struct task { struct promise_type {
			task get_return_object() { return {}; }
			std::suspend_never initial_suspend() { return {}; }
			std::suspend_never final_suspend() noexcept { return {}; }
			void return_void() {}
			void unhandled_exception() {}
		}; };
		namespace app {
		[[gnu::noinline]] task work(int) { TOUCH(10); co_return; }
		[[gnu::noinline]] task work(double) { TOUCH(20); co_return; }
		template <class T> [[gnu::noinline]] task each(T) { TOUCH(30); co_return; }
		}
		int main() { app::work(1), app::work(1.0), app::each('c'); }
	END
	g++ -std=c++20 prog.cc -o plain
	# A body that g++ 16 has inlined has no linkage name, and is a row of its own.
	local options=(-O2 -g)

	(($(g++ -dumpversion) < 16)) || options+=(-fno-inline)
	g++ -std=c++20 "${options[@]}" prog.cc -o by-gcc
	clang++ -std=c++20 -O2 -g prog.cc -o by-clang
	mount_fs
	fault_counter
	profile sh -c './plain; ./by-gcc; ./by-clang'
	local program
	for program in plain by-gcc by-clang; do
		assert_eq "$program: $(rows $program)" \
			"$program: 10 app::work(int),20 app::work(double),30 app::each<char>"
	done
}

@test "a method of an unnamed type is demangled" {
	cat >prog.cc <<-'END'
		#include "touch.h"
		static struct { void go() { TOUCH(10); } } object;
		int main() { object.go(); }
	END
	g++ prog.cc -o unnamed
	mount_fs
	fault_counter
	profile ./unnamed
	[[ $(rows unnamed) == "10 ._anon_"+([0-9])"::go" ]]
}

@test "a note tells that line tables alone merge inlined namesakes, also once saved" {
	cat >prog.cc <<-'END'
		#include "touch.h"
		CALLED void leaf() { TOUCH(3000); }
		struct A { INLINED void run() { TOUCH(1000); } };
		struct B { INLINED void run() { leaf(); } };
		int main() { A().run(), B().run(); }
	END
	clang++ -O2 -gline-tables-only prog.cc -o lines
	clang++ -O2 -gline-tables-only -fdebug-info-for-profiling prog.cc -o scopes
	local faults=(-q -e page-faults -c 1 --set cpu_buffer_size=32768) file
	"$OPFS" run "${faults[@]}" -o top.txt --report top -o run.pb.gz -o run.data -- ./lines
	for file in run.pb.gz run.data; do
		"$OPFS" report $file >$file.txt
	done
	for file in top.txt run.pb.gz.txt run.data.txt; do
		grep -qE "^# No scopes: 9[0-9.]+% of the profile, in $WORK/lines: .* are one row; build" $file
	done
	"$OPFS" run "${faults[@]}" -o top.txt --report top -- ./scopes
	grep -q ' A::run()$' top.txt
	run -1 grep '^# No scopes' top.txt
}

@test "static functions are told apart, and folded ones are all named" {
	mkdir one two
	echo '#include "touch.h"
		static CALLED void step(void) { TOUCH(PAGES); }
		static INLINED void help(void) { TOUCH(PAGES + 20); }
		void ENTRY(void) { step(); help(); }' | tee one/util.c >two/util.c
	cat >main.c <<-'END'
		#include "touch.h"
		void one(void), two(void);
		CALLED void never(int pages) { TOUCH(pages); }
		static CALLED void called(int pages) { TOUCH(pages); }
		void (*volatile kept[])(int) = { never, called };
		int main(void) { one(); two(); kept[1](50); return 0; }
	END
	clang -O2 -g -I. -DPAGES=10 -DENTRY=one -c one/util.c -o one.o
	clang -O2 -g -I. -DPAGES=20 -DENTRY=two -c two/util.c -o two.o
	clang -O2 -ffunction-sections -fuse-ld=lld -Wl,--icf=all main.c one.o two.o -o prog
	mount_fs
	fault_counter
	profile ./prog
	assert_eq "$(rows prog | sed -E 's/0x[0-9a-f]+/N/g')" \
		"10 step (+N),20 step (+N),30 help ($WORK/one/util.c:3),40 help ($WORK/two/util.c:3),50 never | called"
}

@test "lines of code that the linker discarded are not used" {
	local linker linkers=(bfd lld)

	printf '#include "touch.h"\nint main(void) {\n TOUCH(10); }\n' >prog.c
	{ echo 'volatile long sum; void unused(void) {' && seq -f 'sum += %g;' 1500 && echo '}'; } >>prog.c
	clang -O1 -g -ffunction-sections -c prog.c
	! type -P ld.gold || linkers+=(gold)
	for linker in "${linkers[@]}"; do
		clang "-fuse-ld=$linker" -Wl,--gc-sections prog.o -o "$linker"
	done
	mount_fs
	fault_counter
	profile sh -c "$(printf './%s; ' "${linkers[@]}")"
	assert_eq "$(grep -cE " 10 .*/prog.c:3 +main$" "$MNT/profile/lines")" "${#linkers[@]}"
}

@test "an export without a size has its name, and not the function after it" {
	need_x86_64
	cat >bare.s <<-'END'
		.globl bare
		.type bare, @function
		bare:	test %rdi, %rdi
			jnz 1f
			ret
		1:	movb $1, (%rdi)
			jmp hidden
		hidden:	movb $1, 65536(%rdi)
			ret
		.section .note.GNU-stack, "", @progbits
	END
	cat >prog.c <<-'END'
		#include "touch.h"
		void bare(char *page);
		int main(void) {
			for (int i = 0; i < 20; i++)
				bare(mmap(NULL, 2 << 16, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
		}
	END
	gcc -shared -s bare.s -o libbare.so
	gcc -O2 prog.c "$WORK/libbare.so" -o prog 2>/dev/null
	mount_fs
	fault_counter
	profile ./prog
	assert_eq "$(rows libbare.so | tr , '\n' | sed 's/+0x.*]/]/' | LC_ALL=C sort | paste -sd ,)" \
		"20 [libbare.so],20 bare"
}
