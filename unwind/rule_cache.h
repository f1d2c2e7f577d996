/* Finds the unwind rule for an offset, through an unwinder's cache. Private to this folder. */
#pragma once

#include "elf/index_internal.h"
#include "unwind/unwinder.h"

static const struct op_unwind_rule no_rule = { .flags = OP_UNWIND_RULE_GUESS |
	                                                OP_UNWIND_RULE_FRAMED };

static inline bool is_kept_or_pushed(struct op_reg_rule saved, uint8_t reg)
{
	return saved.kind == OP_REG_RULE_AT_CFA ||
	       (saved.kind == OP_REG_RULE_REGISTER && saved.reg == reg && !saved.offset);
}

/* Whether a rule has the shape that usual.c follows, as nearly every caller's has. */
static inline bool is_usual(const struct op_arch *machine, const struct op_unwind_table *rows,
                            const struct op_unwind_rule *rule)
{
	return machine && rows->machine == machine->id &&
	       !(rule->flags & ~(uint32_t)(OP_UNWIND_RULE_FRAMED | OP_UNWIND_RULE_START)) &&
	       !rule->cfa_bias && rule->cfa.kind == OP_REG_RULE_REGISTER &&
	       (rule->cfa.reg == machine->sp || rule->cfa.reg == machine->fp) &&
	       rule->ra.kind == OP_REG_RULE_AT_CFA && is_kept_or_pushed(rule->fp, machine->fp) &&
	       is_kept_or_pushed(rule->spare, machine->spare);
}

static inline const struct op_unwind_rule *
find_rule(struct op_unwinder *unwinder, const struct op_index *index, uint64_t offset, bool *usual)
{
	if (!index || offset > UINT32_MAX)
		return &no_rule;
	const struct op_unwind_table *rows = &index->rows;
	const uint64_t hash = (offset + (rows->serial << 32)) * UINT64_C(0x9e3779b97f4a7c15);
	struct op_unwind_rule_slot *slot =
		&unwinder->cache[hash >> (64 - OP_UNWIND_RULE_CACHE_BITS)];

	if (slot->serial != rows->serial || slot->offset != offset) {
		const struct op_unwind_rule *rule = op_unwind_table_find(rows, (uint32_t)offset);

		if (!rule)
			return &no_rule;
		*slot = (struct op_unwind_rule_slot){ rows->serial, (uint32_t)offset,
			                              (uint16_t)(rule - rows->rules),
			                              is_usual(unwinder->machine, rows, rule) };
	}
	*usual = slot->usual;
	return &rows->rules[slot->rule];
}
