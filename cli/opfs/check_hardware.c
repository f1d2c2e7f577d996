/* The checks that profile a loop of two instructions, one of them a branch. */
#include <inttypes.h>

#include "cli/opfs/check.h"
#include "cli/opfs/files.h"

#if defined(__x86_64__)
#define LOOP "1: dec %rdi; 2: jnz 1b; 3: ret"
#elif defined(__aarch64__)
#define LOOP "1: subs x0, x0, #1; 2: b.ne 1b; 3: ret"
#elif defined(__powerpc64__) && _CALL_ELF == 2
#define LOOP "1: addic. 3, 3, -1; 2: bne 1b; 3: blr"
#endif

#define ROUNDS UINT64_C(30000000)
#define PERIOD UINT64_C(500009)
#define CYCLES "0/event=cycles\n0/kernel=0\n0/count=500009"

#ifdef LOOP
#define HIDDEN __attribute__((visibility("hidden")))
#define LABEL(name, at) ".globl " #name "; .hidden " #name "; .set " #name ", " at "\n"

HIDDEN void opfs_loop(uint64_t rounds);
HIDDEN extern const char opfs_loop_top[], opfs_loop_branch[], opfs_loop_end[];

__asm__(".pushsection .text; .p2align 6; .globl opfs_loop; .hidden opfs_loop\n"
        ".type opfs_loop, %function; opfs_loop: .cfi_startproc\n" LOOP "\n"
        ".cfi_endproc; .size opfs_loop, . - opfs_loop\n" LABEL(opfs_loop_top, "1b")
                LABEL(opfs_loop_branch, "2b") LABEL(opfs_loop_end, "3b") ".popsection");

static bool is_in_loop(uint64_t pc)
{
	return pc == (uintptr_t)opfs_loop_top || pc == (uintptr_t)opfs_loop_branch;
}

/* A CPU that fuses the two instructions may give either as the source. */
static bool is_loop_branch(uint64_t from, uint64_t to)
{
	return is_in_loop(from) && to == (uintptr_t)opfs_loop_top;
}

static const bool has_known_loop = true;
#else
static NOINLINE void opfs_loop(uint64_t rounds)
{
	for (volatile uint64_t left = rounds; left; left--)
		;
}

static bool is_in_loop(uint64_t pc)
{
	return pc - (uintptr_t)opfs_loop < 256;
}

static bool is_loop_branch(uint64_t from, uint64_t to)
{
	return is_in_loop(from) && is_in_loop(to);
}

static const bool has_known_loop = false;
#endif

static void loop(void)
{
	opfs_loop(ROUNDS);
}

static void loop_for_a_while(void)
{
	const uint64_t end = op_clock_ns(CLOCK_THREAD_CPUTIME_ID) + 60 * NS_PER_MS;

	while (op_clock_ns(CLOCK_THREAD_CPUTIME_ID) < end)
		opfs_loop(ROUNDS / 30);
}

struct tally {
	uint64_t samples;
	uint64_t in_loop;
	uint64_t exact;  /* of those in the loop */
	uint64_t member; /* the sum of counter 1's counts */
};

static struct tally tally_samples(struct opfs_check *check)
{
	struct tally tally = { 0 };

	for (const char *line; (line = opfs_trial_sample(check)); tally.samples++) {
		const bool in_loop = is_in_loop(opfs_sample_pc(line));

		tally.in_loop += in_loop;
		tally.exact += in_loop && opfs_sample_number(line, "exact=");
		tally.member += opfs_sample_number(line, "counter.1=");
	}
	return tally;
}

static bool is_most(uint64_t part, uint64_t whole)
{
	return part && part >= whole - whole / 10;
}

enum opfs_verdict opfs_check_clock(struct opfs_check *check)
{
	if (!opfs_trial(check, loop_for_a_while, "0/event=cpu-clock\n0/kernel=0"))
		return OPFS_ABSENT;
	const struct tally tally = tally_samples(check);

	return opfs_judge(check, tally.samples >= 15 && is_most(tally.in_loop, tally.samples),
	                  "%" PRIu64 " samples in 60 ms of a loop, %" PRIu64 " of them in it",
	                  tally.samples, tally.in_loop);
}

