#include <sys/socket.h>

#include "runtimes/jit/reader_internal.h"
#include "symbols/quota.h"

#define GIVE_UP_NS (15 * NS_PER_SEC)
#define RETRY_NS (30 * NS_PER_SEC)
#define UNUSED_NS (30 * NS_PER_SEC)
/* Draining stays fast for this long after a sample. */
#define ACTIVE_NS NS_PER_SEC
/* Code is soon reused, so rounds are short. But they are most of the cost once it has settled. */
#define ROUND_NS (10 * NS_PER_MS)
#define SETTLED_ROUND_NS (35 * NS_PER_MS)
#define SETTLED_NS (200 * NS_PER_MS)
#define LONG_ROUND_NS (70 * NS_PER_MS)
#define LONG_SETTLED_NS (500 * NS_PER_MS)
/* A process's last round is lost when it exits, so it must have run this long for longer ones. */
#define SETTLED_RUN_NS (2 * NS_PER_SEC)
#define LONG_RUN_NS (100 * LONG_ROUND_NS)
#define REPLY_NS (5 * NS_PER_MS)
#define POLL_NS NS_PER_MS
#define MAX_MEMORY (64 * MIB)
#define MIN_MEMORY (8 * MIB)
#define MAX_CHILDREN 64

static struct op_symbolizer *symbolizer_of(const struct op_jit_reader *reader)
{
	return reader->readers->methods->symbolizer;
}

static void enter(struct op_jit_reader *reader, enum op_reader_phase phase)
{
	reader->phase = phase;
	reader->since = op_now();
}

struct op_jit_reader *op_jit_reader_new(struct op_jit_readers *readers, enum op_jit_kind kind,
                                        uint32_t pid, uint64_t image)
{
	struct op_jit_reader *reader = malloc(sizeof(*reader));

	if (!reader)
		return NULL;
	*reader = (struct op_jit_reader){ readers, .kind = kind, .pid = pid, .image = image };
	TAILQ_INIT(&reader->answered);
	readers->count++;
	/* Nothing is proven for samples from before the first round, so that is not to wait. */
	readers->sampled_at = MAX(readers->sampled_at, op_now());
	return reader;
}

size_t op_jit_reader_bytes(void)
{
	return sizeof(struct op_jit_reader);
}

static uint64_t quota(void)
{
	return op_quota_id(OP_QUOTA_PERF_MAP, 0, UINT32_MAX - 1);
}

/*
 * Returns the reader's limit on memory, or 0 if there is no room. A confined instance is charged
 * for that, for the daemon's copy of the names, and for what the two share.
 */
static size_t reserve_memory(struct op_jit_reader *reader)
{
	struct op_symbolizer *symbolizer = symbolizer_of(reader);

	if (reader->readers->children == MAX_CHILDREN)
		return 0;
	if (!symbolizer->shared)
		return MAX_MEMORY;

	LOCKED(&symbolizer->lock);
	const size_t third = op_quota_room(symbolizer, quota()) / 3;
	const size_t memory = MAX(MIN(third, MAX_MEMORY), MIN_MEMORY);
	const size_t bytes =
		memory + OP_JIT_NAMES_BYTES(memory) + OP_JIT_QUESTION_BYTES + OP_JIT_ANSWER_BYTES;

	if (!op_quota_charge(symbolizer, quota(), bytes))
		return 0;
	reader->charged = bytes;
	return memory;
}

static void charge_cpu(struct op_jit_reader *reader)
{
	const uint64_t used =
		symbolizer_of(reader)->shared ? op_jit_child_cpu_ns(reader->child) : 0;

	if (used > reader->cpu_ns) {
		reader->readers->cpu_ns += used - reader->cpu_ns;
		reader->cpu_ns = used;
	}
}

/* The answers that it has given stay. */
static void end_child(struct op_jit_reader *reader)
{
	struct op_symbolizer *symbolizer = symbolizer_of(reader);

	if (reader->introduced)
		charge_cpu(reader);
	if (reader->child) {
		op_async_put(&TAKE(reader->child)->async);
		reader->readers->children--;
	}
	if (reader->charged) {
		LOCKED(&symbolizer->lock);

		op_quota_uncharge(symbolizer, quota(), reader->charged);
	}
	op_jit_exchange_free(TAKE(reader->open));
	op_jit_functions_drop(&reader->functions);
	reader->charged = reader->cpu_ns = reader->changed_at = 0;
	reader->introduced = false;
	enter(reader, OP_READER_NONE);
}

