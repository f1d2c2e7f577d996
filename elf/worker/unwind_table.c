#include "elf/worker/unwind_table.h"

#include "elf/worker/usual_cfi.h"

enum {
	GUESS_ID = 1,
	FDES_AHEAD = 8,
	BYTES_PER_ROW = 3, /* of a program: an advance, and an instruction with an operand */
};

static const struct op_unwind_rule guess = { .flags =
	                                             OP_UNWIND_RULE_GUESS | OP_UNWIND_RULE_FRAMED };

/* Returns the rule's id, or 0, the rule that finds no caller, if there is no room for another. */
static uint16_t intern(struct op_unwind_row_list *rows, const struct op_unwind_rule *rule)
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

/* Offsets never decrease. A row replaces one at the same offset. */
static inline void add_row_by_id(struct op_unwind_row_list *rows, uint32_t offset, uint16_t id)
{
	struct op_offset_list *list = &rows->rule_at;
	const struct op_offset_table so_far = op_offset_list_table(list);
	const size_t count = so_far.count - op_offset_table_ends_at(&so_far, so_far.count, offset);

	list->entries.count = count;
	if (!count || op_offset_entry_value(list->entries.items[count - 1]) != id)
		rows->failed |= !op_offset_list_add(list, offset, id);
}

static void add_row(struct op_unwind_row_list *rows, uint64_t offset,
                    const struct op_unwind_rule *rule)
{
	add_row_by_id(rows, (uint32_t)MIN(offset, rows->end),
	              offset >= rows->end || rule == &guess ? GUESS_ID : intern(rows, rule));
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

	add_row(rows, start, flags ? &fallback : &guess);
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

static inline uint16_t intern_usual(struct op_unwind_row_list *rows, struct op_cfi *cfi,
                                    uint64_t state)
{
	const uint64_t hash = (state + (uintptr_t)cfi->cie) * UINT64_C(0x9e3779b97f4a7c15);
	struct op_recent_rule *recent = &rows->recent[hash >> (64 - OP_RECENT_RULE_BITS)];

	if (recent->state != state || recent->cie != cfi->cie)
		*recent = (struct op_recent_rule){ state, cfi->cie,
			                           intern(rows, op_usual_cfi_rule(cfi, state)) };
	return recent->id;
}

static bool reserve(struct op_unwind_row_list *rows, size_t count)
{
	rows->failed |= !OP_VECTOR_RESERVE(&rows->rule_at.entries, count);
	return !rows->failed;
}

/* Returns false, having added nothing, unless the function's program is a usual one. */
static bool add_usual_function(struct op_unwind_row_list *rows, struct op_cfi *cfi, uint64_t offset)
{
	struct op_offset_list *list = &rows->rule_at;
	struct op_usual_row usual[OP_USUAL_ROWS_MAX];
	const size_t count = offset + cfi->size < rows->end ? op_usual_cfi_run(cfi, usual) : 0;

	if (!count || !reserve(rows, list->entries.count + count))
		return false;
	uint16_t last = intern_usual(rows, cfi, usual[0].state);

	add_row_by_id(rows, (uint32_t)offset, last);
	for (size_t i = 1; i < count; i++) {
		const uint32_t at = (uint32_t)offset + usual[i].at;
		const uint16_t id = intern_usual(rows, cfi, usual[i].state);

		rows->failed |= !op_offset_list_reach(list, at);
		list->entries.items[list->entries.count] = op_offset_entry(at, id);
		list->entries.count += id != last;
		last = id;
	}
	return true;
}

/* Adds a rule of the CFI, but for the landings among its code. */
static void add_around_landings(struct op_unwind_row_list *rows, struct specials *specials,
                                uint64_t start, uint64_t end, const struct op_unwind_rule *rule)
{
	while (start < end && special_before(specials, start, end) &&
	       specials->items->rule.flags & OP_UNWIND_RULE_LANDING) {
		if (specials->items->offset > start)
			add_row(rows, start, rule);
		add_row(rows, MAX(start, specials->items->offset), &specials->items->rule);
		start = specials->items->end;
	}
	if (start < end)
		add_row(rows, start, rule);
}

static void add_function(struct op_unwind_row_list *rows, struct specials *specials,
                         struct op_cfi *cfi, uint64_t offset)
{
	const uint32_t overriding = OP_UNWIND_RULE_ROOT | OP_UNWIND_RULE_START |
	                            OP_UNWIND_RULE_SIGNAL | OP_UNWIND_RULE_SWITCH |
	                            OP_UNWIND_RULE_IN_LANDING;
	const uint32_t special = special_before(specials, offset, offset + cfi->size)
	                                 ? specials->items->rule.flags
	                                 : 0;
	const uint32_t flags = special & overriding;
	const struct op_unwind_rule *rule;
	struct op_unwind_rule marked;

	if (!flags && !(special & OP_UNWIND_RULE_LANDING) && add_usual_function(rows, cfi, offset))
		return;
	for (uint32_t at; (rule = op_cfi_next(cfi, &at));) {
		if (flags) {
			marked = *rule;
			marked.flags |= flags;
			/* What lies above it on the new stack is stale. */
			if (flags & OP_UNWIND_RULE_SWITCH)
				marked = (struct op_unwind_rule){ .flags = flags };
			rule = &marked;
		}
		add_around_landings(rows, specials, offset + at, offset + cfi->at, rule);
	}
}

/* To grow is to copy, and to fault in new pages. Room that stays unused costs neither. */
static size_t expected_rows(const struct op_eh_frame *frames)
{
	size_t count = 2 * frames->fdes.count;

	for (size_t i = 0; i < frames->fdes.count; i++)
		count += MIN(frames->fdes.items[i].program_size / BYTES_PER_ROW, OP_USUAL_ROWS_MAX);
	return count;
}

bool op_unwind_table_make(struct op_unwind_row_list *rows, const struct op_elf *image,
                          const struct op_eh_frame *frames, const struct op_other_frames *others)
{
	struct op_cfi cfi = { op_arch_find(image->header.e_machine),
		              image->header.e_machine == EM_PPC64 };
	struct specials specials = { others->special.items, others->special.count };
	struct derived derived = { &others->derived };
	uint64_t end = 0;

	rows->end = (uint32_t)MIN(image->size, UINT32_MAX);
	reserve(rows, expected_rows(frames));
	intern(rows, &(struct op_unwind_rule){ 0 });
	intern(rows, &guess);
	for (size_t i = 0; i < frames->fdes.count && !rows->failed; i++) {
		const struct op_fde *fde = &frames->fdes.items[i];

		if (i + FDES_AHEAD < frames->fdes.count)
			__builtin_prefetch(fde[FDES_AHEAD].program);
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
	op_offset_list_free(&rows->rule_at);
	op_table_free(&rows->rule_ids);
}
