# What the tests of Python share. Load it after helpers and stack_helpers.

SCRIPTS=$ROOT/tests/workloads/python
# The frames from the program's start to its module: the C library's, and those of a small main().
PYTHON_ROOT='^([^;[]*;|\[libc[^;]*;)*<module> '
# The evaluator, or in a stripped build with a profile, the part of it that the compiler has split off.
# shellcheck disable=SC2034 # for the tests
EVALUATOR='(_PyEval_EvalFrameDefault|\[python3[^;]*\])'

# python_minor PYTHON
python_minor() {
	"$1" -Sc 'import sys; print(sys.version_info[1])'
}

# layout_is_right PYTHON VERSION [CC_OPTION]: the table of offsets agrees with the headers.
layout_is_right() {
	local include

	include=$("$1" -c 'import sysconfig; print(sysconfig.get_path("include"))')
	[[ -e $include/Python.h ]] || skip "needs Python's headers"
	cc -D_GNU_SOURCE "${@:3}" -I "$ROOT" -isystem "$include" -isystem "$include/internal" \
		-isystem "$include/internal/mimalloc" -o layout "$ROOT/tests/shell/python_layout.c" \
		"$ROOT/runtimes/python/layouts.c"
	assert_eq "$(./layout)" "$2"
}

# line_of TEXT SCRIPT
line_of() {
	grep -n -m 1 -F "$1" "$SCRIPTS/$2" | cut -d : -f 1
}

# has_stack PATTERN: at least 10 samples have a stack that matches.
has_stack() {
	assert_between "$(folded_sum "$1")" 10 1e9 || fail_with_stacks "$1"
}

