#include "report/sample_fields.h"

#include <linux/perf_event.h>

static uint64_t bits(uint64_t value, unsigned shift, unsigned width)
{
	return value >> shift & ((UINT64_C(1) << width) - 1);
}

/* Words joined by commas, after whatever the text held at `start`. */
struct list {
	struct op_text *text;
	size_t start;
};

static void list_add(const struct list *list, const char *word)
{
	if (list->text->size > list->start)
		op_text_char(list->text, ',');
	op_text_add(list->text, word);
}

static void list_end(const struct list *list, const char *if_empty)
{
	if (list->text->size == list->start)
		op_text_add(list->text, if_empty);
}

/* Adds `words[n]` for each bit n that is set and has one. */
#define LIST_BITS(list, value, words) list_bits(list, value, words, ARRAY_SIZE(words))

static void list_bits(const struct list *list, uint64_t value, const char *const *words,
                      size_t count)
{
	for (size_t bit = 0; bit < count; bit++)
		if (value >> bit & 1 && words[bit])
			list_add(list, words[bit]);
}

/* The fields of perf_mem_data_src that older headers lack. */
enum {
	REMOTE_SHIFT = 37,
	SNOOPX_SHIFT = 38,
	BLOCKED_SHIFT = 40,
	HOPS_SHIFT = 43,
};

/* The level has two encodings. The number is the newer, and wins where both are given. */
static void list_level(const struct list *list, uint64_t data_src)
{
	static const char *const numbered[16] = {
		NULL,  "L1", "L2",    "L3",  "L4",  "L2-MHB", "memory-side-cache", NULL, "uncached",
		"CXL", "IO", "cache", "LFB", "RAM", "PMEM",
	};
	static const char *const flagged[14] = {
		[3] = "L1",   "LFB",          "L2",           "L3", "RAM",      "remote-RAM",
		"remote-RAM", "remote-cache", "remote-cache", "IO", "uncached",
	};
	const uint64_t level = bits(data_src, PERF_MEM_LVL_SHIFT, 14);
	const char *name = numbered[bits(data_src, OP_MEM_LVLNUM_SHIFT, 4)];
	const bool hit = level & PERF_MEM_LVL_HIT;
	const size_t before = list->text->size;

	if (name) {
		list_add(list, bits(data_src, REMOTE_SHIFT, 1) ? "remote-" : "");
		op_text_add(list->text, name);
	}
	for (size_t bit = 0; !name && bit < ARRAY_SIZE(flagged); bit++) {
		if (!(level >> bit & 1) || !flagged[bit])
			continue;
		const bool first = list->text->size == before;

		if (first)
			list_add(list, "");
		op_text_add(list->text, first ? "" : "/");
		op_text_add(list->text, flagged[bit]);
	}
	if (!hit && !(level & PERF_MEM_LVL_MISS))
		return;
	if (list->text->size == before)
		list_add(list, hit ? "hit" : "miss");
	else
		op_text_add(list->text, hit ? "-hit" : "-miss");
}

static void list_tlb(const struct list *list, uint64_t tlb)
{
	static const char *const index[] = { "", "-L1", "-L2", "-L1/L2" };

	if (tlb & (PERF_MEM_TLB_HIT | PERF_MEM_TLB_MISS)) {
		list_add(list, "tlb");
		op_text_add(list->text, index[tlb / PERF_MEM_TLB_L1 % 4]);
		op_text_add(list->text, tlb & PERF_MEM_TLB_HIT ? "-hit" : "-miss");
	}
	if (tlb & PERF_MEM_TLB_WK)
		list_add(list, "tlb-walk");
	if (tlb & PERF_MEM_TLB_OS)
		list_add(list, "tlb-fault");
}

void op_format_data_src(struct op_text *text, uint64_t data_src)
{
	static const char *const operations[] = { NULL, "load", "store", "prefetch", "exec" };
	static const char *const hops[8] = { NULL, "same-node", "same-socket", "same-board",
		                             "other-board" };
	static const char *const snoops[] = { NULL, "snoop-none", "snoop-hit", "snoop-miss",
		                              "snoop-hitm" };
	static const char *const more_snoops[] = { "snoop-forward", "snoop-peer" };
	static const char *const locks[] = { NULL, "locked" };
	static const char *const blocks[] = { NULL, "blocked-data", "blocked-address" };
	const struct list list = { text, text->size };

	LIST_BITS(&list, data_src, operations);
	list_level(&list, data_src);
	if (hops[bits(data_src, HOPS_SHIFT, 3)])
		list_add(&list, hops[bits(data_src, HOPS_SHIFT, 3)]);
	LIST_BITS(&list, data_src >> PERF_MEM_SNOOP_SHIFT, snoops);
	LIST_BITS(&list, data_src >> SNOOPX_SHIFT, more_snoops);
	list_tlb(&list, bits(data_src, PERF_MEM_TLB_SHIFT, 7));
	LIST_BITS(&list, data_src >> PERF_MEM_LOCK_SHIFT, locks);
	LIST_BITS(&list, data_src >> BLOCKED_SHIFT, blocks);
	list_end(&list, "unknown");
}

static void format_key(struct op_text *text, const char *key)
{
	op_text_char(text, '\t');
	op_text_add(text, key);
	op_text_char(text, '=');
}

static void format_hex(struct op_text *text, const char *key, uint64_t value)
{
	format_key(text, key);
	op_text_hex(text, value);
}

static void format_decimal(struct op_text *text, const char *key, uint64_t value)
{
	format_key(text, key);
	op_text_decimal(text, value);
}

