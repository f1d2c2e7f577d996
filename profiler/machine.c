#include "profiler/machine.h"

#include <stdio.h>

#include "base/thread.h"
#include "elf/index.h"
#include "pmu/uprobe_event.h"
#include "report/pprof/read.h"

static int find_function(int fd, const char *symbol, uint64_t *offset, struct op_error *err)
{
	struct op_indexer *indexer;
	int result = op_indexer_new(&indexer, err);

	if (result < 0)
		return result;
	result = symbol ? op_index_find_function(indexer, fd, symbol, offset, err)
	                : op_index_check_offset(indexer, fd, *offset, err);
	op_indexer_free(indexer);
	return result;
}

static int open_saved(struct op_machine *machine, const char *path, struct op_error *err)
{
	struct op_counter_config *counter = &machine->defaults.counters[0];

	if (!(machine->saved = calloc(1, sizeof(*machine->saved))))
		return op_fail_memory(err);
	const int result = op_pprof_load(machine->saved, path, NULL, err);
	AUTO_TEXT struct op_text event = { 0 };

	op_text_escaped(&event, op_symbolized_counter(machine->saved)->event, "");
	snprintf(counter->event, sizeof(counter->event), "%s", op_text_string(&event));
	counter->enabled = true;
	return result;
}

static int open_recording(struct op_machine *machine, const char *path, struct op_error *err)
{
	if (op_is_pprof_file(path))
		return open_saved(machine, path, err);
	const int result = op_recording_open(&machine->recording, path, err);

	if (result < 0)
		return result;
	const struct op_recording_info *info = op_recording_info(machine->recording);

	for (uint32_t cpu = 0; cpu < info->cpus; cpu++)
		op_cpuset_add(&machine->cpus, cpu);
	for (uint32_t i = 0; i < info->evsel_count; i++) {
		const struct op_evsel *evsel = &info->evsels[i];
		struct op_counter_config *counter = &machine->defaults.counters[i];

		memcpy(counter->event, evsel->name, sizeof(counter->event));
		counter->count = evsel->count;
		counter->config1 = evsel->attrs[0].attr.config1;
		counter->precise = evsel->attrs[0].attr.precise_ip;
		counter->leader = evsel->leader;
		counter->branches = evsel->attrs[0].attr.branch_sample_type;
		counter->kernel = evsel->kernel;
		counter->user = evsel->user;
		counter->enabled = true;
	}
	return 0;
}

static int set_up(struct op_machine *machine, const char *model, const char *recording,
                  struct op_error *err)
{
	int result;

	if ((machine->wake_fd = op_eventfd_new(err)) < 0)
		return machine->wake_fd;
	if ((result = op_pmu_new(&machine->pmu, model, err)) < 0 ||
	    (result = op_symbolizer_new(&machine->symbolizer, err)) < 0)
		return result;
	op_pmu_set_symbol_finder(machine->pmu, find_function);
	op_uprobe_events_remove_stale(machine->pmu);
	op_pmu_defaults(machine->pmu, &machine->defaults);
	machine->kernel_permitted = machine->defaults.counters[0].kernel;
	result = recording
	                 ? open_recording(machine, recording, err)
	                 : op_cpuset_read(&machine->cpus, "/sys/devices/system/cpu/possible", err);
	machine->cpu_end = MAX(op_cpuset_end(&machine->cpus), 1);
	return result;
}

int op_machine_new(struct op_machine **machine, const char *model, const char *recording,
                   struct op_error *err)
{
	struct op_machine *made = calloc(1, sizeof(*made));
	const int result = made ? set_up(made, model, recording, err) : op_fail_memory(err);

	if (result < 0)
		op_machine_free(made);
	else
		*machine = made;
	return result;
}

void op_machine_free(struct op_machine *machine)
{
	if (!machine)
		return;
	op_recording_free(machine->recording);
	if (machine->saved)
		op_symbolized_free(machine->saved);
	free(machine->saved);
	op_symbolizer_free(machine->symbolizer);
	op_pmu_free(machine->pmu);
	op_close(&machine->wake_fd);
	free(machine);
}
