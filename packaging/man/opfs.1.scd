opfs(1) "oprofilefs"

# NAME

opfs - profile a command, a service or a machine

# SYNOPSIS

*opfs run*|*stat* [_option_...] [*--*] _command_ [_arg_...]

*opfs run*|*stat* [_option_...] *-p* _pids_ | *--cgroup* _path_ | *-a*

*opfs stacks* [_option_...] *-p* _pids_ | *--cgroup* _path_ | *-a*

*opfs report* [_option_...] _file_...

*opfs diff* [_option_...] _old_ _new_

*opfs check*

*opfs list* [*--mount* _dir_]

*opfs save*|*load* [*--mount* _dir_] [_file_]

*opfs share* _name_ *--cgroup* _path_ [_option_...]

*opfs push* [_option_...] _url_|_directory_

*opfs legacy* [_option_...] _command_ [_arg_...]

*opfs decode* [_option_...] [_file_]

*opfs* [_command_] *--help*

*opfs --version*

# DESCRIPTION

A front end that works through the files of *oprofilefs*(1). *run*, *stat*,
*stacks*, *list* and *push* use a private mount that nothing else sees and that
ends with them. *report* and *diff* need no mount. The other commands use
_/dev/oprofile_.

# RUN AND STAT

*run* samples and shows where the time went; *stat* counts events. Both cover a
command from its first instruction, with its children. Given a target, they
cover that instead: while the command runs, or else until Ctrl-C.

With a command the report goes to standard error, so that the command's output
stays its own. Without one it goes to standard output.

*-p*, *--pid* _pids_
	These processes, with their threads and children.

*--children* _which_
	Which descendants of *-p* or the command count: *all* (the default), those
	started during the run (*new*), or *none*.

*-G*, *--cgroup* _path_
	This cgroup, with those below it.

*-a*, *--all-cpus*
	The whole machine.

*-C*, *--cpu* _list_
	Only on these CPUs, such as 0-3,8.

*-d*, *--duration* _seconds_
	Stop profiling after this long. A command still runs to its end.

*-e*, *--event* _events_
	Up to 8, separated by commas or given one by one. The endings *:u*, *:k* and
	*:p* mean user mode, kernel mode and precise, as in *perf*(1).
	*{*_a_*,*_b_*}* is a group, counted at the same instants; with *:S* after it,
	only _a_ samples, and reports have a column for _b_.

*--filter* _filter_
	For the tracepoints of the last *-e*, in the kernel's syntax.

*-b*, *--branch-any*; *-j*, *--branch-filter* _kinds_
	Keep the CPU's branch stack, or only such branches as *call*, *return* or
	*cond*. *--report branches* ranks them.

*-r*, *--repeat* _n_
	*stat* only: run the command _n_ times, and print means and their errors.

*-I*, *--interval-print* _ms_
	*stat* only: also print the counts of every interval.

*-F*, *--freq* _hz_
	Samples a second (999).

*-c*, *--count* _n_
	One sample every _n_ events.

*--depth* _n_
	Callers to keep (256); 0 keeps none. *-g* is accepted, and changes nothing.

*--call-graph* *auto*|*fp*|*dwarf*[,_bytes_]
	How to unwind.

*--set* _path_*=*_value_
	Write any other setting.

*--mount* _dir_
	Use a new instance on this mount. If _dir_ is an instance, use it, discard
	its last results, and put its settings back afterwards.

*-o*, *--output* _file_
	Write _file_ in place of the report; may be repeated. The ending names the
	format: *.html* (all in one page), *.svg* (flame graph), *.pb.gz* (pprof), *.folded*, *.txt* (the
	report), *.prom* (metrics), *.tsv* (every sample) or *.data* (every sample,
	for *perf* and for replay). *-o -* prints the report on standard output.

