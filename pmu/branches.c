/* Branch stacks: the words of `branches`, and which events can have one. */
#include <strings.h>

#include "base/parse.h"
#include "pmu/model.h"

/* Linux 5.19. It is an enumerator there, which #ifndef cannot see. */
#define BRANCH_PRIV_SAVE (UINT64_C(1) << 18)
#define BRANCH_KINDS                                                                               \
	(PERF_SAMPLE_BRANCH_ANY | PERF_SAMPLE_BRANCH_ANY_CALL | PERF_SAMPLE_BRANCH_ANY_RETURN |    \
	 PERF_SAMPLE_BRANCH_IND_CALL | PERF_SAMPLE_BRANCH_COND | PERF_SAMPLE_BRANCH_IND_JUMP |     \
	 PERF_SAMPLE_BRANCH_CALL | PERF_SAMPLE_BRANCH_ABORT_TX | PERF_SAMPLE_BRANCH_CALL_STACK)

/* As perf's -j. Of two words for one bit, the first is shown. */
static const struct {
	const char *word;
	uint64_t bit;
} words[] = {
	{ "any", PERF_SAMPLE_BRANCH_ANY },
	{ "call", PERF_SAMPLE_BRANCH_CALL },
	{ "any_call", PERF_SAMPLE_BRANCH_ANY_CALL },
	{ "ind_call", PERF_SAMPLE_BRANCH_IND_CALL },
	{ "return", PERF_SAMPLE_BRANCH_ANY_RETURN },
	{ "any_ret", PERF_SAMPLE_BRANCH_ANY_RETURN },
	{ "cond", PERF_SAMPLE_BRANCH_COND },
	{ "ind_jmp", PERF_SAMPLE_BRANCH_IND_JUMP },
	{ "abort_tx", PERF_SAMPLE_BRANCH_ABORT_TX },
	{ "stack", PERF_SAMPLE_BRANCH_CALL_STACK },
	{ "in_tx", PERF_SAMPLE_BRANCH_IN_TX },
	{ "no_tx", PERF_SAMPLE_BRANCH_NO_TX },
	{ "no_flags", PERF_SAMPLE_BRANCH_NO_FLAGS },
	{ "no_cycles", PERF_SAMPLE_BRANCH_NO_CYCLES },
	{ "save_type", PERF_SAMPLE_BRANCH_TYPE_SAVE },
	{ "hw_index", PERF_SAMPLE_BRANCH_HW_INDEX },
	{ "priv", BRANCH_PRIV_SAVE },
	{ "u", PERF_SAMPLE_BRANCH_USER },
	{ "k", PERF_SAMPLE_BRANCH_KERNEL },
	{ "hv", PERF_SAMPLE_BRANCH_HV },
};

int op_branches_parse(char *list, uint64_t *type, struct op_error *err)
{
	uint64_t bits = 0;

	if (strcasecmp(list, "none") == 0) {
		*type = 0;
		return 0;
	}
	for (const char *item; (item = op_next_item(&list));) {
		size_t i = 0;

		while (i < ARRAY_SIZE(words) && strcasecmp(item, words[i].word) != 0)
			i++;
		if (i == ARRAY_SIZE(words)) {
			bits = 0;
			break;
		}
		bits |= words[i].bit;
	}
	if (!bits)
		return op_fail(
			err, EINVAL,
			"not a kind of branch; write none, or a list of any, call, any_call, "
			"ind_call, return, cond, ind_jmp, u, k and perf's other words for -j");
	*type = bits & BRANCH_KINDS ? bits : bits | PERF_SAMPLE_BRANCH_ANY;
	return 0;
}

void op_branches_format(struct op_text *text, uint64_t type)
{
	const size_t start = text->size;

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (type & words[i].bit)
			op_text_printf(text, "%s%s", text->size > start ? "," : "", words[i].word);
		type &= ~words[i].bit;
	}
	if (text->size == start)
		op_text_add(text, "none");
}

/*
 * For a named model. On a real CPU the kernel knows better, as it also depends on the hypervisor.
 */
static bool lacks_branch_stack(const struct op_pmu *pmu)
{
	if (pmu->model == &op_model_amd)
		return pmu->generation < 0x19;
	if (pmu->model == &op_model_power)
		return pmu->generation < 8;
	return pmu->model == &op_model_arm;
}

int op_setup_branches(struct op_setup *setup, struct op_error *err)
{
	const struct op_evsel *evsel = setup->evsel;
	struct perf_event_attr *attr = &setup->pmu_attr->attr;

	if (!setup->setting->branches)
		return 0;
	if (evsel->class != OP_EVENT_HARDWARE)
		return op_fail(err, EOPNOTSUPP,
		               "%.100s has no branch stack, as only the CPU's own counters do; use "
		               "cycles on a machine with a PMU, or write none to branches",
		               evsel->name);
	if (!op_evsel_samples(evsel))
		return op_fail(
			err, EINVAL,
			"only samples have a branch stack; write a period or a rate to count, "
			"or none to branches");
	if (op_pmu_is_named(setup->pmu) && lacks_branch_stack(setup->pmu))
		return op_fail(err, EOPNOTSUPP, "%s keeps no branch stack; write none to branches",
		               setup->pmu->name);
	attr->sample_type |= PERF_SAMPLE_BRANCH_STACK;
	attr->branch_sample_type = setup->setting->branches;
	return 0;
}
