# What opfs does to the files that are in the way of its output.
load helpers

setup() {
	common_setup
	need_root
}

@test "a link to a file that is not there yet is followed, and stays" {
	mkdir links results
	ln -s ../results/today.txt links/latest.txt
	ln -s links/latest.txt out.txt
	"$OPFS" run -q -o out.txt -- "$WORKLOADS/alpha"
	[[ -L out.txt && -L links/latest.txt ]]
	grep -q in_alpha results/today.txt
}

@test "a link into a directory that is not there is refused before the run" {
	ln -s missing/today.txt out.txt
	run -125 "$OPFS" run -o out.txt -- touch ran
	assert_contains "$output" "cannot write out.txt"
	[[ -L out.txt && ! -e ran ]]
}

@test "a file that is replaced keeps its ACL, and gains none" {
	need_command setfacl
	install -m 600 /dev/null listed.txt
	install -m 640 /dev/null plain.txt
	setfacl -m "u:$NOBODY:r" listed.txt || skip "needs a filesystem with ACLs"
	setfacl -d -m "u:$NOBODY:r" .
	getfacl listed.txt plain.txt >before
	"$OPFS" run -q -o listed.txt -o plain.txt -- "$WORKLOADS/alpha"
	grep -q in_alpha listed.txt
	getfacl listed.txt plain.txt | diff before -
}

@test "samples, which hold addresses, are private also in a file that was there" {
	seq 100000 >old.tsv
	chmod 644 old.tsv
	"$OPFS" run -q -o old.tsv -- "$WORKLOADS/alpha"
	assert_eq "$(stat -c %a old.tsv)" 600
	grep -q in_alpha old.tsv
	run -1 grep -x 100000 old.tsv
}
