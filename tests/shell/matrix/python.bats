# Every version of CPython that is known, a web server, and agreement with py-spy.
export TEST_TIMEOUT=900
load ../helpers
load ../conda_helpers
load ../note_helpers
load ../stack_helpers
load ../python_helpers

# check_version VERSION [PACKAGE]
check_version() {
	local python

	conda_prefix "python=${1%t}" "${@:2}"
	python=$CONDA/bin/python
	layout_is_right "$python" "$1"
	mount_for_stacks 1999hz
	attach_to_split "$python" 1000
	is_python_split
	split_is_whole
	assert_contains "$(grep -v '^#' "$MNT/profile/lines" | head -n 1)" \
		"split.py:$(line_of 'hot line' split.py)"
	profile_script "$python" "$SCRIPTS/scenes.py" 30
	scenes_are_named "$python"
	profile "$python" "$SCRIPTS/generated.py" 300
	generated_are_named
	# Without BPF.
	allow_user_mounts
	mkdir prefix
	mount --bind "$CONDA" prefix
	cp "$SCRIPTS/generated.py" .
	"${AS_USER[@]}" "$OPFS" run -q -F 1999 -o - --report=folded -- \
		prefix/bin/python generated.py 300 >folded
	generated_are_named folded
	throws_are_placed prefix/bin/python
	long_scripts_have_lines prefix/bin/python
	interpreters_are_nested prefix/bin/python
}

@test "Python 3.8" { check_version 3.8; }
@test "Python 3.9" { check_version 3.9; }
@test "Python 3.10" { check_version 3.10; }
@test "Python 3.11" { check_version 3.11; }
@test "Python 3.12" { check_version 3.12; }
@test "Python 3.13" { check_version 3.13; }
@test "Python 3.14" { check_version 3.14; }
@test "Python 3.15" { check_version 3.15; }
@test "Python 3.13, free-threaded" { check_version 3.13t python-freethreading; }
@test "Python 3.14, free-threaded" { check_version 3.14t python-freethreading; }

@test "Python 3.15, free-threaded, by its headers, since conda-forge has no such build" {
	conda_prefix python=3.15
	layout_is_right "$CONDA/bin/python" 3.15t -DPy_GIL_DISABLED
}

@test "a greenlet in Python 3.10, whose frames have no addresses on the stack" {
	conda_prefix python=3.10 greenlet
	greenlets_have_own_roots "$CONDA/bin/python"
}

@test "Python 3.7 has native frames, and a note" {
	conda_prefix python=3.7
	mount_for_stacks 1999hz
	profile "$CONDA/bin/python" "$SCRIPTS/split.py" 100
	noted Warning 'The layout of Python 3.7 is not known'
}

@test "Flask under gunicorn, by its master's pid, with workers that come and go" {
	need_command gunicorn
	mount_for_stacks 999hz
	export PYTHONDONTWRITEBYTECODE=1
	spawn gunicorn --chdir "$SCRIPTS" --preload --workers 2 --max-requests 150 --log-level error \
		--bind "unix:$WORK/socket" web:app
	wait_for test -S socket
	configure "pids=$PID" enable=1
	/usr/bin/python3 "$SCRIPTS/web.py" socket 500
	configure enable=0
	end_process "$PID" TERM
	stacks_match 98 "$PYTHON_ROOT\\(gunicorn\\);" 'gunicorn|PyEval_EvalFrame|^\[cut'
	stacks_match 50 'handle_request \(sync.py\);.*wsgi_app \(app.py\);.*listing \(web.py\);'
	has_stack 'listing \(web.py\);.*root \(<template>\);do_title \(filters.py\)'
}

# python_shares: from folded stacks, the percentage of each innermost Python function.
python_shares() {
	awk -F ';' '{ count = $NF; sub(/.* /, "", count); sub(/ [0-9]+$/, "")
		for (i = NF; i && $i !~ /\.py(:[0-9]+)?\)$/; i--) ;
		if (!i) next
		name = $i; sub(/ \(.*/, "", name); sub(/.*\./, "", name)
		all += count; own[name] += count }
		END { for (name in own) printf "%s %.2f\n", name, 100 * own[name] / all }' | sort -k 2 -rn
}

@test "the top functions of a real program agree with py-spy's" {
	local name share program=(/usr/bin/python3 -c 'import argparse, difflib, time, typing
texts = [open(module.__file__).readlines()[:400] for module in (argparse, typing)]
open("ready", "w")
while time.process_time() < 3: list(difflib.ndiff(*texts))')

	conda_prefix py-spy
	mount_for_stacks 999hz
	spawn "${program[@]}"
	wait_for test -e ready
	configure "pids=$PID" enable=1
	"$CONDA/bin/py-spy" record -r 300 -f raw -o theirs -p "$PID" >/dev/null || [[ -s theirs ]]
	configure enable=0
	python_shares <"$MNT/profile/folded" >ours
	while read -r name share; do
		echo "# $name: py-spy $share, ours $(awk -v name="$name" '$1 == name { print $2 }' ours)" >&3
		assert_near "$(awk -v name="$name" '$1 == name { print $2 }' ours)" "$share" 5
	done < <(python_shares <theirs | head -n 4)
}

@test "Python on arm64, in the guest" {
	local part all

	need_command qemu-system-aarch64
	need_command aarch64-linux-gnu-gcc
	GUEST_PACKAGES=python3-minimal "$ROOT/tests/guest/run" arm64 "$ROOT/tests/guest/arm64-python.sh" >log
	sed -n 's/^@ folded //p' log >folded
	all=$(folded_sum 'app.py|PyEval_EvalFrame' folded)
	for part in hot:60 warm:30 cold:10; do
		assert_near "$((100 * $(folded_sum "^python3;_start;.*;main \\(app.py\\);${part%:*} " folded) / all))" \
			"${part#*:}" 2
	done
	for part in tracepoint uprobe; do
		sed -n "s/^@ $part //p" log >folded
		assert_eq "$(folded_sum ';one \(calls.py\)' folded) $(folded_sum ';two \(calls.py\)' folded)" "20 40"
	done
	sed -n 's/^@ clock //p' log >folded
	assert_between "$(folded_sum '^python3.11;_start;.*;spin \(calls.py\)' folded)" 10 1e9
}