static void format_ibs_fetch(struct op_text *text, uint64_t control)
{
	static const char *const words[] = {
		[50] = "completed",     [51] = "icache-miss",  [52] = "phys-valid",
		[55] = "itlb-L1-miss",  [56] = "itlb-L2-miss", [58] = "L2-miss",
		[60] = "op-cache-miss", [61] = "L3-miss",
	};

	format_key(text, "ibs");
	const struct list list = { text, text->size };

	LIST_BITS(&list, control, words);
	list_end(&list, "none");
	format_decimal(text, "ibs_fetch_latency", bits(control, 32, 16));
}

static void format_ibs_op(struct op_text *text, uint64_t data, uint64_t data3)
{
	enum {
		LOAD = 1 << 0,
		DCACHE_MISS = 1 << 7,
	};
	static const char *const op_oprofile[] = {
		[34] = "return",      [35] = "taken", [36] = "mispredicted", [37] = "branch",
		[38] = "rip-invalid", [39] = "fused", [40] = "microcode",
	};
	static const char *const memory_words[] = {
		[0] = "load",
		[1] = "store",
		[2] = "dtlb-L1-miss",
		[3] = "dtlb-L2-miss",
		[7] = "dcache-miss",
		[8] = "misaligned",
		[13] = "write-combining",
		[14] = "uncached",
		[15] = "locked",
		[17] = "linear-valid",
		[18] = "phys-valid",
		[20] = "L2-miss",
		[21] = "prefetch",
	};

	format_key(text, "ibs");
	const struct list list = { text, text->size };

	LIST_BITS(&list, data, op_oprofile);
	LIST_BITS(&list, data3, memory_words);
	list_end(&list, "none");
	format_decimal(text, "ibs_tag_to_retire", bits(data, 16, 16));
	format_decimal(text, "ibs_completion_to_retire", bits(data, 0, 16));
	if (data3 & LOAD && data3 & DCACHE_MISS)
		format_decimal(text, "ibs_miss_latency", bits(data3, 32, 16));
}

static void format_ibs(struct op_text *text, uint32_t counter, const struct op_ibs_registers *ibs)
{
	static const char *const fetch_keys[OP_IBS_REGISTERS_MAX] = { "ibs_fetch_linear",
		                                                      "ibs_fetch_ctl",
		                                                      "ibs_fetch_phys" };
	static const char *const op_keys[OP_IBS_REGISTERS_MAX] = {
		"ibs_op_rip",    "ibs_op_data", "ibs_op_data2",      "ibs_op_data3",
		"ibs_dc_linear", "ibs_dc_phys", "ibs_branch_target",
	};
	/* A recording's IBS events are numbered counters, so the count also tells. */
	const bool fetch = counter == OP_COUNTER_IBS_FETCH || ibs->count < 6;
	const char *const *keys = fetch ? fetch_keys : op_keys;

	if (ibs->count < 3)
		return;
	if (fetch)
		format_ibs_fetch(text, ibs->values[1]);
	else
		format_ibs_op(text, ibs->values[1], ibs->values[3]);
	for (uint32_t i = 0; i < ibs->count && keys[i]; i++)
		format_hex(text, keys[i], ibs->values[i]);
}

void op_format_sections(struct op_text *text, uint32_t counter, const struct op_sections *sections)
{
	const struct op_memory_access access = op_memory_access_of(sections);
	const struct op_ibs_registers ibs = op_ibs_registers_of(sections);

	if (access.addr)
		format_hex(text, "addr", access.addr);
	if (access.weight)
		format_decimal(text, "weight", access.weight);
	if (access.has_data_src) {
		format_key(text, "data_src");
		op_format_data_src(text, access.data_src);
		format_hex(text, "data_src_raw", access.data_src);
	}
	format_ibs(text, counter, &ibs);
}

static void format_branches(struct op_text *text, const struct op_branch *branches, size_t count)
{
	format_key(text, "branches");
	for (const struct op_branch *branch = branches; branch < branches + count; branch++) {
		if (branch > branches)
			op_text_char(text, ',');
		op_text_hex(text, branch->from);
		op_text_char(text, '/');
		op_text_hex(text, branch->to);
		op_text_add(text, branch->flags & OP_BRANCH_PREDICTED ? "/P"
		                  : branch->flags & OP_BRANCH_MISSED  ? "/M"
		                                                      : "/-");
	}
}

void op_format_extras(struct op_text *text, const struct op_trace_format *format,
                      const struct op_sections *sections)
{
	const struct op_section fields = op_sections_find(sections, OP_SECTION_FIELDS);
	const struct op_section counts = op_sections_find(sections, OP_SECTION_COUNTS);
	const struct op_section branches = op_sections_find(sections, OP_SECTION_BRANCHES);

	for (uint32_t i = 0; fields.data && i < format->count; i++) {
		op_text_add(text, "\tfield.");
		op_text_add(text, format->fields[i].name);
		op_text_char(text, '=');
		op_trace_format_value(text, &format->fields[i], fields);
	}
	for (size_t i = 0; i < counts.size / sizeof(struct op_group_count); i++) {
		const struct op_group_count *count = (const struct op_group_count *)counts.data + i;

		op_text_add(text, "\tcounter.");
		op_text_decimal(text, count->counter);
		op_text_char(text, '=');
		op_text_decimal(text, count->value);
	}
	if (branches.size)
		format_branches(text, branches.data, branches.size / sizeof(struct op_branch));
}
