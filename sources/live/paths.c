#include "sources/live/paths.h"

#include <limits.h>
#include <sys/ioctl.h>

#include "base/bpf.h"
#include "pmu/perf_open.h"

enum {
	LATE_BYTES = 512, /* paths in untouched pages are a program's own constants */
	LATE_ENTRIES = 4096,
	CODE_MAX = 160,
	SENDERS = 4096,
};

/* So brief that the pid does not come round again, to a target. */
#define MUTE_NS NS_PER_SEC

/* What the first program writes, cut after the text. */
struct message {
	struct late_key {
		uint64_t task; /* pid and tid, in the first pid namespace */
		uint64_t pointer;
	} key;
	int64_t size; /* with the NUL; negative if the path could not be read */
	char text[PATH_MAX];
};

struct cpu_paths {
	uint32_t newest;
	uint32_t tids[OP_TRACE_PATHS_MAX]; /* 0 where there is no message */
	struct message messages[OP_TRACE_PATHS_MAX];
};

/* A process whose paths have come within the last MUTE_NS. */
struct sender {
	uint64_t pid; /* in the first pid namespace */
	uint64_t since;
	bool is_muted;
};

enum map {
	SCRATCH, /* a message for each CPU */
	OUTPUTS,
	UNREAD, /* pointers by task and argument, from the call to its return */
	LATE,   /* texts by struct late_key */
	MUTED,  /* by pid, the time until which a bystander's paths are not read */
	MAPS,
};

struct op_paths {
	int maps[MAPS];
	int anchors[2 *
	            OP_COUNTERS]; /* a program stays attached for as long as its event is open */
	size_t anchor_count;
	struct sender senders[SENDERS];
	struct cpu_paths cpus[];
};

/* ---- The programs. R6 is the tracepoint's data, R7 the scratch message, R8 the size read. */

struct code {
	const struct op_paths *paths;
	size_t count;
	struct bpf_insn insns[CODE_MAX];
};

/* Where the programs keep a key on their stack. */
#define STACK_KEY (-16)
#define STACK_PID (-24)

static void emit(struct code *code, int operation, int to, int from, int offset, int value)
{
	code->insns[code->count++] =
		(struct bpf_insn){ (uint8_t)operation, (unsigned)to & 15, (unsigned)from & 15,
		                   (int16_t)offset, value };
}

static void set(struct code *code, int to, int value)
{
	emit(code, BPF_ALU | BPF_MOV | BPF_K, to, 0, 0, value);
}

static void set_sum(struct code *code, int to, int from, int addend)
{
	emit(code, BPF_ALU64 | BPF_MOV | BPF_X, to, from, 0, 0);
	if (addend)
		emit(code, BPF_ALU64 | BPF_ADD, to, 0, 0, addend);
}

static void set_map(struct code *code, int to, enum map map)
{
	emit(code, BPF_LD | BPF_DW, to, BPF_PSEUDO_MAP_FD, 0, code->paths->maps[map]);
	emit(code, 0, 0, 0, 0, 0);
}

static void load(struct code *code, int to, int base, int offset)
{
	emit(code, BPF_LDX | BPF_MEM | BPF_DW, to, base, offset, 0);
}

static void store(struct code *code, int base, int offset, int from)
{
	emit(code, BPF_STX | BPF_MEM | BPF_DW, base, from, offset, 0);
}

static void call(struct code *code, enum bpf_func_id helper)
{
	emit(code, BPF_JMP | BPF_CALL, 0, 0, 0, (int32_t)helper);
}

static void call_on_map(struct code *code, enum bpf_func_id helper, enum map map, int key_base,
                        int key_offset)
{
	set_map(code, BPF_REG_1, map);
	set_sum(code, BPF_REG_2, key_base, key_offset);
	call(code, helper);
}

/* Returns the jump, for `land`. */
static size_t jump_if(struct code *code, int condition, int reg, int value)
{
	emit(code, BPF_JMP | condition | BPF_K, reg, 0, 0, value);
	return code->count - 1;
}

static void land(struct code *code, size_t jump)
{
	code->insns[jump].off = (int16_t)(code->count - jump - 1);
}