*--report* _name_
	*top* (the default), *tree*, *callers*, *source*, *timeline*, *processes*,
	*threads*, *images*, *cgroups*, *lines*, *memory*, *branches*, *fields/*_name_,
	*folded* or *summary*.

*--only* _key_*=*_value_
	Show only the samples of this *function*, *process*, *thread*, *image*,
	*cgroup* or *time* (_from_*-*_to_, in seconds), or those *without* this
	function. *field.*_name_ chooses by a tracepoint's field. A value is a name, an
	id or a pattern with \* and ?. May be repeated.

*--source*
	Put source text into *.html* and *.pb.gz*.

*-q*, *--quiet*
	With *-o*, print nothing: neither the names, nor what the profile misses.

# STACKS

Prints every thread of the targets as it is now: its state, its system call, and
its kernel, native and language frames with their lines. No thread is stopped or
signalled. A thread that waits for a pthread mutex is shown with the holder, and
a cycle of them as a deadlock. Threads with the same stack share a block, and
lines that start with *#* say what is missing.

*-p*, *--cgroup*, *--children*, *--set* and *--mount* are as for *run*.

*-a*, *--all*
	Every process of the machine.

# REPORT AND DIFF

*report* shows pprof files, from *opfs run -o* _file_*.pb.gz* or from any other
program, and *.data* files; several are summed. It takes *--report*, *--only*, *--source*, *-q* and
*-o*, but not the endings *.prom*, *.tsv* and *.data*.

*diff* lists functions by how much their own time changed from _old_ to _new_.
It takes *--only*, *-q*, and *-o* with *.svg* or *.txt*.

*--sample-type* _name_
	Which event of a *.data* file to show, or which values of another program's
	profile, such as alloc\_space.

*--trust-paths*
	Also read source files that not everyone may read. The profiled program chose
	their paths, so look at the result before you send it on.

# CHECK

Tries each kind of event on work whose counts are known, and prints *ok*, *no*
with the cause and the way out, or *WRONG*. Exits with 1 if a result is wrong,
or if nothing can be profiled.

# LIST

Prints the events that work on this machine: a name, a tab, and a description.

# SAVE AND LOAD

*save* writes every setting of one instance as in *oprofilefs.conf*(5), to
_file_ or standard output. *load* applies all the lines of _file_, or none.
*--mount* _dir_ names the mount or instance.

# SHARE

Makes an instance that sees one cgroup, and prints the Docker, Podman and
Kubernetes lines that mount it. It warns if the cgroup holds processes more
privileged than the user.

*--cgroup* _path_
	The cgroup.

*--user* _user_[:_group_]
	Hand the instance to this user.

*--kernel*
	Let it see the names of kernel functions.

*--events* *software*|*hardware*
	The events that it may use.

*--max-rate* _n_, *--max-memory* _bytes_, *--max-symbol-memory* _bytes_
	Its caps on samples a second for each CPU, on memory, and on the memory for
	symbol tables, unwind tables and perf maps.

*--save*, *--config* _file_
	Also record it in _/etc/oprofilefs.conf_, or in _file_, for restarts.

*--remove*
	Remove the instance, and with *--save* or *--config* its record.

*--mount* _dir_
	The mount.

# PUSH

Profiles the whole machine with *cpu-clock* at 99 samples a second until stopped.
Sends each interval's pprof to a Grafana Pyroscope server, in parts that fit its
default limits, or keeps it in a directory. It takes the options of *run* from *-p* to *--mount*, and these:

*-i*, *--interval* _seconds_
	The length of an interval (15).

*--name* _name_
	The service's name, and the start of file names (oprofilefs).

*--metrics* _file_
	Rewrite _file_ at each interval, for node_exporter's textfile collector.

*--keep* _n_
	Intervals to keep in the directory (240).

*--label* _key_*=*_value_
	A label beside *host* and *cgroup*; may be repeated.

*--series* _n_
	This machine's share of the server's active series (500). Beyond it, the
	thread, process and cgroup labels of new samples read [other].

*--token-file* _file_
	A bearer token, read anew for each request.

*--user* _name_
	Basic authentication, with the token as the password.

*--tenant* _id_
	Sent as X-Scope-OrgID.

*--ca-file* _file_
	Trust these certificates, not the system's.

*--cert* _file_, *--key* _file_
	A client certificate and its key.

*--allow-http*
	Send the token to another machine without TLS.

*--timeout* _seconds_
	For one request, and for the queue at the end (10).

*--queue* _n_
	Profiles that may wait (120). Beyond it the oldest is dropped.

*--resend*
	Also repeat a request that was sent whole and got no answer. It may then
	count twice.

# LEGACY AND DECODE

*legacy* runs *opcontrol*, another of OProfile's tools, or a script that calls
them. It mounts _/dev/oprofile_ if need be, until *opcontrol --deinit*.

*-t*, *--timer*
	Sample by the timer, even where the CPU has counters.

*-s*, *--software*
	Offer four counters of software events in place of the CPU's.

*decode* prints a stream of *buffer_format=oprofile* as text.

*-m*, *--mount* _dir_
	The instance that made the stream, which knows the names of its files.

*-b*, *--branch-target*
	The stream was made with _ibs_op/branch_target_ set.

# ENVIRONMENT

*OPFS_TOKEN*
	The token for *push*, unless *--token-file* is given.

*TMPDIR*
	Where an ordinary user's private mount stands for a moment.

# EXIT STATUS

2 for a bad command line. *run* and *stat* give the command's status, or 125 if
profiling failed, 126 if the command could not be run, and 127 if it was not
found. The others give 1 for a failure, and *push* also if a profile was lost.
Once told to end, *run*, *stat* and *push* give up on a daemon that answers
nothing for 5 seconds.

# EXAMPLES

```
opfs run -o flame.svg -- make
opfs run -p "$(pidof nginx)" -d 10
opfs stacks -p "$(pidof java)"
opfs stat -e page-faults,context-switches -- ./server --check
opfs share web --cgroup /system.slice/web.service --user www-data
```

# SEE ALSO

*oprofilefs*(1), *oprofilefs.conf*(5), _/usr/share/doc/oprofilefs/docs/_
