#include "sources/live/arguments.h"

#include <sys/stat.h>

#include "base/bpf.h"
#include "sources/bpf/exec_abi.h"
#include "sources/bpf/object.h"

#if OP_HAVE_BPF
#include "sources/exec.bpf.skel.h"
#define IMAGE (&exec_image)
#else
#define IMAGE NULL
#endif

struct op_arguments {
	struct op_bpf_object object;
	int link;
	struct stat root;
	struct op_bpf_arguments last;
};

static bool note_root(struct op_arguments *arguments)
{
	union bpf_attr attr;

	op_bpf_cleared(&attr)->test.prog_fd = (uint32_t)arguments->object.others[0];
	return stat("/", &arguments->root) == 0 && op_bpf(BPF_PROG_TEST_RUN, &attr) == 0;
}

struct op_arguments *op_arguments_new(uint32_t cpu_end)
{
	const struct op_bpf_config config = { .cpu_end = cpu_end };
	struct op_arguments *made = calloc(1, sizeof(*made));

	if (!made)
		return NULL;
	made->link = -1;
	if (op_bpf_object_load(&made->object, IMAGE, &config, NULL) == 0 && note_root(made) &&
	    (made->link = op_bpf_attach(made->object.program, "sched_process_exec")) >= 0)
		return made;
	op_arguments_free(made);
	return NULL;
}

void op_arguments_free(struct op_arguments *arguments)
{
	if (!arguments)
		return;
	op_close(&arguments->link);
	op_bpf_object_close(&arguments->object);
	free(arguments);
}

int op_arguments_connect(const struct op_arguments *arguments, uint32_t cpu, int event)
{
	return op_bpf_element(BPF_MAP_UPDATE_ELEM, &arguments->object, "output", cpu, &event);
}

bool op_arguments_parse(struct op_arguments *arguments, struct op_record *record)
{
	struct op_bpf_arguments *sent = &arguments->last;
	const struct stat *root = &arguments->root;

	op_cursor_copy(&record->raw, sent, sizeof(*sent));

	const struct op_sideband sideband = {
		record->time,
		OP_SIDEBAND_ARGUMENTS,
		record->cpu,
		record->sample.pid,
		record->sample.tid,
		.exec = { sent->exe_inode,
		          { root->st_dev, sent->has_daemons_root ? root->st_ino : 0, sent->uid } },
		.name = op_join_words(sent->text, sizeof(sent->text) - 1),
	};

	record->kind = OP_RECORD_SIDEBAND;
	record->sideband = sideband;
	return !record->raw.failed;
}
