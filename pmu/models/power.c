/* IBM's POWER cores. Counter N is PMC N+1 wherever mmcr1 selects the events. */
#include <inttypes.h>
#include <stdio.h>

#include "pmu/model.h"
#include "pmu/models/mmcr.h"

static uint32_t count_counters(const struct op_pmu *pmu)
{
	return pmu->generation == 4 ? OP_NUMBERED_COUNTERS : OP_POWER_PMCS;
}

static int apply_mmcr1(struct op_setup *setup, struct op_error *err)
{
	const uint32_t pmc = setup->evsel->counter + 1;
	const uint64_t mmcr1 = setup->system->mmcr1;
	struct perf_event_attr *attr = &setup->pmu_attr->attr;
	struct op_evsel *evsel = setup->evsel;
	/* The first counter starts out with `cycles`, and the others with 0. */
	const bool is_default = pmc == 1 && strcmp(setup->setting->event, "cycles") == 0;
	const bool is_blank = setup->event->is_number && !attr->config;

	if (!is_blank && !mmcr1)
		return 0;
	if (!is_blank && !is_default)
		return op_fail(err, EINVAL,
		               "mmcr1 selects this counter's event; write 0 to event, or to mmcr1");
	attr->type = setup->event->device.type;
	attr->config = setup->pmu->generation < 8
	                       ? (uint64_t)pmc << OP_POWER_PMC_SHIFT
	                       : op_mmcr1_code(setup->pmu->generation, mmcr1, pmc);
	snprintf(evsel->name, sizeof(evsel->name), "PMC%u%s", pmc,
	         attr->config & 0xff ? "" : " (off: mmcr1 selects no event)");
	return 0;
}

static int apply_mmcra(struct op_setup *setup, struct op_error *err)
{
	struct perf_event_attr *attr = &setup->pmu_attr->attr;
	uint64_t config1;
	const uint64_t code = op_mmcra_code(setup->pmu->generation, setup->system->mmcra, &config1);

	if (!code && !config1)
		return 0;
	const int result = op_event_is_generic(attr) ? op_setup_make_raw(setup, err) : 0;

	if (result == -ENOENT)
		return op_fail(err, EINVAL,
		               "mmcra needs a raw code; write one to event, or use mmcr1");
	if (result < 0 || op_bits(attr->config, OP_POWER_PMC_SHIFT, 4) > OP_POWER_PROGRAMMABLE)
		return result;
	if (attr->config >> OP_POWER_SAMPLE_SHIFT || attr->config1)
		return op_fail(
			err, EINVAL,
			"the event sets its own sampling mode or threshold; write 0 to mmcra");
	attr->config |= code;
	attr->config1 = config1;
	return 0;
}

static int apply_freezes(struct op_setup *setup, struct op_error *err)
{
	const uint64_t mmcr0 = setup->system->mmcr0;
	struct perf_event_attr *attr = &setup->pmu_attr->attr;

	if (mmcr0 & OP_MMCR0_FC56 && !op_event_is_generic(attr) &&
	    (attr->config == OP_POWER_PMC5_EVENT || attr->config == OP_POWER_PMC6_EVENT))
		return op_fail(err, EINVAL,
		               "FC56, bit 4 of mmcr0, freezes PMC5 and PMC6; clear it");
	if (mmcr0 & OP_MMCR0_FCS && mmcr0 & OP_MMCR0_FCP)
		return op_fail(err, EINVAL, "FCS and FCP in mmcr0 freeze both modes; clear one");
	setup->evsel->kernel &= !(mmcr0 & OP_MMCR0_FCS);
	setup->evsel->user &= !(mmcr0 & OP_MMCR0_FCP);
	attr->exclude_hv = !!(mmcr0 & OP_MMCR0_FCHV);
	attr->exclude_idle = !!(mmcr0 & OP_MMCR0_FCWAIT);
	return 0;
}

static bool is_reserved_sampling(uint32_t generation, uint64_t mode)
{
	static const uint8_t reserved[] = { 0x05, 0x09, 0x0d, 0x19, 0x1a, 0x1d, 0x1e };

	return (mode & 3) == 3 || memchr(reserved, (int)mode, sizeof(reserved)) ||
	       mode == (generation == 9 ? 0x0c : 0x10);
}

