# Inlined frames of large programs, against llvm-symbolizer and in go tool pprof.
load ../helpers
load ../inline_helpers

# agrees PROGRAM ARGUMENT...: on every address of a run, and there are enough of them. IMAGE
# names a library to compare instead.
agrees() {
	local counts

	need_command llvm-symbolizer
	"$OPFS" run -q -F 9999 -o run.pb.gz -- "$@" >/dev/null
	counts=$(python3 "$ROOT/tests/shell/symbolizer_check.py" run.pb.gz "${IMAGE:-$1}")
	echo "addresses, and those with inlining: $counts"
	assert_between "${counts#* }" 100 100000
}

@test "inlined frames of a C++ program agree with llvm-symbolizer" {
	g++ -O2 -g "$ROOT/tests/bench/compile.cc" -o prog
	yes "$(<"$ROOT/README.md")" | head -c 12M >text
	agrees ./prog '[a-z]+(ing|ed)\b|[0-9]{2,}' <text
}

@test "inlined frames of gcc's sanitizer library agree with llvm-symbolizer" {
	cat >prog.cc <<-'END'
		#include <cstdio>
		#include <cstdlib>
		#include <cstring>
		int main() {
			for (int i = 0; i < 200000; i++) {
				char *text = static_cast<char *>(malloc(32 + i % 4000));
				snprintf(text, 32, "%d %s", i, "text");
				free(realloc(strdup(text), i % 300 + 1)), free(text);
			}
		}
	END
	g++ -fsanitize=address prog.cc -o prog
	ASAN_OPTIONS=detect_leaks=0 IMAGE=$(g++ -print-file-name=libasan.so) agrees ./prog
}

@test "inlined frames of a Rust program agree with llvm-symbolizer" {
	rustc --version || skip "needs rustc"
	rustc -O -g "$ROOT/tests/shell/programs/words.rs" -o prog
	agrees ./prog
}

@test "go tool pprof lists the source of an inlined function" {
	need_command go
	write_units
	gcc -O2 -g a.c b.c main.c -o prog
	"$OPFS" run -q -e page-faults -c 1 -o run.pb.gz -- ./prog
	run -0 go tool pprof -sample_index=samples -list '^(outer|both)$' run.pb.gz
	[[ $output =~ \.\ +10\ +4:step\(\) && $output =~ 40\ +40\ +2:static ]] || fail "$output"
}