/* Returns the jump that is taken if there is no scratch message. */
static size_t begin_program(struct code *code)
{
	set_sum(code, BPF_REG_6, BPF_REG_1, 0);
	emit(code, BPF_ST | BPF_MEM | BPF_DW, BPF_REG_10, 0, STACK_KEY, 0);
	call_on_map(code, BPF_FUNC_map_lookup_elem, SCRATCH, BPF_REG_10, STACK_KEY);
	const size_t no_scratch = jump_if(code, BPF_JEQ, BPF_REG_0, 0);

	set_sum(code, BPF_REG_7, BPF_REG_0, 0);
	call(code, BPF_FUNC_get_current_pid_tgid);
	store(code, BPF_REG_7, offsetof(struct message, key.task), BPF_REG_0);
	store(code, BPF_REG_10, STACK_KEY, BPF_REG_0);
	return no_scratch;
}

/* Follows begin_program. Returns the jump that is taken if the process is muted. */
static size_t skip_bystander(struct code *code)
{
	emit(code, BPF_ALU64 | BPF_RSH | BPF_K, BPF_REG_0, 0, 0, 32);
	store(code, BPF_REG_10, STACK_PID, BPF_REG_0);
	call_on_map(code, BPF_FUNC_map_lookup_elem, MUTED, BPF_REG_10, STACK_PID);
	const size_t never_muted = jump_if(code, BPF_JEQ, BPF_REG_0, 0);

	load(code, BPF_REG_8, BPF_REG_0, 0);
	call(code, BPF_FUNC_ktime_get_ns);
	emit(code, BPF_JMP | BPF_JGT | BPF_X, BPF_REG_8, BPF_REG_0, 0, 0);
	land(code, never_muted);
	return code->count - 1;
}

static void set_argument_key(struct code *code, int offset)
{
	emit(code, BPF_ST | BPF_MEM | BPF_DW, BPF_REG_10, 0, STACK_KEY + 8, offset);
}

/* Reads the string that R3 points to. */
static void read_path(struct code *code)
{
	store(code, BPF_REG_7, offsetof(struct message, key.pointer), BPF_REG_3);
	set_sum(code, BPF_REG_1, BPF_REG_7, offsetof(struct message, text));
	set(code, BPF_REG_2, PATH_MAX);
	call(code, BPF_FUNC_probe_read_user_str);
	store(code, BPF_REG_7, offsetof(struct message, size), BPF_REG_0);
	set_sum(code, BPF_REG_8, BPF_REG_0, 0);
}

static void on_entry(struct code *code, int offset, bool reads_late)
{
	load(code, BPF_REG_3, BPF_REG_6, offset);
	read_path(code);
	const size_t was_read = jump_if(code, BPF_JLE, BPF_REG_8, PATH_MAX);

	call_on_map(code, BPF_FUNC_map_delete_elem, LATE, BPF_REG_7, 0);
	if (reads_late) {
		set_argument_key(code, offset);
		set_sum(code, BPF_REG_3, BPF_REG_7, offsetof(struct message, key.pointer));
		set(code, BPF_REG_4, BPF_ANY);
		call_on_map(code, BPF_FUNC_map_update_elem, UNREAD, BPF_REG_10, STACK_KEY);
	}
	set(code, BPF_REG_8, 0);
	land(code, was_read);
	set_sum(code, BPF_REG_1, BPF_REG_6, 0);
	set_map(code, BPF_REG_2, OUTPUTS);
	set(code, BPF_REG_3, (int)BPF_F_CURRENT_CPU);
	set_sum(code, BPF_REG_4, BPF_REG_7, 0);
	set_sum(code, BPF_REG_5, BPF_REG_8, offsetof(struct message, text));
	call(code, BPF_FUNC_perf_event_output);
}

static void on_return(struct code *code, int offset)
{
	set_argument_key(code, offset);
	call_on_map(code, BPF_FUNC_map_lookup_elem, UNREAD, BPF_REG_10, STACK_KEY);
	const size_t was_read = jump_if(code, BPF_JEQ, BPF_REG_0, 0);

	load(code, BPF_REG_3, BPF_REG_0, 0);
	read_path(code);
	call_on_map(code, BPF_FUNC_map_delete_elem, UNREAD, BPF_REG_10, STACK_KEY);
	const size_t unreadable = jump_if(code, BPF_JGT, BPF_REG_8, LATE_BYTES);

	set_sum(code, BPF_REG_3, BPF_REG_7, offsetof(struct message, text));
	set(code, BPF_REG_4, BPF_ANY);
	call_on_map(code, BPF_FUNC_map_update_elem, LATE, BPF_REG_7, 0);
	land(code, unreadable);
	land(code, was_read);
}

