#include "sources/live/task_events.h"

#include <sys/stat.h>

#include "base/bpf.h"
#include "proc/task.h"
#include "sources/bpf/object.h"
#include "sources/bpf/task_events_abi.h"

#if OP_HAVE_BPF
#include "sources/exec.bpf.skel.h"
#include "sources/move.bpf.skel.h"
#endif

struct op_task_events {
	struct op_bpf_object object;
	int link;
	bool tells_moves; /* or else execs, for which the next two are */
	struct stat root;
	struct op_bpf_arguments last;
};

static int attach_to_execs(struct op_task_events *events, const struct op_bpf_config *config)
{
	union bpf_attr note_root;

	if (stat("/", &events->root) < 0 ||
	    op_bpf_object_load(&events->object, OP_BPF_IMAGE(exec), config, NULL) < 0)
		return -1;
	op_bpf_cleared(&note_root)->test.prog_fd = (uint32_t)events->object.others[0];
	return op_bpf(BPF_PROG_TEST_RUN, &note_root)
	               ?: op_bpf_attach(events->object.program, "sched_process_exec");
}

static int attach_to_moves(struct op_task_events *events, struct op_bpf_config *config, int cgroup)
{
	const int64_t pid_namespace = op_own_pid_namespace();
	struct stat status;

	if (pid_namespace < 0 || fstat(cgroup, &status) < 0)
		return -1;
	config->pid_namespace = (uint32_t)pid_namespace;
	config->cgroup = status.st_ino;
	return op_bpf_object_load(&events->object, OP_BPF_IMAGE(move), config, NULL)
	               ?: op_bpf_attach(events->object.program, "cgroup_attach_task");
}

struct op_task_events *op_task_events_new(int cgroup, uint32_t cpu_end)
{
	struct op_bpf_config config = { .cpu_end = cpu_end };
	struct op_task_events *made = calloc(1, sizeof(*made));

	if (!made)
		return NULL;
	made->tells_moves = cgroup >= 0;
	made->link = made->tells_moves ? attach_to_moves(made, &config, cgroup)
	                               : attach_to_execs(made, &config);
	if (made->link >= 0)
		return made;
	op_task_events_free(made);
	return NULL;
}

void op_task_events_free(struct op_task_events *events)
{
	if (!events)
		return;
	op_close(&events->link);
	op_bpf_object_close(&events->object);
	free(events);
}

int op_task_events_connect(const struct op_task_events *events, uint32_t cpu, int event)
{
	return op_bpf_element(BPF_MAP_UPDATE_ELEM, &events->object, "output", cpu, &event);
}

static struct op_sideband parse_arguments(struct op_task_events *events, struct op_record *record)
{
	struct op_bpf_arguments *sent = &events->last;
	const struct stat *root = &events->root;

	op_cursor_copy(&record->raw, sent, sizeof(*sent));
	return (struct op_sideband){
		record->time,
		OP_SIDEBAND_ARGUMENTS,
		record->cpu,
		record->sample.pid,
		record->sample.tid,
		.exec = { sent->exe_inode,
		          { root->st_dev, sent->has_daemons_root ? root->st_ino : 0, sent->uid } },
		.name = op_join_words(sent->text, sizeof(sent->text) - 1),
	};
}

static struct op_sideband parse_departure(struct op_record *record)
{
	struct op_bpf_departure sent;

	op_cursor_copy(&record->raw, &sent, sizeof(sent));
	return (struct op_sideband){ record->time, OP_SIDEBAND_LEFT, record->cpu,
		                     sent.pid,     sent.tid,         .name = "" };
}

bool op_task_events_parse(struct op_task_events *events, struct op_record *record)
{
	const struct op_sideband sideband =
		events->tells_moves ? parse_departure(record) : parse_arguments(events, record);

	record->kind = OP_RECORD_SIDEBAND;
	record->sideband = sideband;
	return !record->raw.failed;
}
