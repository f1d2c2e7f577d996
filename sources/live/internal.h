/* What the parts of the live source share. */
#pragma once

#include "base/fd_table.h"
#include "base/table.h"
#include "base/vector.h"
#include "pmu/uprobe_event.h"
#include "sources/bpf/pairing.h"
#include "sources/bpf/sampler.h"
#include "sources/bpf/scheduler_abi.h"
#include "sources/bpf/target_clock.h"
#include "sources/group_reads.h"
#include "sources/live/dither.h"
#include "sources/live/live.h"
#include "sources/live/paths.h"
#include "sources/live/ring.h"
#include "sources/live/task_events.h"
#include "sources/readers/readers.h"

/* For an event that follows its task to every CPU: -1 to perf_event_open. */
#define OP_ANY_CPU UINT32_MAX

enum op_role {
	OP_ROLE_SIDEBAND, /* forks, execs and mappings */
	OP_ROLE_EVSEL,    /* a counter's event */
	OP_ROLE_SWITCHES, /* for off-cpu */
	OP_ROLE_WAKEUPS,  /* for off-cpu */
	/* Always runs: how long the targets' hardware events could have, given counters. */
	OP_ROLE_CLOCK,
	OP_ROLE_CANARY,       /* its time stops for good when its CPU goes offline */
	OP_ROLE_GROUP_READER, /* reads a shared group at each context switch */
	OP_ROLE_PATHS,        /* carries the paths of system calls */
	OP_ROLE_COVERAGE,     /* tells which of a cgroup's threads have the events of task scope */
	OP_ROLE_DOORBELL,     /* wakes the run's thread for side-band records */
	OP_ROLE_TASK_EVENTS,  /* see task_events.h */
};

enum op_scope {
	OP_SCOPE_TASK,
	OP_SCOPE_CGROUP,
	OP_SCOPE_CPU,
};

/* All zeroes for a channel that is in no group. */
struct op_channel_group {
	const struct op_evsel *leader;
	struct op_channel *members; /* the channels after the leader's, up to `end` */
	struct op_channel *end;
	bool is_shared; /* it counts for whole CPUs, though the run is for some tasks */
};

/* One kind of event, to be opened on each CPU, and for each thread if that is its scope. */
struct op_channel {
	struct perf_event_attr attr;
	const struct op_evsel *evsel;         /* NULL for dummies */
	const struct op_evsel_attr *pmu_attr; /* the same */
	enum op_role role;
	enum op_scope scope;
	struct op_channel_group group;
	bool writes;      /* to the ring of samples */
	bool counts;      /* its count is the counter's value */
	bool any_cpu;     /* one event a thread does for all CPUs */
	bool extra_timer; /* shares the rate and sample_type of the channel before it */
	bool has_bpf;
	bool samples_each_hit; /* and BPF could make the kernel drop some, which its count shows */
	enum op_bpf_hook hook; /* of its program; OP_BPF_HOOKS if it cannot have one */
	/*
	 * A twin copies more of the stack than its original, and is dormant until it replaces it.
	 */
	struct op_channel *original;
	bool dormant;
	bool replaced;
};

/* Whether its samples are a statistical choice, so that a moment's gap in them does no harm. */
static inline bool op_channel_is_paced(const struct op_channel *channel)
{
	return channel->evsel && (channel->evsel->class == OP_EVENT_CLOCK ||
	                          channel->evsel->class == OP_EVENT_HARDWARE);
}

static inline bool op_channel_is_member(const struct op_channel *channel)
{
	return channel->group.leader && channel->evsel != channel->group.leader;
}

struct op_live_event {
	const struct op_channel *channel;
	uint32_t cpu;
	int fd;
	int leader; /* or -1 */
	bool starts_on_exec;
	uint32_t tid; /* 0 unless its scope is a task */
	/* Holds the descriptors; NULL is the daemon's own. See op_live_visit. */
	struct op_fd_table *table;
};

struct op_doorbell {
	struct op_ring ring;
	uint64_t began_at; /* the end of the last gap */
	uint64_t records;  /* since then */
	uint64_t rang_at;
	uint64_t paused_until; /* or 0 */
};

