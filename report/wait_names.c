#include "report/wait_names.h"

#include <string.h>

#include "report/format.h"

/* Each list is of names with blanks between. One that ends in * stands for all that begin so. */

/* A snapshot lacks the scheduler's own functions, so their callers are here too. */
static const char *const kernel_kinds[OP_WAIT_KINDS] = {
	[OP_WAIT_FUTEX] = "futex_wait* __futex_wait futex_do_wait",
	[OP_WAIT_POLL] = "ep_poll do_epoll_wait do_sys_poll do_select",
	[OP_WAIT_LOCK] = "__mutex_lock* rwsem_down_* rt_mutex_slowlock* percpu_rwsem_wait "
			 "futex_lock_pi locks_lock_inode_wait fcntl_setlk",
	[OP_WAIT_DISK] = "io_schedule io_schedule_timeout folio_wait_bit* wait_on_page_bit* "
			 "folio_wait_writeback* __wait_on_buffer bit_wait_io submit_bio_wait "
			 "blk_io_schedule jbd2_log_wait_commit balance_dirty_pages "
			 "wb_wait_for_completion xlog_wait_on_iclog vfs_fsync_range do_fsync",
	[OP_WAIT_NETWORK] = "sk_wait_data sk_stream_wait_* inet_csk_accept __inet_stream_connect "
			    "__skb_wait_for_more_packets sock_alloc_send_pskb unix_wait_for_peer "
			    "unix_stream_data_wait unix_stream_read_generic",
	[OP_WAIT_PIPE] =
		"pipe_read pipe_write anon_pipe_read anon_pipe_write pipe_wait_* fifo_open",
	[OP_WAIT_SLEEP] = "do_nanosleep hrtimer_nanosleep* msleep*",
	[OP_WAIT_CHILD] = "do_wait kernel_wait4 kernel_waitid wait_for_vfork_done",
	[OP_WAIT_STOPPED] = "do_signal_stop ptrace_stop do_freezer_trap __refrigerator",
};

/* Of the C library, without the prefixes of its aliases. These serve where the kernel is hidden. */
static const char *const libc_kinds[OP_WAIT_KINDS] = {
	[OP_WAIT_FUTEX] = "futex_wait futex_abstimed_wait* pthread_cond_* sem_wait sem_timedwait "
			  "sem_clockwait pthread_join pthread_clockjoin_ex pthread_barrier_wait",
	[OP_WAIT_POLL] = "poll ppoll select pselect epoll_wait epoll_pwait*",
	[OP_WAIT_LOCK] = "lll_lock_wait* pthread_mutex_* pthread_rwlock_* flock lockf",
	[OP_WAIT_DISK] = "fsync fdatasync sync syncfs msync sync_file_range",
	[OP_WAIT_NETWORK] = "accept accept4 connect recv recvfrom recvmsg recvmmsg send sendto "
			    "sendmsg sendmmsg",
	[OP_WAIT_SLEEP] = "nanosleep clock_nanosleep usleep sleep",
	[OP_WAIT_CHILD] = "wait wait3 wait4 waitid waitpid vfork",
};

/* Runtimes' functions that wait for one thing, through a futex. */
static const char runtime_locks[] =
	"take_gil ObjectMonitor::enter* java.util.concurrent.locks.ReentrantLock.lock* "
	"java.util.concurrent.locks.ReentrantReadWriteLock$ReadLock.lock* "
	"java.util.concurrent.locks.ReentrantReadWriteLock$WriteLock.lock* "
	"std::sys::sync::mutex::* std::sys::sync::rwlock::* runtime.lock2";
static const char *const runtime_kinds[OP_WAIT_KINDS] = {
	[OP_WAIT_LOCK] = runtime_locks,
	[OP_WAIT_SLEEP] = "java.lang.Thread.sleep*",
};

/* PostgreSQL waits for everything on a latch or a semaphore. */
static const char postgres_means[] = "WaitEventSetWait* WaitLatch* PGSemaphoreLock pg_usleep";
static const char *const postgres_kinds[OP_WAIT_KINDS] = {
	[OP_WAIT_LOCK] = "ProcSleep LWLockAcquire* LWLockWaitForVar",
	[OP_WAIT_NETWORK] = "secure_read secure_write",
};

static const char system_images[] =
	"libc.so* libc-2* libpthread* librt.so* librt-2* ld-* libstdc++* libc++* libgcc_s* "
	"libgomp* "
	"libuv.so* libevent* libaio* liburing* libjvm.so libjava.so libnio.so libnet.so [vdso]";
/* What a static program has of the C library, beside the names above. */
static const char libc_means[] =
	"read write readv writev pread* pwrite* open open64 openat close ioctl fcntl* syscall "
	"pause "
	"sigsuspend sigwait sigtimedwait sched_yield syscall_cancel* internal_syscall_cancel "
	"syscall_cp* timedwait* new_sem_wait* do_futex_wait lll_*";
static const char standard_libraries[] =
	"std::* <std::* core::* __gthread_* uv__* runtime.* syscall.* internal/* os.(* net.(* "
	"java.* jdk.* sun.*";
static const char scheduler[] = "schedule* __schedule* preempt_schedule* io_schedule* "
				"__cond_resched* perf_* __perf_* ___perf_*";