/* ---- Attaching */

static bool has_paths(const struct op_trace_format *format, bool without_copy)
{
	for (uint32_t i = 0; i < format->count; i++)
		if (format->fields[i].kind == OP_TRACE_PATH &&
		    !(without_copy && format->fields[i].copy_offset))
			return true;
	return false;
}

/* When exec returns, the memory is another program's. */
static bool reads_late(const struct op_evsel *evsel)
{
	return evsel->exit_tracepoint && has_paths(&evsel->format, true) &&
	       !strstr(evsel->path, "_execve");
}

static int attach(struct op_paths *paths, const struct op_evsel *evsel, bool at_return)
{
	const struct perf_event_attr attr = {
		.type = PERF_TYPE_TRACEPOINT,
		.config = at_return ? evsel->exit_tracepoint : evsel->attrs[0].attr.config,
		.disabled = 1,
	};
	struct code code = { paths };
	const size_t no_scratch = begin_program(&code);
	const size_t muted = at_return ? no_scratch : skip_bystander(&code);

	for (uint32_t i = 0; i < evsel->format.count; i++) {
		const struct op_trace_field *field = &evsel->format.fields[i];

		if (field->kind == OP_TRACE_PATH && at_return)
			on_return(&code, field->offset);
		else if (field->kind == OP_TRACE_PATH)
			on_entry(&code, field->offset, reads_late(evsel));
	}
	land(&code, no_scratch);
	land(&code, muted);
	/* With 0, the hit would be kept from every perf event on the machine. */
	set(&code, BPF_REG_0, 1);
	emit(&code, BPF_JMP | BPF_EXIT, 0, 0, 0, 0);

	AUTO_CLOSE int program = op_bpf_load(BPF_PROG_TYPE_TRACEPOINT, code.insns, code.count);
	const int anchor = program < 0 ? program : op_perf_open(&attr, 0, -1, -1, 0);

	if (anchor < 0)
		return anchor;
	paths->anchors[paths->anchor_count++] = anchor;
	return ioctl(anchor, PERF_EVENT_IOC_SET_BPF, program) < 0 ? op_negative(errno) : 0;
}

static int make_maps(struct op_paths *paths, uint32_t cpu_end)
{
	const uint32_t shapes[MAPS][4] = {
		[SCRATCH] = { BPF_MAP_TYPE_PERCPU_ARRAY, sizeof(uint32_t), sizeof(struct message),
		              1 },
		[OUTPUTS] = { BPF_MAP_TYPE_PERF_EVENT_ARRAY, sizeof(uint32_t), sizeof(int),
		              cpu_end },
		[UNREAD] = { BPF_MAP_TYPE_LRU_HASH, sizeof(struct late_key), sizeof(uint64_t),
		             LATE_ENTRIES },
		[LATE] = { BPF_MAP_TYPE_LRU_HASH, sizeof(struct late_key), LATE_BYTES,
		           LATE_ENTRIES },
		[MUTED] = { BPF_MAP_TYPE_LRU_HASH, sizeof(uint64_t), sizeof(uint64_t), SENDERS },
	};
	union bpf_attr attr;
	int result = 0;

	for (size_t i = 0; i < MAPS; i++) {
		op_bpf_cleared(&attr)->map_type = shapes[i][0];
		attr.key_size = shapes[i][1];
		attr.value_size = shapes[i][2];
		attr.max_entries = shapes[i][3];
		paths->maps[i] = op_bpf(BPF_MAP_CREATE, &attr);
		result = MIN(result, paths->maps[i]);
	}
	return result;
}

/* Whether the evsel is the first with paths on its tracepoint. */
static bool needs_program(const struct op_evsel *evsels, size_t index)
{
	for (size_t i = 0; i < index; i++)
		if (has_paths(&evsels[i].format, false) &&
		    strcmp(evsels[i].path, evsels[index].path) == 0)
			return false;
	return has_paths(&evsels[index].format, false);
}

