#include "profiler/run/steal.h"

#include <fcntl.h>

#include "base/file.h"

/* /proc/stat counts in hundredths of a second, so a shorter time gives no share in percents. */
#define MIN_WINDOW_NS NS_PER_SEC

enum column {
	USER,
	NICE,
	SYSTEM,
	IDLE,
	IOWAIT,
	IRQ,
	SOFTIRQ,
	STEAL,
	COLUMNS
};

static uint64_t tick_ns(void)
{
	return NS_PER_SEC / (uint64_t)sysconf(_SC_CLK_TCK);
}

static void add_line(char *at, struct op_cpu_times *times)
{
	for (enum column column = USER; column < COLUMNS; column++) {
		const uint64_t ns = strtoull(at, &at, 10) * tick_ns();

		if (column == STEAL)
			times->stolen += ns;
		else if (column != IDLE && column != IOWAIT)
			times->busy += ns;
	}
}

static bool read_times(const struct op_cpuset *cpus, struct op_cpu_times *times)
{
	AUTO_TEXT struct op_text stat = { 0 };

	if (op_read_file(AT_FDCWD, "/proc/stat", 16 * MIB, &stat) < 0 ||
	    strncmp(op_text_string(&stat), "cpu ", strlen("cpu ")) != 0)
		return false;
	/* The first line has the sums, which keep the time of a CPU that goes offline. */
	if (!cpus)
		add_line(stat.data + strlen("cpu "), times);
	for (char *at = stat.data; cpus && (at = strstr(at, "\ncpu"));)
		if (op_cpuset_has(cpus, (uint32_t)strtoul(at + strlen("\ncpu"), &at, 10)))
			add_line(at, times);
	return true;
}

/* A sum falls when a CPU goes offline, and steal also when the machine moves to another host. */
static struct op_cpu_times since(struct op_cpu_times now, struct op_cpu_times before)
{
	return (struct op_cpu_times){ now.busy - MIN(now.busy, before.busy),
		                      now.stolen - MIN(now.stolen, before.stolen) };
}

void op_steal_update(struct op_steal *steal, const struct op_cpuset *cpus)
{
	struct op_cpu_times now = { 0 };

	if (!read_times(cpus, &now))
		return;
	const struct op_cpu_times step = since(now, steal->started ? steal->last : now);

	steal->started = true;
	steal->last = now;
	steal->total.busy += step.busy;
	steal->total.stolen += step.stolen;

	const struct op_cpu_times window = since(steal->total, steal->marks[1]);

	if (window.busy + window.stolen >= MIN_WINDOW_NS) {
		steal->marks[0] = steal->marks[1];
		steal->marks[1] = steal->total;
	}
}

double op_steal_share(const struct op_steal *steal)
{
	const struct op_cpu_times window = since(steal->total, steal->marks[0]);

	/* One tick can be a microsecond that happened to complete it. */
	if (window.stolen <= tick_ns())
		return 0;
	const double share = (double)window.stolen / (double)(window.busy + window.stolen);

	return (double)(uint32_t)(100 * share + 0.5) / 100;
}
