/* `summary`: the counts with figures derived from them, the books, and what was missed. */
#include <inttypes.h>
#include <linux/perf_event.h>
#include <strings.h>

#include "report/format.h"
#include "report/notes.h"
#include "report/stolen.h"
#include "report/views/views.h"

/* A generic event, known by its encoding or, where a model makes it a raw one, by its name. */
struct generic {
	const char *name;
	uint32_t type;
	uint32_t config;
};

#define HARDWARE(name, config)                                                                     \
	{                                                                                          \
		name, PERF_TYPE_HARDWARE, PERF_COUNT_HW_##config                                   \
	}
#define CACHE(name, cache, result)                                                                 \
	{                                                                                          \
		name, PERF_TYPE_HW_CACHE,                                                          \
			PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_RESULT_##result << 16    \
	}
#define CYCLES HARDWARE("cycles", CPU_CYCLES)

static const struct ratio {
	struct generic part;
	struct generic whole;
	double scale;
	const char *words;
} ratios[] = {
	{ HARDWARE("instructions", INSTRUCTIONS), CYCLES, 1, " instructions per cycle" },
	{ HARDWARE("stalled-cycles-frontend", STALLED_CYCLES_FRONTEND), CYCLES, 100,
	  "% of cycles idle in the front end" },
	{ HARDWARE("stalled-cycles-backend", STALLED_CYCLES_BACKEND), CYCLES, 100,
	  "% of cycles idle in the back end" },
	{ HARDWARE("branch-misses", BRANCH_MISSES), HARDWARE("branches", BRANCH_INSTRUCTIONS), 100,
	  "% of branches" },
	{ HARDWARE("cache-misses", CACHE_MISSES), HARDWARE("cache-references", CACHE_REFERENCES),
	  100, "% of cache references" },
	{ CACHE("L1-dcache-load-misses", L1D, MISS), CACHE("L1-dcache-loads", L1D, ACCESS), 100,
	  "% of L1 data loads" },
	{ CACHE("LLC-load-misses", LL, MISS), CACHE("LLC-loads", LL, ACCESS), 100,
	  "% of last-level loads" },
	{ CACHE("dTLB-load-misses", DTLB, MISS), CACHE("dTLB-loads", DTLB, ACCESS), 100,
	  "% of data TLB loads" },
};

/* Whether `spelling` is `name`, alone or as PMU/name/. */
static bool is_spelled(const char *spelling, const char *name)
{
	const char *slash = strchr(spelling, '/');
	const size_t length = strlen(name);

	if (!slash)
		return strcasecmp(spelling, name) == 0;
	return strncasecmp(slash + 1, name, length) == 0 && slash[1 + length] == '/';
}

static bool is_event(const struct op_slot_facts *slot, const struct generic *event)
{
	/* The upper half of a generic config names the kind of core. */
	return slot->enabled && (is_spelled(slot->event, event->name) ||
	                         (slot->type == event->type && slot->unit == OP_UNIT_EVENTS &&
	                          (uint32_t)slot->config == event->config));
}

static bool show_ratio(struct op_text *text, const struct op_facts *facts,
                       const struct op_slot_facts *slot)
{
	for (const struct ratio *ratio = ratios; ratio < ratios + ARRAY_SIZE(ratios); ratio++) {
		for (uint32_t i = 0; i < OP_SLOTS && is_event(slot, &ratio->part); i++) {
			const struct op_slot_facts *whole = &facts->slots[i];

			/* Counts of different modes, or of different types of core, do not divide.
			 */
			if (!is_event(whole, &ratio->whole) || !whole->value ||
			    whole->kernel != slot->kernel || whole->user != slot->user ||
			    strcmp(whole->missing_cores, slot->missing_cores) != 0)
				continue;
			op_text_printf(text, "  # %.2f%s",
			               ratio->scale * (double)slot->value / (double)whole->value,
			               ratio->words);
			return true;
		}
	}
	return false;
}

/* A slot's value, less the time that was stolen. */
static uint64_t own_value(const struct op_slot_facts *slot)
{
	return slot->value - MIN(slot->value, op_stolen_ns(slot));
}

static uint64_t cpu_time(const struct op_facts *facts)
{
	for (uint32_t i = 0; i < OP_SLOTS; i++)
		if (facts->slots[i].enabled && facts->slots[i].unit == OP_UNIT_CPU_NS)
			return own_value(&facts->slots[i]);
	return 0;
}

static void show_rate(struct op_text *text, const struct op_facts *facts,
                      const struct op_slot_facts *slot)
{
	static const char *const prefixes[] = { "", " K", " M", " G" };
	const uint64_t cpu_ns = cpu_time(facts);
	double per_ns = (double)own_value(slot) / (double)facts->duration_ns;
	size_t power = 0;

	if (slot->unit != OP_UNIT_EVENTS) {
		op_text_printf(text, "  # %.3f %s", per_ns,
		               slot->unit == OP_UNIT_CPU_NS ? "CPUs utilized" : "threads waiting");
		return;
	}
	if (cpu_ns)
		per_ns = (double)slot->value / (double)cpu_ns;
	if (cpu_ns && !slot->missing_cores[0] && is_event(slot, &(struct generic)CYCLES)) {
		op_text_printf(text, "  # %.3f GHz", per_ns);
		return;
	}
	double rate = per_ns * NS_PER_SEC;

	for (; rate >= 1000 && power + 1 < ARRAY_SIZE(prefixes); power++)
		rate /= 1000;
	op_text_printf(text, "  # %.3f%s per %s", rate, prefixes[power],
	               cpu_ns ? "CPU second" : "second");
}