struct op_live_cpu {
	struct op_ring samples;
	struct op_ring sideband;
	struct op_ring coverage;
	struct op_doorbell doorbell;
	uint64_t taken;        /* samples, lost and undrawn ones too, since reset_taken */
	uint64_t lost_told;    /* by the ring's own records */
	uint64_t refused_told; /* BPF's records that those have counted too */
	uint64_t dropped_told; /* samples inside other BPF code */
	uint64_t hits_read;    /* samples of channels that sample each hit */
	uint64_t hits_counted; /* by their events with BPF, once closed or stopped */
	uint64_t lost_closed;  /* as counted by events that have been closed */
	uint64_t closed_clock_ns;
	uint64_t clock_ns; /* scratch for op_live_read */
	uint64_t throttled_at[OP_COUNTERS];
	uint64_t since_redraw[OP_COUNTERS]; /* samples */
	uint64_t redrawn_at[OP_COUNTERS];
	uint32_t leaving_tid; /* `draw` belongs to its next context switch */
	struct op_wait_draw draw;
	uint64_t drawn_at;
	bool attached; /* has its events of cgroup and CPU scope */
};

enum {
	OP_MAX_CHANNELS = OP_COUNTERS * OP_EVSEL_ATTRS * 2 + OP_NUMBERED_COUNTERS + 10,
	OP_COVERAGE_CHANNEL = 1, /* its index, if there is one */
	OP_TARGET_BITS = 1 << 18,
	OP_LIVE_EXECS = 256,
};

/* An exec that has mapped nothing yet. */
struct op_live_exec {
	uint64_t time;
	uint32_t pid; /* or 0 */
	uint32_t cpu; /* of its exit */
	uint64_t exited_at;
	char comm[OP_COMM_MAX];
};

/* A thread that was seen in the cgroup. */
struct op_sighting {
	uint32_t tid;
	bool exited;
};

struct op_live_members {
	struct op_map covered; /* by tid */
	OP_VECTOR(struct op_sighting) sightings;
	uint64_t read_to; /* the time of the cgroup's latest record */
	bool lost_track;
};

/* See fork_storm.c. */
struct op_fork_storm {
	enum op_storm_stage {
		OP_STORM_OFF, /* the events stay where they are */
		OP_STORM_BEFORE_EXEC,
		OP_STORM_WATCHING,
		OP_STORM_SEEN,
		OP_STORM_ATTACHED, /* BPF passes marks on */
		OP_STORM_LISTED,   /* older processes have theirs */
		OP_STORM_CLOSING,  /* what is left on the tasks */
	} stage;
	uint32_t forks;
	uint64_t began_at;  /* those forks; later, BPF's marking */
	uint64_t marked_at; /* the last process that BPF had not marked */
	uint64_t moved_at;  /* or 0 */
	struct op_target_clock *clock;
};

struct op_live {
	struct op_source source;
	const struct op_pmu *pmu;
	struct op_live_plan plan;
	struct op_source_info info;

	struct op_channel channels[OP_MAX_CHANNELS]; /* the first is that of side-band records */
	size_t channel_count;
	const struct op_channel *writer; /* the first that writes samples, or NULL */
	bool has_ids;                    /* several do, so records carry their event's id */
	struct op_map channel_by_id;
	struct op_dither dithers[OP_COUNTERS];
	struct op_redraw {
		bool applies;    /* the counter has two timers on each CPU */
		bool found_worn; /* in this round */
		uint32_t next_cpu;
		uint64_t due; /* or 0 */
	} redraws[OP_COUNTERS];
	struct op_uprobe_event *uprobes[OP_COUNTERS];
	bool follows_members; /* a cgroup's run has channels of task scope */
	struct op_live_members members;
	struct op_group_reads group_reads;
	const struct op_channel *refused_member; /* why the last group did not open, or NULL */
	struct op_paths *paths;                  /* or NULL */
	struct op_task_events *task_events;      /* or NULL */
	const struct op_channel *task_events_channel;

	struct op_bpf_sampler *bpf;     /* NULL until it is needed */
	struct op_bpf_pairing *pairing; /* with `bpf`: one for each hook */
	struct op_channel bpf_output;   /* describes the records of its event; never opened */
	struct op_error no_bpf;
	uint32_t timer_tag;
	uint32_t tried_hooks;                /* as bits */
	struct op_live_scheduler *scheduler; /* NULL unless BPF traces it for wall or off-cpu */
	struct op_bpf_targets *marks;        /* with pids whose tasks have no events; or NULL */
	uint32_t living_target;              /* with that: the last that was seen to live */
	struct op_fork_storm storm;
	struct op_walkers walkers;
	struct op_readers *readers; /* NULL until they are needed */
	struct op_error no_readers;
	int reader_timer; /* or -1 */
	bool signals_readers;
	bool has_new_events;  /* since the signals were last switched */
	uint32_t copy_bytes;  /* of the stack, where BPF does not find its top */
	uint64_t twins_since; /* the time from which twins' samples count; 0 before */

