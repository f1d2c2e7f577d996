#include "pmu/models/known.h"

#include <stdio.h>
#include <strings.h>

#include "base/parse.h"

#define HAS(event) (1U << PERF_COUNT_HW_##event)
#define HAS_BASIC                                                                                  \
	(HAS(CPU_CYCLES) | HAS(INSTRUCTIONS) | HAS(CACHE_REFERENCES) | HAS(CACHE_MISSES) |         \
	 HAS(BRANCH_INSTRUCTIONS) | HAS(BRANCH_MISSES))
#define HAS_STALLS (HAS(STALLED_CYCLES_FRONTEND) | HAS(STALLED_CYCLES_BACKEND))

/* clang-format off */
#define X86_FIELDS \
	FORMAT("umask", "config:8-15") FORMAT("edge", "config:18") \
	FORMAT("inv", "config:23") FORMAT("cmask", "config:24-31")
#define STALLS(front, back) \
	EVENT("stalled-cycles-frontend", front) EVENT("stalled-cycles-backend", back)

#define INTEL_FIELDS FORMAT("event", "config:0-7") FORMAT("pc", "config:19") X86_FIELDS
#define ANY FORMAT("any", "config:21")
#define OFFCORE FORMAT("offcore_rsp", "config1:0-63")
#define FRONTEND FORMAT("frontend", "config1:0-23")
#define TSX FORMAT("in_tx", "config:32") FORMAT("in_tx_cp", "config:33")
#define LDLAT OFFCORE FORMAT("ldlat", "config1:0-15")
#define MEMORY(stores) \
	LDLAT EVENT("mem-loads", "event=0xcd,umask=0x01,ldlat=3") EVENT("mem-stores", stores)
#define NOT_ISSUED "event=0x0e,umask=0x01,inv,cmask=1"
#define NEHALEM \
	ANY LDLAT EVENT("mem-loads", "event=0x0b,umask=0x10,ldlat=3") \
	STALLS(NOT_ISSUED, "event=0xb1,umask=0x3f,inv,cmask=1")
