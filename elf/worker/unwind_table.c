#include "elf/worker/unwind_table.h"

#include "elf/worker/cfi.h"

static const struct op_unwind_rule guess = { .flags =
	                                             OP_UNWIND_RULE_GUESS | OP_UNWIND_RULE_FRAMED };

/* Returns the rule's id, or 0, the rule that finds no caller, if there is no room for another. */
static uint16_t look_up(struct op_unwind_row_list *rows, const struct op_unwind_rule *rule)
{
	const uint64_t hash = op_hash_bytes(rule, sizeof(*rule));
	struct op_probe probe = op_table_probe(&rows->rule_ids, hash);

	for (uint32_t id; (id = op_table_next(&rows->rule_ids, &probe));)
		if (memcmp(&rows->rules.items[id - 1], rule, sizeof(*rule)) == 0)
			return (uint16_t)(id - 1);
	if (rows->rules.count == OP_INDEX_RULES_MAX)
		return 0;
	if (!OP_VECTOR_PUSH(&rows->rules, *rule) ||
	    !op_table_add(&rows->rule_ids, hash, (uint32_t)rows->rules.count)) {
		rows->failed = true;
		return 0;
	}
	return (uint16_t)(rows->rules.count - 1);
}

/*
 * A cache before look_up: a few dozen rules make up nearly all rows, and differ in these offsets.
 * Without it, indexing cc1plus takes 17% more instructions.
 */
static uint16_t intern(struct op_unwind_row_list *rows, const struct op_unwind_rule *rule)
{
	const uint32_t key = (uint32_t)rule->cfa.offset + (uint32_t)rule->fp.offset * 4099 +
	                     (uint32_t)rule->spare.offset * 65599 + rule->flags;
	uint16_t *recent = &rows->recent[key * UINT32_C(0x9e3779b1) >> (32 - OP_RECENT_RULE_BITS)];

	if (*recent >= rows->rules.count ||
	    memcmp(&rows->rules.items[*recent], rule, sizeof(*rule)) != 0)
		*recent = look_up(rows, rule);
	return *recent;
}

/* Offsets never decrease. A row replaces one at the same offset. */
static void add_row(struct op_unwind_row_list *rows, uint64_t offset,
                    const struct op_unwind_rule *rule)
{
	size_t count = rows->offsets.count;

	if (rows->failed)
		return;
	if (offset >= UINT32_MAX) {
		offset = UINT32_MAX;
		rule = &guess;
	}
	const uint16_t id = intern(rows, rule);

	if (count && rows->offsets.items[count - 1] == offset)
		rows->offsets.count = rows->rule_of.count = --count;
	if (count && rows->rule_of.items[count - 1] == id)
		return;
	if (!OP_VECTOR_PUSH(&rows->offsets, (uint32_t)offset) ||
	    !OP_VECTOR_PUSH(&rows->rule_of, id))
		rows->failed = true;
}

/* The special frames that are still ahead. */
struct specials {
	const struct op_special_frame *items;
	size_t count;
};

static bool special_before(struct specials *specials, uint64_t start, uint64_t end)
{
	while (specials->count && specials->items->end <= start) {
		specials->items++;
		specials->count--;
	}
	return specials->count && specials->items->offset < end;
}

/* The derived rules, and the first of their steps that is still ahead. */
struct derived {
	const struct op_x86_frames *frames;
	size_t next;
};

