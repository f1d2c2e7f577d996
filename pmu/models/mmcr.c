#include "pmu/models/mmcr.h"

#define FIELD(shift, width) (((UINT64_C(1) << (width)) - 1) << (shift))

enum {
	MMCR1_FAB = 36,
	MMCR1_RADIX_SCOPE = 45,
	MMCR1_QUALIFIER = 46,
	MMCRA_SAMPLE_ENABLE = 1 << 0,
	MMCRA_SDAR_MODE = 42,
};

struct field {
	const char *name; /* NULL ends a list */
	uint64_t mask;
};

static const struct field mmcr0_fields[] = {
	{ "FC", FIELD(31, 1) },      { "FCM1", FIELD(28, 1) },   { "FCM0", FIELD(27, 1) },
	{ "PMAE", FIELD(26, 1) },    { "FCECE", FIELD(25, 1) },  { "TBSEL", FIELD(23, 2) },
	{ "TBEE", FIELD(22, 1) },    { "BHRBA", FIELD(21, 1) },  { "EBE", FIELD(20, 1) },
	{ "PMCC", FIELD(18, 2) },    { "PMC1CE", FIELD(15, 1) }, { "PMCjCE", FIELD(14, 1) },
	{ "TRIGGER", FIELD(13, 1) }, { "FCPC", FIELD(12, 1) },   { "PMAQ", FIELD(11, 1) },
	{ "PMCCEXT", FIELD(9, 1) },  { "C56RUN", FIELD(8, 1) },  { "PMAO", FIELD(7, 1) },
	{ "FCTI", FIELD(3, 1) },     { "FCTA", FIELD(2, 1) },    { NULL },
};

static const struct field mmcr1_fields[] = {
	{ "RADIX_SCOPE_QUAL", FIELD(MMCR1_RADIX_SCOPE, 1) },
	{ "FAB_MATCH", FIELD(MMCR1_FAB, 8) },
	{ NULL },
};

static const struct field mmcra_fields[] = {
	{ "RAND_SAMP_MODE", FIELD(1, 2) }, { "RAND_SAMP_ELIG", FIELD(4, 3) },
	{ "THRESH_CTR", FIELD(19, 11) },   { "IFM", FIELD(30, 2) },
	{ "BHRBRD", FIELD(37, 1) },        { "SDAR_MODE", FIELD(MMCRA_SDAR_MODE, 2) },
	{ "THRESH_CMP", FIELD(45, 11) },   { NULL },
};

static int check_register(const char *name, uint64_t wrong, const struct field *fields,
                          struct op_error *err)
{
	if (!wrong)
		return 0;
	const int bit = 63 - __builtin_clzll(wrong);

	while (fields->name && !(fields->mask >> bit & 1))
		fields++;
	return op_fail(err, EINVAL,
	               "bit %d of %s, %s, cannot be set like this through perf_event; clear it",
	               bit, name, fields->name ? fields->name : "which is reserved");
}

static uint64_t selector(uint32_t generation, uint64_t mmcr1, uint32_t pmc)
{
	const uint32_t n = pmc - 1;
	const uint64_t combine = generation == 8 ? op_bits(mmcr1, 35 - n, 1) << 11
	                                         : op_bits(mmcr1, 38 - 2 * n, 2) << 10;

	return op_bits(mmcr1, 24 - 8 * n, 8) | combine | op_bits(mmcr1, 60 - 4 * n, 4) << 12 |
	       (uint64_t)pmc << OP_POWER_PMC_SHIFT;
}

/* Two of POWER8's events match a fabric response, and carry it where others have a threshold. */
static bool matches_fabric(uint32_t generation, uint64_t code)
{
	return generation == 8 && ((code & 0xff0fe) == 0x30056 || (code & 0xff0fe) == 0x4f052);
}

uint64_t op_mmcr1_code(uint32_t generation, uint64_t mmcr1, uint32_t pmc)
{
	if (pmc > OP_POWER_PROGRAMMABLE)
		return pmc == 5 ? OP_POWER_PMC5_EVENT : OP_POWER_PMC6_EVENT;
	uint64_t code = selector(generation, mmcr1, pmc);
	const uint64_t unit = op_bits(code, 12, 4);
	const uint64_t qualifier = op_bits(mmcr1, MMCR1_QUALIFIER, 2);

	/* POWER8 takes the qualifier only beside a flag, which L2 and L3 events must lack. */
	if (generation > 8)
		code |= qualifier << 20;
	else if (qualifier && (unit < 6 || unit > 9))
		code |= (4 | qualifier) << 20;
	if (matches_fabric(generation, code))
		code |= op_bits(mmcr1, MMCR1_FAB, 8) << OP_POWER_THRESHOLD_SHIFT;
	return code | (generation >= 10 ? op_bits(mmcr1, MMCR1_RADIX_SCOPE, 1) << 9 : 0);
}

