#include "cli/push/counters.h"

#include <inttypes.h>
#include <stdio.h>

#include "cli/opfs/cli.h"

static const char *const fate_names[PUSH_FATES] = { "sent", "dropped", "rejected", "unconfirmed" };

const char *push_format_time(char shown[static PUSH_TIME_MAX], uint64_t ns)
{
	const time_t seconds = (time_t)(ns / NS_PER_SEC);
	struct tm parts = { 0 };

	gmtime_r(&seconds, &parts);
	const size_t length = strftime(shown, PUSH_TIME_MAX, "%Y%m%dT%H%M%S", &parts);

	snprintf(shown + length, PUSH_TIME_MAX - length, ".%03" PRIu64 "Z",
	         ns % NS_PER_SEC / NS_PER_MS);
	return shown;
}

void push_counters_add(struct push_counters *totals, const struct push_profile *profile,
                       enum push_fate fate, const char *why)
{
	char from[PUSH_TIME_MAX];

	totals->fates[fate]++;
	if (fate != PUSH_SENT)
		opfs_say("the profile from %s is %s: %s", push_format_time(from, profile->from_ns),
		         fate_names[fate], why);
}

void push_counters_metrics(const struct push_counters *totals, struct op_text *text)
{
	op_text_add(text,
	            "# HELP oprofilefs_push_profiles_total Profiles, by what became of them.\n"
	            "# TYPE oprofilefs_push_profiles_total counter\n");
	for (enum push_fate fate = 0; fate < PUSH_FATES; fate++)
		op_text_printf(text, "oprofilefs_push_profiles_total{result=\"%s\"} %" PRIu64 "\n",
		               fate_names[fate], totals->fates[fate]);
	op_text_printf(
		text,
		"# HELP oprofilefs_push_retries_total Requests that failed and were put off.\n"
		"# TYPE oprofilefs_push_retries_total counter\n"
		"oprofilefs_push_retries_total %" PRIu64 "\n"
		"# HELP oprofilefs_push_queued_profiles Profiles that wait to be sent.\n"
		"# TYPE oprofilefs_push_queued_profiles gauge\n"
		"oprofilefs_push_queued_profiles %" PRIu64 "\n",
		totals->retries, totals->queued);
}

bool push_counters_report(const struct push_counters *totals)
{
	const uint64_t *fates = totals->fates;

	opfs_say("profiles: %" PRIu64 " sent, %" PRIu64 " dropped, %" PRIu64 " rejected, %" PRIu64
	         " unconfirmed; %" PRIu64 " retries",
	         fates[PUSH_SENT], fates[PUSH_DROPPED], fates[PUSH_REJECTED],
	         fates[PUSH_UNCONFIRMED], totals->retries);
	return !fates[PUSH_DROPPED] && !fates[PUSH_REJECTED] && !fates[PUSH_UNCONFIRMED];
}
