/*
 * Has the live source's events signal the pinned readers, and gives samples what those have read.
 */
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "sources/live/internal.h"

/* A read takes tens of microseconds of the sampled CPU. */
#define MAX_RATE 10000

static bool suits_readers(const struct op_channel *channel)
{
	const uint64_t rate = op_channel_is_paced(channel) && channel->writes
	                              ? op_evsel_known_rate(channel->evsel)
	                              : 0;

	return rate && rate <= MAX_RATE;
}

/* The copies that threads and children inherit signal through the event that was opened. */
static bool switch_signal(struct op_live *live, struct op_live_event *event, void *argument UNUSED)
{
	const struct f_owner_ex reader = { F_OWNER_TID, op_readers_tid(live->readers, event->cpu) };

	if (suits_readers(event->channel) && reader.pid && !fcntl(event->fd, F_SETOWN_EX, &reader))
		fcntl(event->fd, F_SETFL, live->signals_readers ? O_ASYNC : 0);
	return true;
}

/* Returns how soon a ring can be a quarter full, or 0 if that is not known. */
static uint64_t fill_time(const struct op_live *live)
{
	const uint64_t sample_bytes = (live->plan.regs_mask ? live->copy_bytes : 0) + KIB;
	uint64_t rate = 0;

	for (size_t i = 0; i < live->channel_count; i++) {
		const struct op_channel *channel = &live->channels[i];

		if (!channel->writes || channel->extra_timer || channel->original)
			continue;
		if (!suits_readers(channel))
			return 0;
		rate += op_evsel_known_rate(channel->evsel);
	}
	return rate ? live->info.ring_bytes / 4 * NS_PER_SEC / (rate * sample_bytes) : 0;
}

/* Each signal also wakes whoever polls the event's ring. So a timer takes the rings' place. */
static void switch_polling(struct op_live *live, bool by_timer)
{
	struct epoll_event readable = { .events = EPOLLIN };

	op_close(&live->reader_timer);
	if (by_timer) {
		live->reader_timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
		if (epoll_ctl(live->source.fd, EPOLL_CTL_ADD, live->reader_timer, &readable) < 0)
			op_close(&live->reader_timer);
	}
	for (uint32_t cpu = 0; cpu < live->cpu_end; cpu++)
		if (live->cpus[cpu].samples.page)
			epoll_ctl(live->source.fd,
			          live->reader_timer < 0 ? EPOLL_CTL_ADD : EPOLL_CTL_DEL,
			          live->cpus[cpu].samples.fd, &readable);
}

void op_live_signal_readers(struct op_live *live)
{
	const bool wanted = op_readers_have_work(live->readers);
	const uint64_t wait = wanted ? fill_time(live) : 0;
	const struct itimerspec once = { .it_value = { (time_t)(wait / NS_PER_SEC),
		                                       (long)(wait % NS_PER_SEC) } };

	if (wanted != live->signals_readers || live->has_new_events) {
		live->signals_readers = wanted;
		live->has_new_events = false;
		op_live_visit(live, 0, switch_signal, NULL);
		switch_polling(live, wait);
	}
	if (live->reader_timer >= 0)
		timerfd_settime(live->reader_timer, 0, &once, NULL);
}

/* Starting is tried once. */
static int start_readers(struct op_live *live, const struct op_host_walker *walker)
{
	struct op_error *err = &live->no_readers;
	struct op_cpuset online;

	if (live->readers || err->code)
		return live->readers ? 0 : -err->code;
	/*
	 * They would slow every process on the CPUs, and no confined instance pays for their time.
	 */
	if (!live->plan.pid_count)
		return op_fail(err, EOPNOTSUPP, "without BPF only processes in pids can be read");
	if (!live->walkers.reader_counters)
		return op_fail(err, EOPNOTSUPP,
		               "without BPF frames are read only at a rate of up to %dhz",
		               MAX_RATE);
	const int result = op_cpuset_read(&online, "/sys/devices/system/cpu/online", err);

	return result < 0 ? result
	                  : op_readers_new(&live->readers, walker, &online,
	                                   live->plan.cpus ? live->plan.cpus : &online, err);
}

static int set_reader(struct op_walkers *walkers, uint32_t pid, const struct op_host_walker *walker,
                      const void *process, struct op_error *err)
{
	struct op_live *live = CONTAINER_OF(walkers, struct op_live, walkers);

	if (start_readers(live, walker) < 0)
		return op_fail(err, live->no_readers.code, "%s", live->no_readers.text);
	const int result = op_readers_set(live->readers, pid, process, err);

	op_live_signal_readers(live);
	return result;
}

void op_live_plan_readers(struct op_live *live)
{
	live->walkers.set_reader = set_reader;
	for (size_t i = 0; i < live->channel_count; i++)
		if (suits_readers(&live->channels[i]))
			live->walkers.reader_counters |= 1U << live->channels[i].evsel->counter;
}

void op_live_join_reader(struct op_live *live, const struct op_channel *channel,
                         struct op_record *record)
{
	struct op_sample *sample = &record->sample;
	const struct op_section walked = suits_readers(channel)
	                                         ? op_readers_find(live->readers, sample)
	                                         : (struct op_section){ 0 };

	if (walked.data && !sample->sections)
		sample->sections = op_sections_start(&record->section_buffer);
	void *data =
		walked.data ? op_sections_add(sample->sections, OP_SECTION_INTERPRETED, walked.size)
			    : NULL;

	if (data)
		memcpy(data, walked.data, walked.size);
}
