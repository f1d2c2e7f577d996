/*
 * Follows threads through the scheduler's tracepoints, for wall and off-cpu. A wait that is drawn
 * gets a sample and a record of each change. One that is not goes into its thread's ledger, and if
 * it is short, only into a sum. The thread's run queue is locked at each switch and wake-up, so no
 * two programs use a ledger, or a CPU's buffer, at once.
 */
#define IN_FIRST_NAMESPACE true
#include "sources/bpf/scheduler_abi.h"

struct cpu_state {
	struct op_bpf_wait wait;
	__u64 last_woken; /* these two are tasks' addresses */
	__u64 last_incoming;
};

#define BUFFER_EXTRA struct cpu_state cpu
#include "sources/bpf/stack.bpf.h"
#include "sources/bpf/targets.bpf.h"
#include "sources/bpf/tracing.bpf.h"
#include "sources/bpf/waits.bpf.h"

#define PF_EXITING 0x4
#define TASK_DEAD 0x80

OP_BPF_ARRAY(scheduler, struct op_bpf_scheduler, BPF_F_MMAPABLE);

/* Each CPU's event for the samples of waits, to which the kernel adds registers and callers. */
struct op_bpf_events samples SEC(".maps");

struct thread {
	__u32 pid;
	__u32 tid;
};

/* A read takes a helper's call, so the ids are read together where they are neighbours. */
static __always_inline struct thread read_ids(struct task_struct *task)
{
	__u32 ids[2];

	if (bpf_core_field_offset(task->tgid) != bpf_core_field_offset(task->pid) + sizeof(ids[0]))
		return (struct thread){ BPF_CORE_READ(task, tgid), BPF_CORE_READ(task, pid) };
	bpf_core_read(ids, sizeof(ids), &task->pid);
	return (struct thread){ .pid = ids[1], .tid = ids[0] };
}

static __always_inline struct op_bpf_scheduler *shared_state(void)
{
	return op_bpf_only_entry(&scheduler);
}

static __always_inline bool is_target(const struct op_bpf_scheduler *shared, __u32 pid)
{
	return pid && (!shared->has_targets || op_bpf_targets_have(&shared->targets, pid));
}

static __always_inline struct op_bpf_ledger *ledger_of(struct op_bpf_scheduler *shared, __u32 tid)
{
	struct op_bpf_ledger *ledger = shared->owners[tid % OP_BPF_LEDGERS] == tid
	                                       ? &shared->ledgers[tid % OP_BPF_LEDGERS]
	                                       : NULL;

	/* Otherwise callers test the owner again, which the verifier cannot tie to the pointer. */
	barrier_var(ledger);
	return ledger;
}

/* A record that does not fit is left to count as lost, since the profile's times suffer. */
static __always_inline void send(void *context, struct thread thread, enum op_bpf_change_kind kind,
                                 const void *content, __u32 size)
{
	struct buffer *buffer = op_bpf_of_this_cpu(&buffers);

	if (!buffer)
		return;
	struct op_bpf_record *record = &buffer->record;
	struct op_bpf_change *change = (void *)buffer->bytes;

	change->pid = thread.pid;
	change->tid = thread.tid;
	change->kind = kind;
	if (size)
		__builtin_memcpy(&change->wait, __builtin_assume_aligned(content, 8), size);
	*record = (struct op_bpf_record){
		.magic = OP_BPF_MAGIC,
		.size = offsetof(struct op_bpf_change, wait) + size,
		.kind = OP_BPF_RECORD_SCHEDULING,
	};
	bpf_perf_event_output(context, &output, BPF_F_CURRENT_CPU, &record->magic,
	                      sizeof(*record) - sizeof(record->raw_size) +
	                              offsetof(struct op_bpf_change, wait) + size);
}

static __always_inline void send_sums(void *context, struct thread thread, struct op_bpf_sums *sums)
{
	if (!sums->until)
		return;
	send(context, thread, OP_BPF_SUMMED, sums, sizeof(*sums));
	/* The barrier lets the daemon see that its copy of the rest may be torn. */
	__sync_lock_test_and_set(&sums->until, 0);
	__builtin_memset(sums->sites, 0, sizeof(sums->sites));
}