uint64_t op_mmcra_code(uint32_t generation, uint64_t mmcra, uint64_t *config1)
{
	const uint64_t sampling = op_bits(mmcra, 1, 2) | op_bits(mmcra, 4, 3) << 2;
	const uint64_t sdar_mode = op_bits(mmcra, MMCRA_SDAR_MODE, 2);
	const uint64_t code = (mmcra & MMCRA_SAMPLE_ENABLE ? OP_POWER_MARK : 0) |
	                      sampling << OP_POWER_SAMPLE_SHIFT | op_bits(mmcra, 16, 3) << 29 |
	                      op_bits(mmcra, 8, 8) << OP_POWER_THRESHOLD_SHIFT;
	/* Mode 2 is what the driver makes of no mode, so that the manuals' codes come out. */
	const uint64_t sdar_code = sdar_mode == 2 ? 0 : sdar_mode;

	*config1 = 0;
	if (generation == 8)
		return code | op_bits(mmcra, 32, 10) << 40;
	if (generation == 9)
		return code | op_bits(mmcra, 45, 10) << 40 | sdar_code << 50;
	/* The threshold is a mantissa, and a power of four. */
	*config1 = op_bits(mmcra, 45, 8) << 2 * op_bits(mmcra, 53, 3);
	return code | sdar_code << 22;
}

static uint64_t mmcr1_allowed(uint32_t generation, uint64_t mmcr1)
{
	uint64_t allowed = FIELD(0, generation == 8 ? 36 : 40) | FIELD(MMCR1_QUALIFIER, 18);

	if (matches_fabric(generation, selector(generation, mmcr1, 3)) ||
	    matches_fabric(generation, selector(generation, mmcr1, 4)))
		allowed |= FIELD(MMCR1_FAB, 8);
	return allowed | (generation >= 10 ? FIELD(MMCR1_RADIX_SCOPE, 1) : 0);
}

static uint64_t mmcra_allowed(uint32_t generation, uint64_t mmcra)
{
	const bool marked = mmcra & MMCRA_SAMPLE_ENABLE;
	const uint64_t exponent = op_bits(mmcra, 53, 3);
	uint64_t allowed = MMCRA_SAMPLE_ENABLE | FIELD(8, 11);

	if (marked)
		allowed |= FIELD(1, 2) | FIELD(4, 3);
	if (generation == 8)
		return allowed | FIELD(32, 10) | FIELD(MMCRA_SDAR_MODE, 1);
	if (!marked)
		allowed |= FIELD(MMCRA_SDAR_MODE, 2);
	if (generation == 9)
		return allowed | FIELD(45, 10);
	/* POWER10's driver always sets BHRBRD, and normalises a threshold of at most 18 bits. */
	if (exponent == 0 || (exponent <= 5 && op_bits(mmcra, 51, 2)))
		allowed |= FIELD(45, 11);
	return allowed | FIELD(37, 1);
}

int op_mmcr_check(uint32_t generation, const struct op_system_config *system, struct op_error *err)
{
	const uint64_t freezes =
		OP_MMCR0_FCS | OP_MMCR0_FCP | OP_MMCR0_FCHV | OP_MMCR0_FCWAIT | OP_MMCR0_FC56;
	const uint64_t mmcr1 = system->mmcr1;
	const uint64_t mmcra = system->mmcra;
	int result = check_register("mmcr0", system->mmcr0 & ~freezes, mmcr0_fields, err);

	if (result < 0 || (!mmcr1 && !mmcra))
		return result;
	if (generation < 8)
		return op_fail(err, EOPNOTSUPP,
		               "mmcr1 and mmcra are translated from POWER8 on only; write 0 to "
		               "both, and raw codes to event");
	result = check_register("mmcr1", mmcr1 & ~mmcr1_allowed(generation, mmcr1), mmcr1_fields,
	                        err);
	if (result < 0)
		return result;
	return check_register("mmcra", mmcra & ~mmcra_allowed(generation, mmcra), mmcra_fields,
	                      err);
}