static void drop_answers(struct op_jit_reader *reader, uint64_t horizon)
{
	for (struct op_jit_exchange *exchange = TAILQ_FIRST(&reader->answered), *next; exchange;
	     exchange = next) {
		next = TAILQ_NEXT(exchange, link);
		if (exchange->newest >= horizon)
			continue;
		TAILQ_REMOVE(&reader->answered, exchange, link);
		reader->readers->answer_bytes -= op_jit_exchange_bytes(exchange);
		op_jit_exchange_free(exchange);
	}
	if (reader->listed && !reader->child && TAILQ_EMPTY(&reader->answered)) {
		LIST_REMOVE(reader, link);
		reader->listed = false;
	}
}

void op_jit_reader_stop(struct op_jit_reader *reader)
{
	if (reader && reader->child)
		end_child(reader);
}

void op_jit_reader_free(struct op_jit_reader *reader)
{
	if (!reader)
		return;
	end_child(reader);
	drop_answers(reader, UINT64_MAX);
	reader->readers->count--;
	free(reader);
}

static const char *sentence_for(enum op_cause cause, bool confined)
{
	switch (cause) {
	case OP_CAUSE_NO_PTRACE:
		return "the profiler may not read its memory; give it CAP_SYS_PTRACE, or see "
		       "kernel.yama.ptrace_scope";
	case OP_CAUSE_PROC_FORBIDDEN:
		return "its memory was refused in spite of CAP_SYS_PTRACE, as by a security module";
	case OP_CAUSE_METHOD_BUDGET:
		return confined ? "this instance's memory for names is used up; raise its limit "
		                  "max_symbol_memory"
		                : "a run reads at most 64 such processes at once; profile fewer";
	case OP_CAUSE_WORKER_TIMEOUT:
		return "reading its memory stalled for 15 seconds";
	case OP_CAUSE_WORKER_DIED:
		return "the worker that read its memory crashed or was killed";
	case OP_CAUSE_JIT_NO_READER:
		return "oprofilefs-reader is missing, may not be run, or is of another version";
	default:
		return "the profiler ran out of memory, descriptors or processes";
	}
}

/* A process that has exited needs no note: its last few samples say so themselves. */
static void fail(struct op_jit_reader *reader, enum op_cause cause)
{
	end_child(reader);
	enter(reader, OP_READER_FAILED);
	reader->retry_at = cause ? reader->since + RETRY_NS : UINT64_MAX;
	if (cause && cause != OP_CAUSE_PROCESS_GONE)
		op_runtime_note(reader->readers->notes, "A process lacks its %s frames: %s.",
		                op_jit_kinds[reader->kind].language,
		                sentence_for(cause, symbolizer_of(reader)->shared));
}

static void start(struct op_jit_reader *reader, uint64_t time)
{
	const struct op_jit_setup setup = { OP_JIT_MAGIC, reader->kind, reader->image,
		                            reserve_memory(reader),
		                            reader->readers->learnt[reader->kind].hints };

	if (setup.memory)
		reader->child = op_jit_child_start(symbolizer_of(reader), reader->pid, time, setup,
		                                   reader->readers->learnt[reader->kind].uid);
	if (!reader->child) {
		fail(reader, setup.memory ? OP_CAUSE_NO_MEMORY : OP_CAUSE_METHOD_BUDGET);
		return;
	}
	reader->readers->children++;
	if (!reader->listed)
		LIST_INSERT_HEAD(&reader->readers->running, reader, link);
	reader->listed = true;
	enter(reader, OP_READER_STARTING);
}

bool op_jit_reader_prepare(struct op_jit_reader *reader, const struct op_sample *sample)
{
	const uint64_t time = sample->time;

	reader->needs_chain |=
		sample->capture.stack_size && (sample->capture.copy_end == OP_COPY_FIXED ||
	                                       sample->capture.copy_end == OP_COPY_LIMIT);
	if (reader->phase == OP_READER_NONE ||
	    (reader->phase == OP_READER_FAILED && time >= reader->retry_at))
		start(reader, time);
	if (reader->phase == OP_READER_FAILED)
		return false;
	reader->sampled_at = MAX(reader->sampled_at, time);
	reader->readers->sampled_at = MAX(reader->readers->sampled_at, time);
	if (!op_jit_kinds[reader->kind].has_file_code || reader->introduced ||
	    op_jit_reader_is_late(reader))
		return false;
	reader->readers->refused = true;
	return true;
}