/* Returns NULL if another thread has the ledger. Every change of this one is then sent. */
static __always_inline struct op_bpf_ledger *claim_ledger(struct op_bpf_scheduler *shared,
                                                          __u32 tid)
{
	__u64 *owner = &shared->owners[tid % OP_BPF_LEDGERS];

	if (!*owner)
		__sync_val_compare_and_swap(owner, 0, tid);
	return ledger_of(shared, tid);
}

static __always_inline void give_up_ledger(void *context, struct op_bpf_scheduler *shared,
                                           struct thread thread)
{
	struct op_bpf_ledger *ledger = ledger_of(shared, thread.tid);

	if (!ledger)
		return;
	send_sums(context, thread, &ledger->sums);
	ledger->wait.left_at = 0;
	__sync_lock_test_and_set(&shared->owners[thread.tid % OP_BPF_LEDGERS], 0);
}

/*
 * Returns whether the wait is drawn, and then leaves it in the buffer. The verifier goes through a
 * global function once, and its frame is not below the walkers', where the kernel allows little.
 */
__attribute__((noinline)) int op_leave(struct bpf_raw_tracepoint_args *context, __u64 now)
{
	struct op_bpf_scheduler *shared = shared_state();
	struct buffer *buffer = op_bpf_of_this_cpu(&buffers);
	struct task_struct *task = bpf_get_current_task_btf();
	const struct thread thread = { task->tgid, task->pid };
	const __u32 state = ((struct task_struct___waits *)task)->__state;
	const bool is_exiting = task->flags & PF_EXITING;

	if (!shared || !buffer)
		return false;
	if (is_exiting)
		give_up_ledger(context, shared, thread);
	if (state & TASK_DEAD)
		return false;
	const struct wait_draw draw = draw_wait(task, state, now);
	struct op_bpf_ledger *ledger =
		draw.is_drawn || is_exiting ? NULL : claim_ledger(shared, thread.tid);
	struct op_bpf_wait *wait = ledger ? &ledger->wait : &buffer->cpu.wait;

	*wait = (struct op_bpf_wait){
		.left_at = now,
		.site = draw.site,
		.pc = draw.pc,
		.odds = draw.odds,
		.is_preempted = context->args[0] || !state,
	};
	if (ledger) {
		ledger->pid = thread.pid;
		ledger->cpu = bpf_get_smp_processor_id();
	} else if (!draw.is_drawn) {
		send(context, thread, OP_BPF_LEFT, wait, sizeof(*wait));
	}
	return draw.is_drawn;
}

__attribute__((noinline)) int op_copy_stack(struct bpf_raw_tracepoint_args *context)
{
	struct buffer *buffer = op_bpf_of_this_cpu(&buffers);

	if (buffer && config.copies_stacks)
		copy_stack(context, buffer, output_event(), bpf_get_current_task_btf());
	return 0;
}

static __always_inline void sample_wait(struct bpf_raw_tracepoint_args *context,
                                        struct thread thread)
{
	struct buffer *buffer = op_bpf_of_this_cpu(&buffers);
	__u32 nothing = 0;

	if (!buffer)
		return;
	buffer->cpu.wait.hands_over = buffer->cpu.last_woken == context->args[2];
	op_copy_stack(context);
	call_walkers(context);
	bpf_perf_event_output(context, &samples, BPF_F_CURRENT_CPU, &nothing, sizeof(nothing));
	send(context, thread, OP_BPF_LEFT, &buffer->cpu.wait, sizeof(buffer->cpu.wait));
}

/* Returns NULL if the list is full of other sites. */
static __always_inline struct op_bpf_site_sum *find_sum(struct op_bpf_sums *sums, __u64 site)
{
	for (int i = 0; i < OP_BPF_SUMMED_SITES; i++)
		if (sums->sites[i].site == site || !sums->sites[i].site)
			return &sums->sites[i];
	return NULL;
}

static __always_inline void add_to_sums(void *context, struct thread thread,
                                        struct op_bpf_ledger *ledger, __u64 now)
{
	const struct op_bpf_wait *wait = &ledger->wait;
	const __u64 woken_at = wait->is_preempted ? wait->left_at : wait->woken_at ?: now;
	struct op_bpf_sums *sums = &ledger->sums;
	struct op_bpf_site_sum *sum = find_sum(sums, wait->site);