/* An estimate cannot be held to an exact figure. */
static bool can_be_judged(struct opfs_check *check)
{
	AUTO_TEXT struct op_text summary = { 0 };

	if (opfs_read(check->dir, "summary", &summary, &check->said) < 0)
		return false;
	const char *text = op_text_string(&summary);

	if (!has_known_loop)
		op_error_set(&check->said, 0, "no loop of known length is written for this CPU");
	else if (strstr(text, "(ran ") || strstr(text, "<not counted>") ||
	         strstr(text, "Estimated:"))
		op_error_set(
			&check->said, 0,
			"others are using the counters; stop their profilers, and check again");
	else if (opfs_holds(check->dir, "stats/throttled", "0", NULL) != 1)
		op_error_set(&check->said, 0,
		             "the kernel throttled it; raise kernel.perf_event_max_sample_rate");
	else
		return true;
	return false;
}

/* The child does a little more than loop, and some CPUs count an interrupt as an instruction. */
static bool is_near(uint64_t count, uint64_t known)
{
	return count >= known - known / 10000 && count <= known + known / 1000;
}

static enum opfs_verdict check_count(struct opfs_check *check, const char *event, uint64_t known)
{
	if (!opfs_trial(check, loop, "0/event=%s\n0/kernel=0\n0/count=0", event) ||
	    !can_be_judged(check))
		return OPFS_ABSENT;
	const uint64_t value = opfs_trial_value(check, 0);

	return opfs_judge(check, is_near(value, known), "%" PRIu64 " counted in a loop of %" PRIu64,
	                  value, known);
}

enum opfs_verdict opfs_check_instructions(struct opfs_check *check)
{
	return check_count(check, "instructions", 2 * ROUNDS);
}

enum opfs_verdict opfs_check_branch_count(struct opfs_check *check)
{
	return check_count(check, "branches", ROUNDS);
}

enum opfs_verdict opfs_check_cycles(struct opfs_check *check)
{
	if (!opfs_trial(check, loop, CYCLES) || !can_be_judged(check))
		return OPFS_ABSENT;
	const struct tally tally = tally_samples(check);
	const uint64_t due = opfs_trial_value(check, 0) / PERIOD;

	return opfs_judge(check,
	                  tally.samples + 2 >= due && tally.samples <= due + 2 &&
	                          is_most(tally.in_loop, tally.samples),
	                  "%" PRIu64 " samples for %" PRIu64 " periods, %" PRIu64
	                  " of them in the loop",
	                  tally.samples, due, tally.in_loop);
}

enum opfs_verdict opfs_check_hardware_group(struct opfs_check *check)
{
	if (!opfs_trial(check, loop,
	                CYCLES
	                "\n1/event=instructions\n1/kernel=0\n1/count=0\n1/leader=0\n1/enabled=1") ||
	    !can_be_judged(check))
		return OPFS_ABSENT;
	const struct tally tally = tally_samples(check);
	const uint64_t value = opfs_trial_value(check, 1);

	/* What follows the last sample is in none. */
	return opfs_judge(check,
	                  is_near(value, 2 * ROUNDS) && tally.member <= value + value / 1000 &&
	                          is_most(tally.member, value),
	                  "%" PRIu64 " of %" PRIu64 " instructions counted, and %" PRIu64
	                  " read at the samples of cycles",
	                  value, 2 * ROUNDS, tally.member);
}

enum opfs_verdict opfs_check_precise(struct opfs_check *check)
{
	if (!opfs_trial(check, loop, CYCLES "\n0/precise=2"))
		return OPFS_ABSENT;
	const struct tally tally = tally_samples(check);

	return opfs_judge(check, is_most(tally.exact, tally.samples),
	                  "%" PRIu64 " of %" PRIu64 " are exact, and at an instruction of the loop",
	                  tally.exact, tally.samples);
}

enum opfs_verdict opfs_check_branch_stacks(struct opfs_check *check)
{
	uint64_t taken = 0;
	uint64_t known = 0;

	if (!opfs_trial(check, loop, CYCLES "\n0/branches=any,u"))
		return OPFS_ABSENT;
	for (const char *line; (line = opfs_trial_sample(check));) {
		for (const char *at = opfs_sample_text(line, "branches="); *at == '0';) {
			char *end;
			const uint64_t from = strtoull(at, &end, 16);
			const uint64_t to = strtoull(end + (*end == '/'), &end, 16);

			taken += from || to;
			known += is_loop_branch(from, to);
			at = end + strcspn(end, ",\t");
			at += *at == ',';
		}
	}
	return opfs_judge(check, is_most(known, taken),
	                  "%" PRIu64 " of %" PRIu64 " branches are the loop's", known, taken);
}
