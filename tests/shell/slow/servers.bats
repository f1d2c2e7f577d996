# opfs run -p on the master of a pre-forked server, under load, shows what its workers do.
load ../helpers

setup() {
	common_setup
	need_root
}

teardown() {
	# The workers would outlive a master that is killed.
	[[ -z ${MASTER-} ]] || end_process "$MASTER" QUIT
	common_teardown
}

has_children() {
	(($(pgrep -c -P "$MASTER") >= $1))
}

# profile_master [OPTION...]: for two seconds, into the files `samples.tsv` and `stacks.folded`.
profile_master() {
	"$OPFS" run -q -p "$MASTER" -d 2 -o samples.tsv -o stacks.folded --report processes -o processes.txt "$@"
}

# samples_of PID...
samples_of() {
	awk -F '\t' -v pids=" $* " '!/^#/ && index(pids, " " $4 " ")' samples.tsv | wc -l
}

@test "nginx's master stands for its workers" {
	need_command nginx
	need_command curl
	seq 50000 >page.txt
	cat >nginx.conf <<-EOF
		daemon off;
		pid $WORK/nginx.pid;
		worker_processes 2;
		events {}
		http {
			access_log off;
			gzip on;
			gzip_types text/plain;
			server { listen unix:$WORK/socket; root $WORK; }
		}
	EOF
	spawn nginx -p "$WORK" -c nginx.conf -e stderr
	MASTER=$PID
	wait_for has_children 2
	spawn curl -s --compressed --unix-socket socket 'http://localhost/page.txt?[1-1000000]' >/dev/null

	profile_master
	local all workers
	all=$(folded_sum . stacks.folded)
	# shellcheck disable=SC2046 # a list
	workers=$(samples_of $(pgrep -P "$MASTER"))
	assert_between "$workers" 100 1e6
	assert_between "$workers" "0.95 * $(grep -vc '^#' samples.tsv)" 1e6
	assert_between "$(folded_sum ';ngx_process_events_and_timers;' stacks.folded)" "0.9 * $all" "$all"
	assert_between "$(folded_sum ';ngx_http_output_filter;.*;deflate[; ]' stacks.folded)" "0.3 * $all" "$all"

	profile_master --children none
	assert_eq "$(folded_sum deflate stacks.folded)" 0
}

@test "PostgreSQL's postmaster stands for backends that were connected before the run" {
	local programs=(/usr/lib/postgresql/*/bin) bin backend all

	bin=${programs[-1]}
	[[ -x $bin/postgres ]] || skip "needs postgresql"
	install -d -o "$NOBODY" data
	"${AS_USER[@]}" "$bin/initdb" --no-sync --username=test --auth=trust data >/dev/null
	spawn "${AS_USER[@]}" "$bin/postgres" -D data -c listen_addresses= -k "$WORK/data" -c jit=off
	MASTER=$PID
	wait_for "$bin/pg_isready" -q -h "$WORK/data" -U test -d postgres
	echo 'SELECT sum(sqrt(n::numeric)) FROM generate_series(1, 20000) n' >query.sql
	spawn "$bin/pgbench" -n -T 60 -f query.sql -h "$WORK/data" -U test postgres >/dev/null 2>&1
	wait_for pgrep -P "$MASTER" -f 'test postgres .* SELECT' >backend
	backend=$(<backend)

	profile_master
	all=$(folded_sum . stacks.folded)
	assert_between "$(samples_of "$backend")" 100 1e6
	assert_between "$(folded_sum ';PostgresMain;.*;standard_ExecutorRun[; ]' stacks.folded)" "0.8 * $all" "$all"
	assert_between "$(folded_sum ';numeric_sqrt[; ]' stacks.folded)" "0.2 * $all" "$all"
	grep -E " $backend +postgres +postgres: test postgres \[local\]" processes.txt

	profile_master --children new
	assert_eq "$(samples_of "$backend")" 0

	# Six clients want one row, and each holds it for 5 ms.
	end_process "$PID" TERM
	"$bin/psql" -q -h "$WORK/data" -U test -c 'CREATE TABLE hot AS SELECT 0 AS n' postgres
	printf '%s\n' 'BEGIN;' 'UPDATE hot SET n = n + 1;' '\sleep 5 ms' 'END;' >update.sql
	spawn "$bin/pgbench" -n -c 6 -T 60 -f update.sql -h "$WORK/data" -U test postgres >/dev/null 2>&1
	wait_for pgrep -P "$MASTER" -f 'UPDATE waiting'
	"$OPFS" run -q -e wall -p "$MASTER" -d 1 --only function=PostgresMain --report top -o top.txt
	cat top.txt
	assert_eq "$(awk '!/^#/ { print $4, $6; exit }' top.txt)" "lock ProcSleep"
}