/* A JVM's chain ends at once, so leaving it out would save nothing. */
size_t op_jit_readers_chainless(const struct op_jit_readers *readers, uint64_t since)
{
	size_t count = 0;

	for (const struct op_jit_reader *reader = LIST_FIRST(&readers->running); reader;
	     reader = LIST_NEXT(reader, link))
		count += reader->kind == OP_JIT_V8 && reader->introduced && !reader->needs_chain &&
		         reader->sampled_at > since;
	return count;
}

/* How long a round may be for a batch like this one to fill half of the room for questions. */
static uint64_t fill_time(const struct op_jit_exchange *exchange)
{
	const uint64_t span = MIN(exchange->newest - exchange->oldest, NS_PER_SEC);

	return exchange->question_bytes > OP_JIT_QUESTION_BYTES / 16
	               ? span * (OP_JIT_QUESTION_BYTES / 2) / exchange->question_bytes
	               : UINT64_MAX;
}

static void take_status(struct op_jit_reader *reader, struct op_jit_status *status)
{
	const struct op_jit_kind_info *kind = &op_jit_kinds[reader->kind];
	struct op_jit_exchange *exchange = reader->open;

	status->version[sizeof(status->version) - 1] = '\0';
	if (status->state == OP_JIT_UNSUPPORTED)
		op_runtime_note(
			reader->readers->notes,
			"%s frames are read only from %s, not from %s; its code is named by a "
			"perf map or jitdump, if it writes one.",
			kind->language, kind->supported, status->version);
	if (status->state != OP_JIT_STARTING && status->state != OP_JIT_READY) {
		fail(reader, OP_CAUSE_NONE);
		return;
	}
	const int result =
		exchange ? op_jit_exchange_answer(exchange, status,
	                                          reader->child->shared + OP_JIT_QUESTION_BYTES,
	                                          &reader->functions,
	                                          OP_JIT_NAMES_BYTES(reader->child->setup.memory))
			 : 0;

	if (result < 0) {
		fail(reader, op_shortage(result) ?: OP_CAUSE_WORKER_DIED);
		return;
	}
	if (exchange) {
		TAILQ_INSERT_TAIL(&reader->answered, exchange, link);
		reader->readers->answer_bytes += op_jit_exchange_bytes(exchange);
		reader->fill_ns = fill_time(exchange);
		reader->open = NULL;
	}
	memcpy(reader->ranges, status->ranges, sizeof(reader->ranges));
	reader->readers->learnt[reader->kind].hints = status->hints;
	reader->readers->learnt[reader->kind].uid = reader->child->uid;
	reader->chunks = status->chunks;
	reader->changed_at = status->changed_at;
	reader->introduced = true;
	enter(reader, OP_READER_FREE);
}

static void receive(struct op_jit_reader *reader, uint64_t now)
{
	struct op_jit_status status;
	const ssize_t got = recv(reader->child->socket, &status, sizeof(status), MSG_DONTWAIT);
	const bool silent = got < 0 && errno == EAGAIN;

	charge_cpu(reader);
	if (got == sizeof(status))
		take_status(reader, &status);
	else if (!silent)
		fail(reader, reader->introduced ? OP_CAUSE_WORKER_DIED : OP_CAUSE_JIT_NO_READER);
	else if (now > reader->since + GIVE_UP_NS)
		fail(reader, OP_CAUSE_WORKER_TIMEOUT);
}

void op_jit_readers_collect(struct op_jit_readers *readers, uint64_t horizon)
{
	const uint64_t now = LIST_EMPTY(&readers->running) ? 0 : op_now();

	for (struct op_jit_reader *reader = LIST_FIRST(&readers->running), *next; reader;
	     reader = next) {
		next = LIST_NEXT(reader, link);
		if (reader->phase == OP_READER_STARTING &&
		    op_async_is_done(&reader->child->async)) {
			reader->phase = OP_READER_BUSY;
			if (reader->child->cause)
				fail(reader, reader->child->cause);
		}
		if (reader->phase == OP_READER_BUSY)
			receive(reader, now);
		else if (reader->phase == OP_READER_FREE && now > reader->sampled_at + UNUSED_NS)
			end_child(reader);
		drop_answers(reader, horizon);
	}
}