# shares_are_as_logged PATTERN [FOLDED]: hot, warm and cold have the shares that split logged, among
# the stacks that match with their names for %s.
shares_are_as_logged() {
	local part all share wanted

	all=$(folded_sum "${1/\%s/(hot|warm|cold)}" "${@:2}")
	assert_between "$all" 200 1e9 || return
	for part in hot warm cold; do
		share=$(awk "BEGIN { print 100 * $(folded_sum "${1/\%s/$part}" "${@:2}") / $all }")
		wanted=$(awk -v part=$part '{ all += $2; own += $1 == part ? $2 : 0 }
			END { print 100 * own / all }' "$WORKLOAD_TIMES")
		echo "$part: $share% of $all samples, $wanted% by its clock"
		assert_near "$share" "$wanted" 2 || return
	done
}

# is_python_split [FOLDED]: hot, warm and cold have their shares, under main and the module.
is_python_split() {
	shares_are_as_logged ';<module> \(split.py\);main \(split.py\);%s ' "$@"
}

# attach_when_ready PATH=VALUE...: starts a run with these, once $PID has made the file `ready`.
attach_when_ready() {
	wait_for test -e ready
	# On a loaded machine, a start can take longer than the rest of the script.
	kill -STOP "$PID"
	configure "$@" enable=1
	kill -CONT "$PID"
}

# attach_to_split PYTHON MS: profiles split.py from the middle of its run to its end.
attach_to_split() {
	rm -f ready
	spawn "$1" "$SCRIPTS/split.py" "$2" ready
	attach_when_ready "pids=$PID"
	reap "$PID"
	configure enable=0
}

# profile_script PYTHON ARGUMENT...: -V runs no Python code, and has the walker loaded before any does.
profile_script() {
	# shellcheck disable=SC2016 # for the inner shell
	profile sh -c '"$0" -V >/dev/null; sleep 0.3; exec "$0" "$@"' "$@"
}

# split_is_whole: 98% of the stacks that run Python code have it all, from the program's start.
split_is_whole() {
	stacks_match 98 "$PYTHON_ROOT\\(split.py\\);main \\(split.py\\)" 'split.py|PyEval_EvalFrame'
}

# scenes_are_named PYTHON: for a profile of scenes.py.
scenes_are_named() {
	local in='\(scenes.py\)' main parser other made lambda

	main="<module> $in;main $in"
	lambda="<lambda> \\(scenes.py:$(line_of lambda: scenes.py)\\)"
	if (($(python_minor "$1") >= 11)); then
		parser="Parser.parse $in" other="Other.parse $in" made="Made.__init__ $in"
		lambda="main.<locals>.$lambda"
	else
		parser="parse \\(scenes.py:$(($(line_of 'class Parser' scenes.py) + 1))\\)"
		other="parse \\(scenes.py:$(($(line_of 'class Other' scenes.py) + 1))\\)"
		made='__init__ \(scenes.py:[0-9]+\)'
	fi
	has_stack "$main;$parser;spin $in "
	has_stack "$main;$other;spin $in "
	has_stack "$main;make $in;$made;spin $in "
	has_stack "$main;$lambda;spin $in "
	has_stack "$main;in_child $in;spin $in "
	has_stack "_bootstrap \\(threading.py[^;]*;[^;]*;[^;]*;in_thread $in;spin $in "
	has_stack "$main;consume $in;produce $in;spin $in "
	has_stack "$main;run \\(runners.py\\);.*_run \\(events.py.*;task $in;step $in;spin $in "
	has_stack "$main;sort_in_c $in;.*ffi_call;.*qsort.*;compare $in;spin $in "
	has_stack "$main;read_random $in;.*read;.*get_random_bytes_user"
	has_stack "$main$(printf ";descend %s" "$in"{,,,,,,,,,}{,,,,,} "$in");spin $in "
	has_stack "$main;größe $in;计算 $in;𠮷 $in;spin $in "
	stacks_match 98 '^[^[]|^\[libc' 'scenes.py|PyEval_EvalFrame'
}

# generated_are_named: for a profile of generated.py, each f_N is in its file and calls its leaf.
generated_are_named() {
	local right wrong

	read -r right wrong < <(awk -F ';' '/;leaf_[0-9] / {
		for (i = 2; $i !~ /^leaf_/; i++) ;
		number = substr($(i - 1), 3) + 0
		good = $(i - 1) == "f_" number " (<" number ">)" && substr($i, 6, 1) == number % 7
		count = $NF; sub(/.* /, "", count)
		if (good) right += count; else wrong += count
	} END { print right + 0, wrong + 0 }' "${1:-$MNT/profile/folded}")
	assert_eq "$wrong" 0
	assert_between "$right" 100 1e9
}

# read_each_way PYTHON SCRIPT: writes its stacks, with bare names, to `bpf`, `reader` and `still`. The
# last has one for each thread, while a script that is given a file's name waits for it to go.
read_each_way() {
	local run=("$OPFS" run -q -F 1999 -o - --report=folded -- "$1" "$2") bare='s/ \([^;]*\)//g'

	cp "$SCRIPTS/$2" .
	"${run[@]}" | sed -E "$bare" >bpf
	"${AS_USER[@]}" "${run[@]}" | sed -E "$bare" >reader
	spawn "$1" "$2" held
	wait_for test -e held
	"$OPFS" stacks -p "$PID" | awk '/^    / { stack = ";" $1 stack }
		!NF && stack { print stack, 100; stack = "" } END { print stack, 100 }' >still
	rm held
	reap "$PID"
}

# each_way_has PATTERN
each_way_has() {
	local way

	for way in bpf reader still; do
		assert_between "$(folded_sum "$1" "$way")" 20 1e9 || fail "no $1 in $way: $(<"$way")" || return
	done
}

# long_scripts_have_lines PYTHON: its line table has several parts in every version.
long_scripts_have_lines() {
	local run=("$OPFS" run -q -o - --report=lines -- "$1" long.py) way

	{
		echo 'import sys, time'
		yes 'a = 1' | head -n 5000
		echo 'sum(range(30000000))'
		echo 'sys.argv[1:] and (open("asleep", "w"), time.sleep(60))'
	} >long.py
	"${run[@]}" >bpf
	"${AS_USER[@]}" "${run[@]}" >reader
	for way in bpf reader; do
		grep -q 'long.py:5002' "$way" || fail "$way: $(<"$way")" || return
	done
	spawn "$1" long.py hold
	wait_for test -e asleep
	assert_contains "$("$OPFS" stacks -p "$PID")" long.py:5003
}

# greenlets_have_own_roots PYTHON
greenlets_have_own_roots() {
	"$1" -c 'import greenlet' || skip "needs Python's greenlet"
	cat >green.py <<-'END'
		import greenlet, time
		def spin():
		    for _ in range(50000): pass
		def body():
		    while True: spin(); main.switch()
		main, child = greenlet.getcurrent(), greenlet.greenlet(body)
		sorted([0], key=lambda _: child.switch())
		while time.process_time() < 0.3: child.switch()
	END
	"$OPFS" run -q -o green.folded -- "$1" green.py
	assert_between "$(folded_sum ';spin' green.folded)" 100 1e9
	assert_eq "$(folded_sum '^[^;]+;[^;]*inner_bootstrap;body [^;]*;spin' green.folded)" \
		"$(folded_sum ';spin' green.folded)"
}

# throws_are_placed PYTHON
throws_are_placed() {
	local loop=';<module>;.*[;.]_run;([^;]+;)+'

	# The native frames of asyncio lie between, unless they are the interpreter's own.
	"$1" -c 'import _asyncio; _asyncio.__file__' 2>/dev/null || loop="${loop%+}*"
	read_each_way "$1" cancelled.py
	case $(python_minor "$1") in
	8) each_way_has "${loop}inner;clean_up[; ]" ;;
	9) each_way_has ';\[cut\];middle;inner;clean_up[; ]' ;;
	*) each_way_has "${loop}handler;middle;inner;clean_up[; ]" ;;
	esac
}

# interpreters_are_nested PYTHON
interpreters_are_nested() {
	local lent=';(Thread.)?run;lent;([^;]+;)+'

	read_each_way "$1" nested.py
	if (($(python_minor "$1") >= 11)); then
		each_way_has ';<module>;own;([^;]+;)+<module>;inside[; ]'
		each_way_has "$lent<module>;inside[; ]"
		assert_eq "$(cat bpf reader still | grep -c 'inside.*;inside\|inside.*;own')" 0
	else
		each_way_has '\[cut\];'
		each_way_has "$lent\\[unknown\\]"
		assert_eq "$(grep -c ';own;' still)" 0
	fi
}