	OP_VECTOR(struct op_live_event) events;
	OP_VECTOR(struct op_fd_table *) tables;
	uint64_t attached_late_at;
	size_t retire_at; /* with more events than this, those of exited tasks are closed */
	struct op_process_tree processes;
	struct op_live_exec execs[OP_LIVE_EXECS]; /* by pid's low bits */
	OP_VECTOR(struct op_live_exec) detached;  /* those of them that have lost their events */
	struct op_live_attached {
		uint64_t time;
		uint32_t pid;
	} attached_again_at[OP_LIVE_EXECS];
	uint64_t start_again_at;     /* or 0 */
	uint64_t start_pause;        /* that led up to it */
	size_t liveness_event_count; /* events before this one show that their tasks have gone */
	struct op_live_cpu *cpus;
	uint32_t cpu_end;
	size_t sideband_ring_bytes;
	bool has_doorbells;                /* or else the side-band rings wake at each record */
	struct op_channel *spare_doorbell; /* dormant, while the doorbells are on tasks; or NULL */
	uint64_t polls_until;              /* the end of the doorbells' latest pause */
	struct op_reading closed[OP_COUNTERS]; /* throttling, and the counts of closed events */

	int uevents; /* the kernel's count of device events, which hotplug raises; or -1 */
	char uevents_seen[24];
	uint64_t checked_at;
	uint64_t sideband_dropped; /* as counted by their events, once stopped */
	bool losses_read;
	bool started;
	bool stopped;

	/* With pids: each target and descendant has its bit here, by its pid's low bits. */
	uint64_t maybe_targets[OP_TARGET_BITS / 64];
	uint64_t targets_known_to; /* every fork up to this time has been seen */
	uint64_t scratch[OP_RECORD_MAX / 8];
};

/* What read(2) returns for every event. */
struct op_live_count {
	uint64_t value;
	uint64_t enabled_ns;
	uint64_t running_ns;
	uint64_t lost;
};

static inline bool op_live_samples_cpu(const struct op_live *live, uint32_t cpu)
{
	return !live->plan.cpus || op_cpuset_has(live->plan.cpus, cpu);
}

static inline bool op_live_follows_tasks(const struct op_live *live)
{
	return (live->plan.pid_count && !live->marks) || live->follows_members;
}

static inline bool op_live_may_be_target(const struct op_live *live, uint32_t pid)
{
	return live->maybe_targets[pid % OP_TARGET_BITS / 64] >> pid % 64 & 1;
}

static inline void op_live_note_target(struct op_live *live, uint32_t pid)
{
	live->maybe_targets[pid % OP_TARGET_BITS / 64] |= UINT64_C(1) << pid % 64;
	if (live->bpf)
		op_bpf_sampler_set_bystander(live->bpf, pid, false);
}

/* attrs.c: what to open. */
struct op_channel *op_live_add_channel(struct op_live *live, enum op_role role,
                                       enum op_scope scope);
int op_live_plan_channels(struct op_live *live, uint32_t cpu, struct op_error *err);
/* Sets what all channels share, once the last that samples has been added. */
int op_live_finish_channels(struct op_live *live, uint32_t cpu, struct op_error *err);

/* doorbell.c */
bool op_live_doorbells_fit_tasks(const struct op_live *live);
/* Comes before the side-band rings are read. Returns op_progress's `unannounced`. */
bool op_live_answer_doorbells(struct op_live *live, uint64_t now);
/* Takes the doorbells off the tasks, if they are there. Returns false if they must stay. */
bool op_live_move_doorbells(struct op_live *live);

/* fork_storm.c */

/* Follows the channels' plan. */
void op_live_plan_fork_storm(struct op_live *live);
/* Takes each side-band record that is queued. */
void op_live_watch_forks(struct op_live *live, const struct op_sideband *sideband);
/* Follows each drain. */
void op_live_follow_fork_storm(struct op_live *live, struct op_sink *sink);

/* redraw.c. The second follows each drain, and brings `progress->due` forward. */
void op_live_plan_redraws(struct op_live *live);
void op_live_redraw_timers(struct op_live *live, struct op_progress *progress);

/* ring_sizes.c */
size_t op_live_wanted_ring_bytes(const struct op_live *live, uint32_t cpu_count);
size_t op_live_min_ring_bytes(const struct op_live *live);