	if (!sum || !sums->until || now - sums->since > OP_BPF_SUMS_NS) {
		send_sums(context, thread, sums);
		sums->since = wait->left_at;
		sum = sums->sites;
	}
	sum->site = wait->site;
	sum->blocked_ns += woken_at - wait->left_at;
	sum->runnable_ns += now - woken_at;
	sums->until = now;
}

__attribute__((noinline)) int op_return(struct bpf_raw_tracepoint_args *context, __u32 pid,
                                        __u32 tid, __u64 now)
{
	struct op_bpf_scheduler *shared = shared_state();
	const struct thread thread = { pid, tid };
	struct op_bpf_ledger *ledger = shared ? ledger_of(shared, thread.tid) : NULL;

	if (!ledger || !ledger->wait.left_at) {
		send(context, thread, OP_BPF_RETURNED, NULL, 0);
		return 0;
	}
	if (now - ledger->wait.left_at > OP_BPF_SUMS_NS)
		send(context, thread, OP_BPF_RETURNED, &ledger->wait, sizeof(ledger->wait));
	else
		add_to_sums(context, thread, ledger, now);
	ledger->wait.left_at = 0;
	return 0;
}

SEC("raw_tp")
int op_on_switch(struct bpf_raw_tracepoint_args *context)
{
	struct op_bpf_scheduler *shared = shared_state();
	struct buffer *buffer = op_bpf_of_this_cpu(&buffers);

	if (!shared || !buffer || !shared->is_on)
		return 0;
	buffer->cpu.last_incoming = context->args[2];

	const __u64 ids = bpf_get_current_pid_tgid();
	const struct thread incoming = read_ids((void *)context->args[2]);
	const bool leaves = is_target(shared, ids >> 32);
	const bool returns = is_target(shared, incoming.pid);

	if (!leaves && !returns)
		return 0;
	const __u64 now = bpf_ktime_get_ns();

	if (leaves && op_leave(context, now))
		sample_wait(context, (struct thread){ ids >> 32, ids });
	if (returns)
		op_return(context, incoming.pid, incoming.tid, now);
	return 0;
}

SEC("raw_tp")
int op_on_wakeup(struct bpf_raw_tracepoint_args *context)
{
	struct op_bpf_scheduler *shared = shared_state();
	struct buffer *buffer = op_bpf_of_this_cpu(&buffers);
	const struct thread thread = read_ids((void *)context->args[0]);

	if (buffer)
		buffer->cpu.last_woken = context->args[0];
	if (!shared || !shared->is_on || !is_target(shared, thread.pid))
		return 0;
	struct op_bpf_ledger *ledger = ledger_of(shared, thread.tid);

	if (!ledger || !ledger->wait.left_at)
		send(context, thread, OP_BPF_WOKEN, NULL, 0);
	else if (!ledger->wait.woken_at)
		ledger->wait.woken_at = bpf_ktime_get_ns();
	return 0;
}

SEC("raw_tp")
int op_on_new_task(struct bpf_raw_tracepoint_args *context)
{
	struct op_bpf_scheduler *shared = shared_state();

	if (shared)
		pass_on_mark(&shared->targets, context);
	return 0;
}

/*
 * Some sandboxes' kernels fire no tracepoint while their own tasks run, and so none for the switch
 * from one of those. The thread that came in is found at the next tick, or it would seem to wait.
 */
SEC("raw_tp")
int op_on_timer(struct bpf_raw_tracepoint_args *context)
{
	struct op_bpf_scheduler *shared = shared_state();
	struct buffer *buffer = op_bpf_of_this_cpu(&buffers);
	const __u64 task = bpf_get_current_task();

	if (!shared || !buffer || !buffer->cpu.last_incoming || buffer->cpu.last_incoming == task)
		return 0;
	const __u64 ids = bpf_get_current_pid_tgid();

	buffer->cpu.last_incoming = task;
	if (shared->is_on && is_target(shared, ids >> 32))
		op_return(context, ids >> 32, ids, bpf_ktime_get_ns());
	return 0;
}
