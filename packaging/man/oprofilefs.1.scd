oprofilefs(1) "oprofilefs"

# NAME

oprofilefs - Linux profiling as a filesystem

# SYNOPSIS

*oprofilefs* [*-f*] [*-o* _option_[,_option_...]] _dir_

# DESCRIPTION

Mounts a profiler on _dir_, which is made if need be, and returns once the mount
answers. Each setting is a file that holds one value, and each result is a file
to read. The daemon ends with its last mount, or on SIGTERM.

Root can profile the whole machine. An ordinary user mounts through
*fusermount3*(1), and profiles their own processes.

Where capabilities are dropped, as in a container, root needs *CAP_SYS_ADMIN* to mount,
*CAP_SYS_PTRACE* to name the code of other users' processes, and *CAP_DAC_READ_SEARCH* to read
their private files. An error or a note names the one that is missing.

# OPTIONS

*-f*, *--foreground*
	Stay in the foreground.

*-o config=*_file_
	Apply the settings, and make the instances, of an *oprofilefs.conf*(5).

*-o legacy*
	Behave as the original kernel driver did, for OProfile's own tools.

*-o legacy=timer*, *-o legacy=software*
	The same, with a timer or software events in place of the CPU's counters.

*-o pmu=*_name_
	Encode events for another CPU model, as libpfm4 names it. They cannot be
	started.

*-o ready_fd=*_n_
	Write one byte to descriptor _n_, and close it, once the mount answers.

*-o replay=*_file_
	Take samples from a _perf.data_ recording, not from this machine;
	or show a pprof file.

*--files*
	Describe every file.

*--help*, *--version*
	Print that, and exit.

# FILES

These are the main ones below _dir_. _README_ there is a short guide, and
_/usr/share/doc/oprofilefs/docs/files.md_ lists them all.

_0/_ to _7/_
	Counters, each with _event_, _count_, _enabled_, _value_ and _profile/_.

_enable_
	1 starts a run and 0 stops it.

_pids_, _cgroup_, _cpus_
	What to profile; *all* by default.

_children_
	Which descendants of _pids_ count: *all*, *new* or *none*.

_backtrace_depth_
	Callers kept for each sample.

_buffer_
	Every sample, one a line. Reading drains it.

_profile/_
	_top_, _flamegraph.svg_, _pprof_, _folded_ and more, of the run so far.

_summary_, _metrics_
	Counts and warnings, for a person and for Prometheus.

_events_
	The events that work on this machine.

_error_
	Why a write was refused.

_instances/_, _limits/_
	Further profilers, made by *mkdir*, and what confines them.

# ENVIRONMENT

*DEBUGINFOD_URLS*
	Servers to download debug files from, by a process without privileges, and
	never for a confined instance. Root's cache is below _/var/cache/oprofilefs_,
	or below *DEBUGINFOD_CACHE_PATH*.

# EXAMPLE

```
oprofilefs /dev/oprofile && cd /dev/oprofile
echo cpu-clock > 0/event; echo 1 > 0/enabled
echo 1 > enable; sleep 5; echo 0 > enable
cat profile/top
```

# SEE ALSO

*opfs*(1), *oprofilefs.conf*(5), *mount.oprofilefs*(8), *perf_event_open*(2)