int op_paths_new(struct op_paths **paths, const struct op_evsel *evsels, size_t count,
                 uint32_t cpu_end)
{
	struct op_paths *made = NULL;
	int result = 0;

	for (size_t i = 0; i < count && result == 0; i++) {
		if (!needs_program(evsels, i))
			continue;
		if (!made) {
			made = calloc(1, sizeof(*made) + cpu_end * sizeof(*made->cpus));
			if (!made)
				return -ENOMEM;
			result = make_maps(made, cpu_end);
		}
		if (result == 0 && reads_late(&evsels[i]))
			result = attach(made, &evsels[i], true);
		if (result == 0)
			result = attach(made, &evsels[i], false);
	}
	if (result < 0)
		op_paths_free(TAKE(made));
	*paths = made;
	return result;
}

void op_paths_free(struct op_paths *paths)
{
	if (!paths)
		return;
	while (paths->anchor_count)
		op_close(&paths->anchors[--paths->anchor_count]);
	for (size_t i = 0; i < MAPS; i++)
		op_close(&paths->maps[i]);
	free(paths);
}

static int access_map(const struct op_paths *paths, enum bpf_cmd command, enum map map,
                      const void *key, void *value)
{
	union bpf_attr attr;

	op_bpf_cleared(&attr)->map_fd = (uint32_t)paths->maps[map];
	attr.key = (uintptr_t)key;
	attr.value = (uintptr_t)value;
	return op_bpf(command, &attr);
}

int op_paths_connect(struct op_paths *paths, uint32_t cpu, int fd)
{
	return access_map(paths, BPF_MAP_UPDATE_ELEM, OUTPUTS, &cpu, &fd);
}

/* ---- Reading */

/* Returns NULL if another process has the slot. */
static struct sender *sender_of(struct op_paths *paths, const struct op_record *record)
{
	struct op_cursor raw = record->raw;
	const uint64_t pid = op_cursor_u64(&raw) >> 32;
	struct sender *sender = &paths->senders[pid % SENDERS];

	if (!sender->pid || record->time >= sender->since + MUTE_NS)
		*sender = (struct sender){ pid, record->time };
	return sender->pid == pid ? sender : NULL;
}

uint64_t op_paths_sent_since(struct op_paths *paths, const struct op_record *record)
{
	const struct sender *sender = sender_of(paths, record);

	return sender ? sender->since : record->time;
}

void op_paths_mute(struct op_paths *paths, const struct op_record *record)
{
	struct sender *sender = sender_of(paths, record);

	if (!sender || sender->is_muted)
		return;
	sender->is_muted = true;
	access_map(paths, BPF_MAP_UPDATE_ELEM, MUTED, &sender->pid,
	           &(uint64_t){ sender->since + MUTE_NS });
}

void op_paths_take(struct op_paths *paths, const struct op_record *record)
{
	struct cpu_paths *cpu = &paths->cpus[record->cpu];

	if (record->raw.left < offsetof(struct message, text))
		return;
	cpu->newest = (cpu->newest + 1) % OP_TRACE_PATHS_MAX;
	cpu->tids[cpu->newest] = record->sample.tid;
	memcpy(&cpu->messages[cpu->newest], record->raw.at,
	       MIN(record->raw.left, sizeof(struct message)));
}

void op_paths_forget(struct op_paths *paths, uint32_t cpu)
{
	if (paths)
		memset(paths->cpus[cpu].tids, 0, sizeof(paths->cpus[cpu].tids));
}

struct search {
	struct op_paths *paths;
	const struct op_sample *sample;
};

static const char *find_path(void *context, uint64_t pointer)
{
	const struct search *search = context;
	struct cpu_paths *cpu = &search->paths->cpus[search->sample->cpu];

	for (uint32_t age = 0; age < OP_TRACE_PATHS_MAX; age++) {
		const uint32_t at = (cpu->newest + OP_TRACE_PATHS_MAX - age) % OP_TRACE_PATHS_MAX;
		struct message *message = &cpu->messages[at];

		if (cpu->tids[at] != search->sample->tid || message->key.pointer != pointer)
			continue;
		if (message->size > 0 ||
		    (pointer && access_map(search->paths, BPF_MAP_LOOKUP_ELEM, LATE, &message->key,
		                           message->text) == 0))
			return message->text;
		break;
	}
	return NULL;
}

void op_paths_add_fields(struct op_paths *paths, const struct op_trace_format *format,
                         struct op_record *record)
{
	op_trace_add_section(record->sample.sections, format, record->raw, paths ? find_path : NULL,
	                     &(struct search){ paths, &record->sample });
}
