#include "report/stolen.h"

#include "report/format.h"

#define MIN_PERCENT 1

static double stolen_percent(const struct op_counter_stats *counter)
{
	return op_percent(counter->stolen_ns, counter->cpu_ns + counter->stolen_ns);
}

uint64_t op_stolen_ns(const struct op_counter_stats *counter)
{
	return stolen_percent(counter) >= MIN_PERCENT ? counter->stolen_ns : 0;
}

/*
 * A timer that expires while its CPU is away fires once on its return, however many periods have
 * passed. So samples hold anything from none of the stolen time to their full share of it, and only
 * what they have beyond the CPU time is known to be stolen.
 */
uint64_t op_stolen_weight(const struct op_counter_stats *counter, uint64_t weight)
{
	if (!op_stolen_ns(counter) || weight <= counter->cpu_ns)
		return 0;
	return MIN(weight - counter->cpu_ns,
	           (uint64_t)((double)weight * stolen_percent(counter) / 100));
}

uint64_t op_own_weight(const struct op_symbolized_profile *profile, uint64_t weight)
{
	const uint64_t whole = op_symbolized_whole(profile).weight;
	const uint64_t stolen = op_stolen_weight(op_symbolized_counter(profile), whole);

	return stolen ? weight - (uint64_t)((unsigned __int128)weight * stolen / whole) : weight;
}

void op_format_stolen_note(struct op_text *text, const char *prefix,
                           const struct op_counter_stats *counter)
{
	if (!op_stolen_ns(counter))
		return;
	op_text_printf(text, "%sStolen: the hypervisor took about %.0f%% of the time on a CPU (",
	               prefix, stolen_percent(counter));
	op_format_time(text, counter->stolen_ns);
	op_text_printf(text, "), which is not given as CPU time%s; move to a less busy host.\n",
	               op_counter_samples(counter) ? ", but adds samples where it struck" : "");
}