/* Fills a stretch with derived rules, or else with the guess. All get the `flags`. */
static void add_derived(struct op_unwind_row_list *rows, struct derived *derived, uint64_t start,
                        uint64_t end, uint32_t flags)
{
	const struct op_x86_listing *listing = &derived->frames->listing;
	const struct op_unwind_rule fallback = { .flags = guess.flags | flags };

	add_row(rows, start, &fallback);
	for (; derived->next < listing->count; derived->next++) {
		const struct op_x86_step *step = &listing->items[derived->next];
		const uint64_t step_end = (uint64_t)step->offset + step->effect.length;
		struct op_unwind_rule rule = fallback;

		if (step->offset >= end)
			break;
		if (step_end <= start)
			continue;
		if (!(flags & OP_UNWIND_RULE_SWITCH) &&
		    (step->effect.action != OP_X86_PADDING ||
		     derived->frames->facts[derived->next].owner))
			rule = op_x86_frames_rule(derived->frames, derived->next);
		rule.flags |= flags;
		add_row(rows, MAX(start, step->offset), &rule);
		if (step_end > end)
			break;
		if (step->marks & OP_X86_LAST)
			add_row(rows, step_end, &fallback);
	}
}

static void fill_gap(struct op_unwind_row_list *rows, struct specials *specials,
                     struct derived *derived, uint64_t start, uint64_t end)
{
	while (start < end && special_before(specials, start, end)) {
		const struct op_special_frame *special = specials->items;

		if (special->offset > start)
			add_derived(rows, derived, start, special->offset, 0);
		start = MAX(start, special->offset);
		if (special->rule.flags & OP_UNWIND_RULE_GUESS)
			add_derived(rows, derived, start, MIN(end, special->end),
			            special->rule.flags & ~guess.flags);
		else
			add_row(rows, start, &special->rule);
		start = MIN(end, special->end);
	}
	add_derived(rows, derived, start, end, 0);
}

static void add_go_row(void *rows, uint64_t offset, const struct op_unwind_rule *rule)
{
	add_row(rows, offset, rule);
}

static void add_function(struct op_unwind_row_list *rows, struct specials *specials,
                         struct op_cfi *cfi, uint64_t offset)
{
	const uint32_t overriding = OP_UNWIND_RULE_ROOT | OP_UNWIND_RULE_START |
	                            OP_UNWIND_RULE_SIGNAL | OP_UNWIND_RULE_SWITCH;
	const uint32_t flags = special_before(specials, offset, offset + cfi->size)
	                               ? specials->items->rule.flags & overriding
	                               : 0;
	const struct op_unwind_rule *rule;
	struct op_unwind_rule marked;

	for (uint32_t at; (rule = op_cfi_next(cfi, &at));) {
		if (flags) {
			marked = *rule;
			marked.flags |= flags;
			/* What lies above it on the new stack is stale. */
			if (flags & OP_UNWIND_RULE_SWITCH)
				marked = (struct op_unwind_rule){ .flags = flags };
			rule = &marked;
		}
		add_row(rows, offset + at, rule);
	}
}

bool op_unwind_table_make(struct op_unwind_row_list *rows, const struct op_elf *image,
                          const struct op_eh_frame *frames, const struct op_other_frames *others)
{
	struct op_cfi cfi = { op_arch_find(image->header.e_machine),
		              image->header.e_machine == EM_PPC64 };
	struct specials specials = { others->special.items, others->special.count };
	struct derived derived = { &others->derived };
	uint64_t end = 0;

	intern(rows, &(struct op_unwind_rule){ 0 });
	intern(rows, &guess);
	for (size_t i = 0; i < frames->fdes.count && !rows->failed; i++) {
		const struct op_fde *fde = &frames->fdes.items[i];

		if (fde->offset > end)
			fill_gap(rows, &specials, &derived, end, fde->offset);
		if (frames->cies.items[fde->cie].go) {
			op_go_frames_rows(&others->go, fde, add_go_row, rows);
		} else {
			op_cfi_begin(&cfi, &frames->cies.items[fde->cie], fde);
			add_function(rows, &specials, &cfi, fde->offset);
		}
		end = fde->offset + fde->size;
	}
	fill_gap(rows, &specials, &derived, end, UINT64_MAX);
	return !rows->failed;
}

void op_unwind_table_free(struct op_unwind_row_list *rows)
{
	free(rows->rules.items);
	free(rows->offsets.items);
	free(rows->rule_of.items);
	op_table_free(&rows->rule_ids);
}