static bool is_among(const char *list, const char *name, size_t size)
{
	for (size_t length; list && *list; list += length + (list[length] == ' ')) {
		length = strcspn(list, " ");
		const bool is_prefix = list[length - 1] == '*';

		if ((is_prefix ? size >= length - 1 : size == length) &&
		    memcmp(list, name, length - is_prefix) == 0)
			return true;
	}
	return false;
}

static bool is_listed(const char *list, const char *name)
{
	return is_among(list, name, strlen(name));
}

static enum op_wait_kind find_kind(const char *const *lists, const char *name, size_t size)
{
	for (enum op_wait_kind kind = 0; kind < OP_WAIT_KINDS; kind++)
		if (is_among(lists[kind], name, size))
			return kind;
	return OP_WAIT_OTHER;
}

/* Leaves out a compiler's suffix, as .isra.0 is, and a symbol's version. */
static size_t plain_size(const char *name)
{
	return strcspn(name, ".@ ");
}

static const char *libc_name(const char *name)
{
	name += strspn(name, "_");
	if (op_starts_with(name, "GI_"))
		name += 3 + strspn(name + 3, "_");
	return op_starts_with(name, "libc_") ? name + strlen("libc_") : name;
}

static bool is_postgres(const struct op_symbolized_mapping *mapping)
{
	return strcmp(op_short_image(mapping->path), "postgres") == 0;
}

/* A program's own `connect` or `wait` says nothing, but names with two underscores are reserved. */
static bool may_be_libc(const struct op_symbolized_mapping *mapping, const char *function)
{
	return mapping->kind == OP_MAPPING_USER &&
	       (is_listed("__* pthread_*", function) ||
	        is_listed("libc.so* libc-2* libpthread* ld-musl*", op_short_image(mapping->path)));
}

const char *op_wait_kind_name(enum op_wait_kind kind)
{
	static const char *const names[OP_WAIT_KINDS] = {
		[OP_WAIT_OTHER] = "blocked",       [OP_WAIT_FUTEX] = "futex",
		[OP_WAIT_POLL] = "poll",           [OP_WAIT_LOCK] = "lock",
		[OP_WAIT_DISK] = "disk",           [OP_WAIT_NETWORK] = "network",
		[OP_WAIT_PIPE] = "pipe",           [OP_WAIT_SLEEP] = "sleep",
		[OP_WAIT_CHILD] = "child",         [OP_WAIT_STOPPED] = "stopped",
		[OP_WAIT_RUN_QUEUE] = "run-queue", [OP_WAIT_RUNNING] = "running",
	};

	return kind < OP_WAIT_KINDS ? names[kind] : "-";
}

enum op_wait_kind op_wait_kind_of(const struct op_symbolized_mapping *mapping, const char *function)
{
	if (mapping->kind == OP_MAPPING_KERNEL)
		return find_kind(kernel_kinds, function, plain_size(function));
	if (may_be_libc(mapping, function))
		return find_kind(libc_kinds, libc_name(function), plain_size(libc_name(function)));
	if (is_postgres(mapping))
		return find_kind(postgres_kinds, function, plain_size(function));
	return find_kind(runtime_kinds, function, strlen(function));
}

bool op_waits_on_condition(const struct op_symbolized_mapping *mapping, const char *function)
{
	return may_be_libc(mapping, function) &&
	       op_starts_with(libc_name(function), "pthread_cond_");
}

bool op_is_python(const struct op_symbolized_mapping *mapping)
{
	const char *ending = strrchr(mapping->path, '.');

	return mapping->kind == OP_MAPPING_RUNTIME && (op_starts_with(mapping->path, "<frozen ") ||
	                                               (ending && strcmp(ending, ".py") == 0));
}

/* Whether a language's source file came with its interpreter. */
static bool is_standard_source(const char *path)
{
	return op_starts_with(path, "node:") || op_starts_with(path, "<internal:") ||
	       op_starts_with(path, "<frozen ") ||
	       (strstr(path, "/lib/python3") && !strstr(path, "-packages/")) ||
	       (strstr(path, "/lib/ruby/") && !strstr(path, "/gems/"));
}

enum op_waiter_rank op_waiter_rank_of(const struct op_symbolized_mapping *mapping,
                                      const char *function)
{
	const char *plain = libc_name(function);

	if (mapping->is_marker)
		return OP_WAITER_MARKER;
	if (mapping->kind == OP_MAPPING_KERNEL)
		return is_listed(scheduler, function) ? OP_WAITER_SCHEDULER : OP_WAITER_KERNEL;
	if (is_listed(standard_libraries, function))
		return OP_WAITER_LIBRARY;
	if (mapping->kind == OP_MAPPING_RUNTIME)
		return is_standard_source(mapping->path) ? OP_WAITER_LIBRARY : OP_WAITER_LANGUAGE;
	if (is_listed(system_images, op_short_image(mapping->path)) ||
	    is_among(libc_means, plain, plain_size(plain)) ||
	    find_kind(libc_kinds, plain, plain_size(plain)) ||
	    (is_postgres(mapping) && is_listed(postgres_means, function)))
		return OP_WAITER_LIBRARY;
	return OP_WAITER_PROGRAM;
}