/* attach.c: opening it. */
int op_live_open_rings(struct op_live *live, const struct op_cpuset *cpus, struct op_error *err);
bool op_live_belongs_on(const struct op_live *live, const struct op_channel *channel, uint32_t cpu);
/* Opens a group's members with their leader, and nothing for their own channels. */
int op_live_open_event(struct op_live *live, struct op_channel *channel, int target, uint32_t cpu);
int op_live_refuse_event(const struct op_live *live, const struct op_channel *channel, int target,
                         int code, struct op_error *err);
/* Opens a channel of cgroup or CPU scope on all attached CPUs, or on none. */
int op_live_open_on_cpus(struct op_live *live, struct op_channel *channel);
int op_live_attach_cpu(struct op_live *live, uint32_t cpu, struct op_error *err);
int op_live_start_events(struct op_live *live, size_t first, struct op_error *err);
void op_live_close_events(struct op_live *live, size_t first);
/* Takes the events that a visit has closed out of the list. */
void op_live_drop_closed(struct op_live *live);

/* bpf_events.c */
bool op_live_draws_waits(const struct op_live *live);
/* Each hook is tried once. Returns false, with the cause in `no_bpf`, unless it is loaded. */
bool op_live_load_bpf(struct op_live *live, enum op_bpf_hook hook);
/* These do nothing unless the source, or the channel, has BPF. They return 0 or -errno. */
int op_live_open_bpf_output(struct op_live *live, uint32_t cpu);
int op_live_attach_bpf(const struct op_live *live, const struct op_channel *channel, int fd);

/* bpf.c */
void op_live_plan_bpf(struct op_live *live);
/* Takes the program off the events that lose samples by it, unless a walker needs it. */
void op_live_give_up_bpf(struct op_live *live);

/* bpf_records.c: these need `bpf`. */

/* Takes the record at a ring's tail, for which op_bpf_is_record holds. False if it is malformed. */
bool op_live_take_bpf_record(struct op_live *live, uint32_t cpu, struct op_cursor bytes,
                             uint64_t *used_to);
/*
 * Gives the sample at a ring's tail what its program wrote. Returns false if the sample must stay
 * there for records that are yet to come.
 */
bool op_live_join_bpf(struct op_live *live, const struct op_channel *channel, size_t size,
                      struct op_record *record, uint64_t horizon);
void op_live_forget_bpf_records(struct op_live *live);
/*
 * Ends a pass over a ring. Records whose sample has to stay in it stay too, unless others have been
 * used since: `used_to` is where the last of those ends.
 */
void op_live_leave_bpf_records(struct op_live *live, struct op_ring *ring, uint64_t used_to,
                               uint64_t horizon);

/* scheduler.c. The last four need `scheduler`. */

/* Comes before the channels are planned, and sets `scheduler` if that can be traced. */
void op_live_plan_scheduler(struct op_live *live);
void op_live_switch_scheduler(struct op_live *live, bool on);
void op_live_free_scheduler(struct op_live *live);
/* Has the program write a CPU's samples through this event. Returns 0 or -errno. */
int op_live_connect_scheduler(const struct op_live *live, uint32_t cpu, int event);
/* Takes an OP_BPF_RECORD_SCHEDULING. Returns false if there is no room yet. */
bool op_live_take_scheduling(struct op_live *live, struct op_merge_queue *merge_queue, uint32_t cpu,
                             struct op_cursor bytes, struct op_progress *progress);
/* Comes before the rings are read, so that what has left a ledger is in them. */
void op_live_poll_ledgers(struct op_live *live, uint64_t horizon);
/* Follows the side-band rings, whose queues it shares. */
void op_live_queue_polled(struct op_live *live, struct op_merge_queue *merge_queue,
                          struct op_progress *progress);

/* traced_targets.c: only with `marks`. */
int op_live_mark_targets(struct op_live *live, struct op_error *err);
bool op_live_is_bystanders(const struct op_live *live, const struct op_sideband *sideband);
bool op_live_traced_targets_gone(struct op_live *live);

/* readers.c. The last two need `readers`. */
void op_live_plan_readers(struct op_live *live);
/* Has the events signal the readers while there is a process to read. */
void op_live_signal_readers(struct op_live *live);
void op_live_join_reader(struct op_live *live, const struct op_channel *channel,
                         struct op_record *record);

/* stack_copy.c */
void op_live_add_twins(struct op_live *live);
void op_live_size_twins(struct op_live *live);
/* Returns true if it has started events. */
bool op_live_grow_copy(struct op_live *live);
/* Replaces the events of a channel of CPU or cgroup scope, whose attributes have changed. */
int op_live_reopen(struct op_live *live, struct op_channel *channel);

/* fd_tables.c */