#define HASWELL TSX MEMORY("event=0xd0,umask=0x82")
#define INTEL(names, core, precise, files) \
	{ names, &op_model_intel, \
	  CAP("pmu_name", core) CAP("max_precise", #precise) INTEL_FIELDS files, 0, \
	  HAS_BASIC | HAS(BUS_CYCLES) | HAS(REF_CPU_CYCLES) }

#define AMD_FIELDS FORMAT("event", "config:0-7,32-35") X86_FIELDS
#define K7_STALLS STALLS("event=0xd0", "event=0xd1")
#define ZEN_FRONTEND EVENT("stalled-cycles-frontend", "event=0xa9")
#define AMD(names, family, ibs, files) \
	{ names, &op_model_amd, AMD_FIELDS files, family, HAS_BASIC, ibs }

#define POWER_FIELDS \
	FORMAT("pmcxsel", "config:0-7") FORMAT("mark", "config:8") FORMAT("unit", "config:12-15") \
	FORMAT("pmc", "config:16-19") FORMAT("sample_mode", "config:24-28") \
	FORMAT("thresh_sel", "config:29-31") FORMAT("thresh_stop", "config:32-35") \
	FORMAT("thresh_start", "config:36-39")
#define POWER8_FIELDS \
	POWER_FIELDS FORMAT("cache_sel", "config:20-23") FORMAT("thresh_cmp", "config:40-49") \
	EVENT("cpu-cycles", "event=0x1e") EVENT("instructions", "event=0x2")
#define POWER(names, generation, stalls, files) \
	{ names, &op_model_power, files, generation, HAS_BASIC | (stalls) }
#define OLD_POWER(names, core, generation) \
	POWER(names, generation, 0, CAP("pmu_name", core) FORMAT("event", "config:0-31"))

const char op_known_any_intel[] = INTEL_FIELDS ANY TSX LDLAT FRONTEND;
const char op_known_any_amd[] = AMD_FIELDS;

static const struct op_known models[] = {
	INTEL("core", "core_2", 2, ""),
	INTEL("atom", "atom", 2, ANY),
	INTEL("slm", "silvermont", 2, ANY OFFCORE),
	INTEL("glm", "goldmont", 3, OFFCORE),
	INTEL("tmt", "tremont", 3, OFFCORE),
	INTEL("knl knm", "knightslanding", 2, ANY OFFCORE),
	INTEL("nhm nhm_ex", "nehalem", 2, NEHALEM),
	INTEL("wsm wsm_dp", "westmere", 2, NEHALEM),
	INTEL("snb snb_ep", "sandybridge", 2, ANY MEMORY("event=0xcd,umask=0x02")
	      STALLS(NOT_ISSUED, "event=0xb1,umask=0x01,inv,cmask=1")),
	INTEL("ivb ivb_ep", "ivybridge", 3, ANY MEMORY("event=0xcd,umask=0x02")
	      EVENT("stalled-cycles-frontend", NOT_ISSUED)),
	INTEL("hsw hsw_ep", "haswell", 3, ANY HASWELL),
	INTEL("bdw bdw_ep", "broadwell", 3, ANY HASWELL),
	INTEL("skl skx clx", "skylake", 3, ANY HASWELL FRONTEND),
	INTEL("icl icx", "icelake", 3, HASWELL FRONTEND),
	INTEL("spr", "sapphire_rapids", 3, TSX FRONTEND MEMORY("event=0xcd,umask=0x02")
	      EVENT("mem-loads-aux", "event=0x03,umask=0x82")),

	AMD("amd64_k8_revb amd64_k8_revc amd64_k8_revd amd64_k8_reve amd64_k8_revf amd64_k8_revg",
	    0x0f, false, K7_STALLS),
	AMD("amd64_fam10h_barcelona amd64_fam10h_shanghai amd64_fam10h_istanbul",
	    0x10, true, K7_STALLS),
	AMD("amd64_fam11h_turion", 0x11, false, K7_STALLS),
	AMD("amd64_fam12h_llano", 0x12, true, K7_STALLS),
	AMD("amd64_fam14h_bobcat", 0x14, true, K7_STALLS),
	AMD("amd64_fam15h_interlagos", 0x15, true, K7_STALLS),
	AMD("amd64_fam16h", 0x16, true, K7_STALLS),
	AMD("amd64_fam17h amd64_fam17h_zen1", 0x17, true,
	    STALLS("event=0x87,umask=0x02", "event=0x87,umask=0x01")),
	AMD("amd64_fam17h_zen2", 0x17, true, ZEN_FRONTEND),
	AMD("amd64_fam19h_zen3 amd64_fam19h_zen4", 0x19, true, ZEN_FRONTEND),

	OLD_POWER("power4", "power4", 4),
	OLD_POWER("ppc970 ppc970mp", "970", 4),
	OLD_POWER("power5 power5p", "power5", 5),
	OLD_POWER("power6", "power6", 6),
	OLD_POWER("power7", "power7", 7),
	POWER("power8", 8, HAS_STALLS,
	      FORMAT("event", "config:0-49") POWER8_FIELDS FORMAT("combine", "config:11")),
	POWER("power9", 9, HAS_STALLS,
	      FORMAT("event", "config:0-51") POWER8_FIELDS FORMAT("combine", "config:10-11")
	      FORMAT("sdar_mode", "config:50-51")
	      EVENT("mem-loads", "event=0x34340401e0") EVENT("mem-stores", "event=0x343c0401e0")),
	POWER("power10", 10, 0,
	      FORMAT("event", "config:0-59") POWER_FIELDS FORMAT("radix_scope", "config:9")
	      FORMAT("combine", "config:10-11") FORMAT("cache_sel", "config:20-21")
	      FORMAT("sdar_mode", "config:22-23") FORMAT("thresh_cmp", "config1:0-17")
	      EVENT("cpu-cycles", "event=0x600f4") EVENT("instructions", "event=0x500fa")
	      EVENT("mem-loads", "event=0x35340401e0") EVENT("mem-stores", "event=0x353c0401e0")),

	{ "arm_ac53 arm_ac57 arm_xgene arm_thunderx2 arm_a64fx arm_n1 arm_n2 arm_v1 arm_v2",
	  &op_model_arm,
	  FORMAT("event", "config:0-15") FORMAT("long", "config1:0")
	  EVENT("l1d_cache_refill", "event=0x03") EVENT("l1d_cache", "event=0x04")
	  EVENT("inst_retired", "event=0x08") EVENT("br_mis_pred", "event=0x10")
	  EVENT("cpu_cycles", "event=0x11") EVENT("br_pred", "event=0x12"),
	  0, HAS_BASIC & ~HAS(BRANCH_INSTRUCTIONS) },
};
/* clang-format on */

int op_known_find(const char *wanted, const struct op_known **known, char name[OP_DEVICE_NAME_MAX],
                  struct op_error *err)
{
	struct op_nearest nearest = { .wanted = wanted };
	char names[OP_DEVICE_LINE_MAX];

	for (size_t i = 0; i < ARRAY_SIZE(models); i++) {
		snprintf(names, sizeof(names), "%s", models[i].names);
		for (char *list = names, *item; (item = op_next_item(&list));) {
			op_nearest_offer(&nearest, item);
			if (strcasecmp(item, wanted) != 0)
				continue;
			snprintf(name, OP_DEVICE_NAME_MAX, "%s", item);
			*known = &models[i];
			return 0;
		}
	}
	return op_nearest_fail(&nearest, "CPU model",
	                       "write libpfm4's name for it, such as hsw, spr, amd64_fam19h_zen3, "
	                       "power9 or arm_n1",
	                       err);
}