/* What the driver would refuse without saying why. */
static int check_code(uint32_t generation, uint64_t code, struct op_error *err)
{
	const uint64_t pmc = op_bits(code, OP_POWER_PMC_SHIFT, 4);
	const uint64_t mode = op_bits(code, OP_POWER_SAMPLE_SHIFT, 5);
	const uint64_t compare = op_bits(code, 40, 10);
	const uint64_t undefined = code & (generation == 8 ? 0x600 : generation == 9 ? 0x200 : 0);

	if (undefined)
		return op_fail(err, EINVAL,
		               "bit %d of 0x%" PRIx64 " is reserved on this CPU; clear it",
		               __builtin_ctzll(undefined), code);
	if (pmc > OP_POWER_PMCS)
		return op_fail(err, EINVAL, "there is no PMC%" PRIu64 "; put 0 to 6 in bits 16-19",
		               pmc);
	if (pmc > OP_POWER_PROGRAMMABLE && code != OP_POWER_PMC5_EVENT &&
	    code != OP_POWER_PMC6_EVENT)
		return op_fail(err, EINVAL,
		               "PMC5 counts only 0x%x, and PMC6 only 0x%x; use another",
		               OP_POWER_PMC5_EVENT, OP_POWER_PMC6_EVENT);
	if (generation > 8 && is_reserved_sampling(generation, mode))
		return op_fail(err, EINVAL,
		               "sampling mode 0x%" PRIx64
		               " (RAND_SAMP_MODE with RAND_SAMP_ELIG) is reserved; choose another",
		               mode);
	if (generation > 8 && (op_bits(code, OP_POWER_THRESHOLD_SHIFT, 4) == 0xf ||
	                       op_bits(code, OP_POWER_THRESHOLD_SHIFT + 4, 4) == 0xf))
		return op_fail(err, EINVAL,
		               "15 is reserved in THRESH_START and THRESH_STOP; choose another");
	if (generation < 10 && compare >> 7 && !(compare & 0x60))
		return op_fail(err, EINVAL,
		               "THRESH_CMP has an exponent, but not the top bits of its mantissa; "
		               "normalise it");
	return 0;
}

int op_pmu_check_registers(const struct op_pmu *pmu, const struct op_system_config *system,
                           struct op_error *err)
{
	return op_mmcr_check(pmu->generation, system, err);
}

static int setup_power(struct op_setup *setup, struct op_error *err)
{
	const uint32_t generation = setup->pmu->generation;
	struct perf_event_attr *attr = &setup->pmu_attr->attr;
	int result;

	if ((result = op_mmcr_check(generation, setup->system, err)) < 0 ||
	    (result = op_setup_no_masks(setup, err)) < 0 ||
	    (result = apply_mmcr1(setup, err)) < 0 || (result = op_setup_config1(setup, err)) < 0 ||
	    (result = apply_mmcra(setup, err)) < 0 || (result = apply_freezes(setup, err)) < 0 ||
	    (result = op_setup_check_bits(setup, err)) < 0)
		return result;
	const bool has_fields = generation >= 8 && !op_event_is_generic(attr);

	if (has_fields && (result = check_code(generation, attr->config, err)) < 0)
		return result;
	setup->evsel->takes_no_twin = has_fields && op_bits(attr->config, OP_POWER_PMC_SHIFT, 4);
	if (!has_fields || !(attr->config & OP_POWER_MARK))
		return op_setup_not_precise(setup, "only marked events (bit 8) are", err);
	/* A marked event is precise by itself: the driver has no use for precise_ip. */
	if ((setup->precise || setup->event->is_memory) && op_evsel_samples(setup->evsel))
		attr->sample_type |= PERF_SAMPLE_ADDR | PERF_SAMPLE_WEIGHT | PERF_SAMPLE_DATA_SRC;
	return 0;
}

const struct op_model op_model_power = {
	.counter_count = count_counters,
	.setup_counter = setup_power,
	OP_MODEL_THROUGH_PERF,
	.handle_sample = op_model_handle_sample,
	.describe = op_model_describe_fields,
};