/* Runs where the event's descriptors are valid. False ends the visit. */
typedef bool op_live_visitor(struct op_live *live, struct op_live_event *event, void *argument);
/* Visits the events from `first` on, in order. Returns the index at which it ended. */
size_t op_live_visit(struct op_live *live, size_t first, op_live_visitor *visitor, void *argument);
/* The table for new events on tasks. */
struct op_fd_table *op_live_newest_table(const struct op_live *live);
/* For how many more threads that table has room, if each takes `per_thread` descriptors. */
size_t op_live_table_room(const struct op_live *live, size_t per_thread);
int op_live_add_table(struct op_live *live, struct op_error *err);
void op_live_free_tables(struct op_live *live);

/* threads.c */
int op_live_attach_tasks(struct op_live *live, const struct op_cpuset *cpus,
                         const struct op_cpuset *online, struct op_error *err);

/* late.c. Returns 0 or -errno: -ESRCH if the thread has gone, or an exec has taken the events. */
int op_live_attach_late(struct op_live *live, uint32_t tid);

/* set_id.c: only with side-band events on tasks. The second follows the side-band rings. */
void op_live_note_set_id(struct op_live *live, const struct op_sideband *sideband);
void op_live_follow_set_id(struct op_live *live, struct op_sink *sink);

/* groups.c */

/* Whether an inherited event may have PERF_SAMPLE_READ, as from Linux 6.12. */
bool op_live_can_read_inherited(void);
void op_live_finish_groups(struct op_live *live);
/* op_live_count_of, for an event with PERF_FORMAT_GROUP. */
struct op_live_count op_live_group_count_of(struct op_live *live,
                                            const struct op_live_event *event);
/* Takes a record that read its group. Returns the state with its thread's counts, or NULL. */
struct op_group_state *op_live_read_group(struct op_live *live, const struct op_channel *channel,
                                          const struct op_record *record, bool is_target);
/* Called when a CPU's ring has lost records, and so perhaps context switches. */
void op_live_lose_track_of_groups(struct op_live *live, uint32_t cpu);
/* Completes `lost_closed` after the last drain. Returns false until the rings are released. */
bool op_live_find_hidden_losses(struct op_live *live);

/* uprobes.c */
int op_live_define_uprobes(struct op_live *live, uint32_t cpu, struct op_error *err);
/* Points a uprobe's channel at its file, or at its definition and at tasks. */
void op_live_finish_uprobe(const struct op_live *live, struct op_channel *channel);

/* cgroup_members.c: only with `follows_members`. */

/* Adds the cgroup's processes to `processes`. */
void op_live_list_members(struct op_live *live);
void op_live_note_covered(struct op_live *live, uint32_t tid, uint64_t time, bool exited);
void op_live_read_coverage(struct op_live *live);
/* These two gather the threads seen in the cgroup, from one of its records and from its lists. */
void op_live_note_member(struct op_live *live, const struct op_sideband *sideband);
void op_live_look_for_entrants(struct op_live *live);
/* Attaches to those of them that have no events. */
void op_live_admit_entrants(struct op_live *live);
void op_live_free_members(struct op_live *live);

/* counts.c */
struct op_live_count op_live_count_of(struct op_live *live, const struct op_live_event *event);
/* Adds the last count of an event that writes samples to `lost_closed` and `hits_counted`. */
void op_live_note_lost(struct op_live *live, const struct op_live_event *event,
                       struct op_live_count count);
/* Adds to `closed` what BPF has counted in place of the tasks' clocks: see fork_storm.c. */
void op_live_count_moved_clocks(struct op_live *live);
void op_live_read(struct op_source *source, struct op_reading readings[OP_COUNTERS]);
/* Keeps an event's counts, and closes it. */
void op_live_retire_event(struct op_live *live, struct op_live_event *event);
/* Retires a CPU's events of cgroup and CPU scope. */
void op_live_detach_cpu(struct op_live *live, uint32_t cpu);

/* sideband.c. Returns false if there is no room yet. */
bool op_live_enqueue_sideband(struct op_live *live, struct op_sink *sink,
                              const struct op_sideband *sideband);

/* read_rings.c */
int op_live_drain_rings(struct op_live *live, struct op_sink *sink, struct op_progress *progress,
                        struct op_error *err);

/* watch.c: what goes on around the events. */
void op_live_watch_cpus(struct op_live *live, struct op_merge_queue *merge_queue);
/* An event with a ring hangs up once its task and all that inherited from it have exited. */
bool op_live_has_hung_up(const struct op_live_event *event);
bool op_live_targets_gone(struct op_live *live);
