oprofilefs.conf(5) "oprofilefs"

# NAME

oprofilefs.conf - saved settings of the profiling filesystem

# SYNOPSIS

_/etc/oprofilefs.conf_

# DESCRIPTION

*oprofilefs -o config=*_file_ applies such a file when it mounts, and the
systemd unit does so with _/etc/oprofilefs.conf_. *opfs save* writes the same
format, and *opfs load* reads it.

Each line is _path_*=*_value_: a file below the mount, and what to write to it.
Blank lines and lines that start with *#* are passed over. Blanks round the path
and the value, CR LF and a byte order mark make no difference. There is no
quoting, and no comment after a value.

A path may not come twice with different values, or hold *..* or start with
*/*. The file is UTF-8, and at most 1 MiB.

With *config=*, a path under *limits/*_name_*/* or *instances/*_name_*/* makes
that instance. *opfs share --save* records instances in this way.

# EXAMPLE

```
backtrace_depth=64
limits/web/cgroup=/system.slice/web.service
limits/web/owner=33:33
instances/web/0/enabled=1
```

# SEE ALSO

*oprofilefs*(1), *opfs*(1)
