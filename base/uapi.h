/*
 * Constants that the kernel's headers lack on older systems, such as Ubuntu 22.04's of Linux 5.15.
 */
#pragma once

#include <linux/magic.h>
#include <linux/perf_event.h>

/* Linux 5.17 */
#ifndef FUSE_SUPER_MAGIC
#define FUSE_SUPER_MAGIC 0x65735546
#endif

/* Linux 6.0. It is an enumerator there, which #ifndef cannot see. */
#define PERF_FORMAT_LOST (1U << 4)
