#include "unwind/unwinder.h"

uint64_t op_unwind_regs_mask(void)
{
	const struct op_arch *machine = op_arch_find(op_arch_native());
	uint64_t mask = 0;

	for (uint32_t reg = 0; machine && reg <= machine->pc; reg++)
		mask |= BIT(machine->perf_register[reg]);
	return mask;
}

struct op_unwinder *op_unwinder_new_for(uint32_t machine_id, uint64_t regs_mask, bool use_chain)
{
	const struct op_arch *machine = op_arch_find(machine_id);
	struct op_unwinder *unwinder = calloc(1, sizeof(*unwinder));

	if (!unwinder)
		return NULL;
	unwinder->use_chain = use_chain;
	unwinder->reg_count = (uint32_t)__builtin_popcountll(regs_mask);
	if (!machine || !machine->pc)
		return unwinder;
	for (uint32_t reg = 0; reg <= machine->pc; reg++) {
		const uint64_t bit = BIT(machine->perf_register[reg]);

		if (regs_mask & bit) {
			unwinder->sampled |= BIT(reg);
			unwinder->position[reg] =
				(uint8_t)__builtin_popcountll(regs_mask & (bit - 1));
		}
	}
	if (unwinder->sampled & BIT(machine->pc) && unwinder->sampled & BIT(machine->sp))
		unwinder->machine = machine;
	return unwinder;
}

struct op_unwinder *op_unwinder_new(uint64_t regs_mask, bool use_chain)
{
	return op_unwinder_new_for(op_arch_native(), regs_mask, use_chain);
}

void op_unwinder_set_limits(struct op_unwinder *unwinder, struct op_capture_limits limits)
{
	unwinder->limits = limits;
}

void op_unwinder_free(struct op_unwinder *unwinder)
{
	free(unwinder);
}