static uint64_t wanted_round(const struct op_jit_reader *reader)
{
	const uint64_t settled = reader->since - MIN(reader->since, reader->changed_at);

	if (!reader->child || !reader->changed_at || settled < SETTLED_NS ||
	    reader->since < reader->child->started + SETTLED_RUN_NS)
		return ROUND_NS;
	const bool is_long =
		settled >= LONG_SETTLED_NS && reader->since >= reader->child->started + LONG_RUN_NS;

	return MIN(is_long ? LONG_ROUND_NS : SETTLED_ROUND_NS, MAX(reader->fill_ns, ROUND_NS));
}

static uint64_t round_length(const struct op_jit_readers *readers, uint64_t now)
{
	uint64_t length = UINT64_MAX;

	for (const struct op_jit_reader *reader = LIST_FIRST(&readers->running); reader;
	     reader = LIST_NEXT(reader, link))
		if (now <= reader->sampled_at + ACTIVE_NS)
			length = MIN(length, wanted_round(reader));
	return length == UINT64_MAX ? ROUND_NS : length;
}

/* Whether the oldest sample has missed its round. */
static bool is_behind(uint64_t waiting, uint64_t now, uint64_t length)
{
	return waiting + length + 2 * ROUND_NS < now;
}

bool op_jit_readers_begin_round(struct op_jit_readers *readers, uint64_t waiting)
{
	const uint64_t now = waiting ? op_now() : 0;
	const uint64_t length = round_length(readers, now);
	bool any_free = false;

	for (const struct op_jit_reader *reader = LIST_FIRST(&readers->running); reader;
	     reader = LIST_NEXT(reader, link))
		any_free |= reader->phase == OP_READER_FREE;
	if (!waiting || !any_free ||
	    (now < readers->round_at + length &&
	     !(readers->missed && is_behind(waiting, now, length))))
		return false;
	if (readers->missed)
		readers->looked_to = MIN(readers->looked_to, waiting - 1);
	readers->round_at = now;
	readers->refused = false;
	return true;
}

void op_jit_readers_send(struct op_jit_readers *readers, uint64_t looked_to)
{
	for (struct op_jit_reader *reader = LIST_FIRST(&readers->running); reader;
	     reader = LIST_NEXT(reader, link)) {
		if (reader->phase != OP_READER_FREE || !reader->open)
			continue;
		const struct op_jit_batch batch = { (uint32_t)reader->open->asked.count };

		enter(reader, OP_READER_BUSY);
		if (send(reader->child->socket, &batch, sizeof(batch),
		         MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
			fail(reader, OP_CAUSE_WORKER_DIED);
	}
	if (!readers->refused)
		readers->looked_to = MAX(readers->looked_to, looked_to);
	readers->missed = false;
}

/*
 * A reply is taken at the next round, which saves a wake-up, unless samples have fallen behind, or
 * two long rounds would keep them from their reader for over 100 ms.
 */
uint64_t op_jit_readers_due(const struct op_jit_readers *readers, uint64_t waiting)
{
	const uint64_t now = readers->count ? op_now() : 0;
	const uint64_t length = round_length(readers, now);
	uint64_t due = readers->round_at + length;

	if (!readers->count || (!waiting && now > readers->sampled_at + ACTIVE_NS))
		return UINT64_MAX;
	if (due <= now)
		due = now + length;
	for (const struct op_jit_reader *reader = LIST_FIRST(&readers->running); reader && waiting;
	     reader = LIST_NEXT(reader, link)) {
		const bool awaited =
			reader->phase == OP_READER_STARTING || reader->phase == OP_READER_BUSY;

		if (awaited && (is_behind(waiting, now, length) ||
		                reader->since < readers->round_at || !reader->introduced))
			due = MIN(due, now + MAX(POLL_NS, (now - reader->since) / 4));
		else if (awaited && length > SETTLED_ROUND_NS)
			due = MIN(due, now + REPLY_NS);
	}
	return due;
}
