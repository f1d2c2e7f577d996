mount.oprofilefs(8) "oprofilefs"

# NAME

mount.oprofilefs - mount the profiling filesystem

# SYNOPSIS

*mount -t oprofilefs* [*-o* _options_] *oprofilefs* _dir_

*mount.oprofilefs* _source_ _dir_ [*-fnsv*] [*-o* _options_]

# DESCRIPTION

*mount*(8) runs this helper for the type *oprofilefs*. It starts
*oprofilefs*(1) on _dir_, which is made if need be, and returns once the mount
answers. _source_ is ignored; write *oprofilefs*, so that *mount -a* knows the
mount again.

# OPTIONS

*-o* _options_
	Those of *oprofilefs*(1). Generic ones, such as *defaults*, *noauto*,
	*nofail*, *nosuid* and *x-systemd.\**, change nothing. *ro* and *remount* are
	refused.

*-f*
	Do everything but mount.

*-v*
	Say which options are passed on.

*-n*, *-s*
	Accepted and ignored.

*--help*, *--version*
	Print that, and exit.

# EXIT STATUS

0 on success, 1 for a bad call, and 32 if the mount failed.

# EXAMPLE

A line of _/etc/fstab_:

```
oprofilefs /dev/oprofile oprofilefs nofail 0 0
```

# SEE ALSO

*oprofilefs*(1), *fstab*(5), *mount*(8)