static void show_counter(struct op_text *text, const struct op_facts *facts,
                         const struct op_slot_facts *slot)
{
	const bool counted = !op_slot_never_ran(slot);

	if (!counted)
		op_text_printf(text, "%18s     ", "<not counted>");
	else if (slot->unit == OP_UNIT_EVENTS)
		op_text_printf(text, "%18" PRIu64 "     ", slot->value);
	else
		op_text_printf(text, "%18.2f ms  ", (double)own_value(slot) / NS_PER_MS);
	const size_t start = text->size;

	op_show_name(text, slot->event, "");
	if (slot->kernel != slot->user && slot->unit == OP_UNIT_EVENTS)
		op_text_add(text, slot->user ? ":u" : ":k");
	if (counted && facts->duration_ns) {
		op_text_printf(text, "%*s", (int)(24 - MIN(text->size - start, 24)), "");
		if (!show_ratio(text, facts, slot))
			show_rate(text, facts, slot);
	}
	if (op_slot_is_multiplexed(slot))
		op_text_printf(text, "  (ran %.2f%% of the time)",
		               op_percent(slot->running_ns, slot->enabled_ns));
	op_text_char(text, '\n');
	if (op_stolen_ns(slot))
		op_text_printf(text, "%18.2f ms  stolen\n", (double)slot->stolen_ns / NS_PER_MS);
}

static void show_books(struct op_text *text, const struct op_facts *facts)
{
	op_text_printf(text,
	               "\nSamples: %" PRIu64 " received, %" PRIu64 " delivered, %" PRIu64
	               " buffered, %" PRIu64 " lost per CPU, %" PRIu64 " %s\n",
	               facts->received, facts->delivered, facts->buffered, facts->lost_ring,
	               facts->lost_buffer,
	               facts->keeps_buffer ? "lost from buffer" : "not buffered");
	if (facts->lost_buffer && facts->keeps_buffer)
		op_text_printf(text,
		               "Buffer full: %.2f%% of the samples are in the profiles but not in "
		               "buffer; read it during the run, or raise buffer_size.\n",
		               op_percent(facts->lost_buffer, facts->received));
}

static bool show_slot_notes(struct op_text *text, const struct op_report_input *input,
                            uint32_t slot)
{
	AUTO_DIGEST struct op_digest digest = { 0 };
	AUTO_TEXT struct op_text notes = { 0 };

	if (!op_digest_make(&digest, input, slot, OP_DIGEST_LEAF_NAMES))
		return false;
	const bool samples = op_slot_samples(digest.slot);

	/* A summary is of the whole run, but the profile only goes back to the last rotation. */
	const bool rotated = digest.slot->samples > digest.samples;
	struct op_digest whole = digest;

	if (rotated) {
		whole.samples = digest.slot->samples;
		whole.weight = digest.slot->weight;
	}
	if (samples)
		op_show_empty_note(&notes, "  ", &whole);
	op_show_counter_notes(&notes, "  ", &digest);
	op_show_gap_notes(&notes, "  ", &digest);
	if (!samples && !notes.size)
		return !notes.failed;
	op_text_printf(text, "\n%s/ ", op_slot_name(slot));
	if (samples)
		op_show_title(text, &whole);
	else
		op_show_name(text, digest.slot->event, "");
	if (rotated)
		op_text_printf(text, "; the profile has the %" PRIu64 " since the last rotate",
		               digest.samples);
	op_text_printf(text, "\n%s", op_text_string(&notes));
	return !notes.failed;
}

bool op_render_summary(const struct op_report_input *input, struct op_text *text)
{
	const struct op_facts *facts = input->facts;
	bool samples = false;

	if (facts->state == OP_RUN_NONE) {
		op_text_add(text,
		            "There has been no run; write 1 to 0/enabled, then 1 to enable.\n");
		op_show_run_notes(text, "", facts);
		return true;
	}
	op_text_add(text, "Counts for ");
	op_text_escaped(text, facts->target, "");
	op_text_add(text, facts->state == OP_RUN_RUNNING ? ", still running:\n\n" : ":\n\n");
	for (uint32_t i = 0; i < OP_SLOTS; i++) {
		if (facts->slots[i].enabled)
			show_counter(text, facts, &facts->slots[i]);
		samples |= op_slot_samples(&facts->slots[i]);
	}
	op_text_printf(text, "\n%18.6f s   elapsed, on ", (double)facts->duration_ns / NS_PER_SEC);
	op_show_counted(text, facts->cpus, "CPU");
	op_text_char(text, '\n');
	if (samples)
		show_books(text, facts);
	op_show_run_notes(text, "", facts);
	for (uint32_t i = 0; i < OP_SLOTS; i++)
		if (facts->slots[i].enabled && !show_slot_notes(text, input, i))
			return false;
	return true;
}
