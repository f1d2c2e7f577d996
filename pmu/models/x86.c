#include "pmu/models/x86.h"

static bool is_amd(const struct op_pmu *pmu)
{
	return pmu->model->has_amd_select;
}

/* A number that fits the event field goes into it; a wider one is a whole select. */
static void encode_number(const struct op_setup *setup, union op_x86_select *select)
{
	const uint64_t number = select->value;

	if (setup->event->is_number && is_amd(setup->pmu) && number <= 0xfff)
		select->value = X86_CONFIG(.event = number & 0xff, .event2 = number >> 8 & 0xf);
}

static int join_masks(const struct op_counter_config *setting, union op_x86_select *select,
                      struct op_error *err)
{
	const union op_x86_select extra = { .value = setting->extra };

	if (setting->unit_mask > 0xff)
		return op_fail(err, ERANGE, "unit_mask has 8 bits; write at most 0xff");
	if (setting->unit_mask && select->bits.umask)
		return op_fail(err, EINVAL,
		               "the event sets its own unit mask; write 0 to unit_mask");
	if (extra.value & ~X86_CONFIG(.edge = 1, .inv = 1, .cmask = 0xff))
		return op_fail(err, EINVAL,
		               "extra holds only edge (bit 18), inv (23) and cmask (24-31); clear "
		               "its other bits");
	if (extra.value && (select->bits.edge || select->bits.inv || select->bits.cmask))
		return op_fail(err, EINVAL,
		               "the event sets edge, inv or cmask itself; write 0 to extra");
	select->value |= X86_CONFIG(.umask = setting->unit_mask & 0xff) | extra.value;
	return 0;
}

/* The kernel silently drops these bits, and sets them from the attr's exclude_ flags. */
static int map_kernel_bits(struct op_setup *setup, union op_x86_select *select,
                           struct op_error *err)
{
	struct perf_event_attr *attr = &setup->pmu_attr->attr;
	struct op_field umask = { 0 };

	if (select->bits.pc)
		return op_fail(err, EINVAL, "the kernel does not program pc (bit 19); clear it");
	if (select->bits.usr || select->bits.os) {
		setup->evsel->user &= select->bits.usr;
		setup->evsel->kernel &= select->bits.os;
	}
	select->value &= ~X86_CONFIG(.usr = 1, .os = 1, .interrupt = 1, .en = 1);
	if (!select->bits.go && !select->bits.ho)
		return 0;
	const int result = op_device_field(setup->pmu, &setup->event->device, "umask", &umask);

	if (result < 0)
		return op_fail_system(err, -result, "cannot read the format of the unit mask");
	/* The newest Intel cores have a second byte of unit mask there. */
	if (umask.mask & X86_CONFIG(.go = 1))
		return 0;
	attr->exclude_host = !select->bits.ho;
	attr->exclude_guest = !select->bits.go;
	select->value &= ~X86_CONFIG(.go = 1, .ho = 1);
	return 0;
}

static int setup_generic(struct op_setup *setup, struct op_error *err)
{
	const struct perf_event_attr *attr = &setup->pmu_attr->attr;
	const bool is_stall = attr->type == PERF_TYPE_HARDWARE &&
	                      (attr->config == PERF_COUNT_HW_STALLED_CYCLES_FRONTEND ||
	                       attr->config == PERF_COUNT_HW_STALLED_CYCLES_BACKEND);
	int result = op_setup_unmasked(setup, err);

	/* What counts as a stall differs from model to model, so attr shows the select itself. */
	if (result == 0 && is_stall)
		result = op_setup_make_raw(setup, err);
	return result == -ENOENT ? 0 : result;
}

int op_x86_setup_select(struct op_setup *setup, struct op_error *err)
{
	struct perf_event_attr *attr = &setup->pmu_attr->attr;
	union op_x86_select select = { .value = attr->config };
	int result;

	if (op_event_is_generic(attr))
		return setup_generic(setup, err);
	encode_number(setup, &select);
	if ((result = join_masks(setup->setting, &select, err)) < 0 ||
	    (result = map_kernel_bits(setup, &select, err)) < 0 ||
	    (result = op_setup_config1(setup, err)) < 0)
		return result;
	if (setup->event->is_number && !select.value)
		return op_fail(err, EINVAL, "no event is chosen; write one to event");
	attr->config = select.value;
	return op_setup_check_bits(setup, err);
}

void op_x86_describe(const struct op_pmu *pmu, const struct op_evsel_attr *pmu_attr,
                     struct op_text *text)
{
	const struct perf_event_attr *attr = &pmu_attr->attr;
	const union op_x86_select select = { .value = attr->config };
	const unsigned high = is_amd(pmu) ? select.bits.event2 : 0;

	/* The modes are shown as the kernel will set them. */
	op_text_printf(
		text,
		"event=0x%02x\numask=0x%02x\nusr=%d\nos=%d\nedge=%d\nany=%d\ninv=%d\ncmask=%d\n",
		high << 8 | select.bits.event, (unsigned)select.bits.umask, !attr->exclude_user,
		!attr->exclude_kernel, (int)select.bits.edge, (int)select.bits.any,
		(int)select.bits.inv, (int)select.bits.cmask);
	if (is_amd(pmu))
		op_text_printf(text, "event2=0x%x\ngo=%d\nho=%d\n", high,
		               attr->exclude_host && !attr->exclude_guest,
		               attr->exclude_guest && !attr->exclude_host);
}
