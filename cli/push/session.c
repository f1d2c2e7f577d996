#include "cli/push/session.h"

#include <poll.h>

#include "base/parse.h"
#include "cli/opfs/cli.h"
#include "cli/opfs/disk.h"
#include "cli/opfs/files.h"
#include "cli/opfs/instance.h"
#include "cli/opfs/signals.h"
#include "cli/push/archive.h"
#include "cli/push/pprof.h"
#include "cli/push/uploader.h"

struct session {
	const struct push_options *options;
	struct opfs_instance instance;
	struct push_uploader *uploader; /* NULL for a directory */
	struct push_counters totals;
	uint64_t from_ns;                           /* the start of this interval, since 1970 */
	uint32_t counters;                          /* a bit for each that has a profile */
	struct op_text types[OP_NUMBERED_COUNTERS]; /* if several events go to a server */
	int signals;
	int buffer; /* tells of the run's end */
};

static void session_close(struct session *session)
{
	op_close(&session->buffer);
	opfs_instance_close(&session->instance);
	push_uploader_free(session->uploader);
	op_close(&session->signals);
	for (uint32_t i = 0; i < OP_NUMBERED_COUNTERS; i++)
		op_text_free(&session->types[i]);
}

static int check_destination(struct session *session, struct op_error *err)
{
	const struct push_options *options = session->options;
	const int result = options->metrics ? opfs_check_writable(options->metrics, err) : 0;

	if (result < 0)
		return result;
	if (options->directory)
		return push_archive_prepare(options, err);
	session->uploader = push_uploader_new(options, &session->totals, err);
	return session->uploader ? 0 : op_negative(err->code);
}

static int read_profile(const struct session *session, uint32_t counter, const char *folder,
                        struct op_text *pprof, struct op_error *err)
{
	return opfs_read(session->instance.dir,
	                 OPFS_PATH("%u/%s/detail=brief/pprof", counter, folder), pprof, err);
}

static bool is_taken(struct op_text *types, uint32_t counter)
{
	for (uint32_t i = 0; i < counter; i++)
		if (strcmp(op_text_string(&types[i]), op_text_string(&types[counter])) == 0)
			return true;
	return false;
}

/* A server adds up all that has one sample type, such as both clocks or an event's two modes. */
static int choose_type(struct session *session, uint32_t counter, struct op_error *err)
{
	CLEANUP(push_pprof_free) struct push_pprof pprof = { 0 };
	AUTO_TEXT struct op_text gzipped = { 0 };
	struct op_text *type = &session->types[counter];
	int result = read_profile(session, counter, "profile", &gzipped, err);

	if (result < 0 || (result = push_pprof_read(&pprof, &gzipped, err)) < 0)
		return result;
	const struct op_cursor own = push_pprof_type(&pprof);

	op_text_bytes(type, own.at, own.left);
	while (!type->failed && is_taken(session->types, counter))
		op_text_printf(type, "_%u", counter);
	if (type->size > own.left)
		opfs_say("counter %u goes as the type %s, to keep it apart", counter,
		         op_text_string(type));
	return type->failed ? op_fail_memory(err) : 0;
}

static int start(struct session *session, struct op_error *err)
{
	const struct opfs_options *common = &session->options->common;
	int result = check_destination(session, err);

	if (result == 0)
		result = session->signals = opfs_signals_catch(false, err);
	if (result >= 0)
		result = opfs_instance_open(&session->instance, common->mount,
		                            &(struct opfs_watch){ .exit_status = EXIT_FAILURE },
		                            err);
	const int dir = session->instance.dir;

	if (result == 0)
		result = opfs_options_apply(common, dir, err);
	if (result == 0)
		result = opfs_options_sampling(common, dir, err);
	if (result <= 0)
		return result ? result
		              : op_fail(err, EINVAL, "a count of 0 gives no profile to push");
	session->counters = (uint32_t)result;
	result = opfs_start(dir, err);
	session->from_ns = op_clock_ns(CLOCK_REALTIME);
	if (result == 0)
		result = session->buffer = opfs_open_buffer(dir, err);
	if (session->uploader && __builtin_popcount(session->counters) > 1)
		for (uint32_t i = 0; i < OP_NUMBERED_COUNTERS && result >= 0; i++)
			if (session->counters >> i & 1)
				result = choose_type(session, i, err);
	return MIN(result, 0);
}

/* Delivers the interval that ended at `now`, from `folder` of each counter. */
static void collect(struct session *session, const char *folder, uint64_t now)
{
	/* Intervals never share a start, even if the clock is set back: files are named by it. */
	const uint64_t until_ns = MAX(now, session->from_ns + NS_PER_MS);
	struct op_error err;

	for (uint32_t i = 0; i < OP_NUMBERED_COUNTERS; i++) {
		struct push_profile profile = { { 0 }, session->from_ns, until_ns, i };

		if (!(session->counters >> i & 1))
			continue;
		if (session->types[i].size)
			profile.type = op_text_string(&session->types[i]);
		int result = read_profile(session, i, folder, &profile.pprof, &err);

		if (result == 0 && !session->uploader)
			result = push_archive_add(session->options, &profile, &err);
		if (result < 0)
			push_counters_add(&session->totals, &profile, PUSH_DROPPED, err.text);
		else if (session->uploader)
			push_uploader_add(session->uploader, &profile);
		else
			push_counters_add(&session->totals, &profile, PUSH_SENT, NULL);
		op_text_free(&profile.pprof);
	}
	session->from_ns = until_ns;
}

static void write_metrics(const struct session *session)
{
	AUTO_TEXT struct op_text text = { 0 };
	struct op_error err;

	if (!session->options->metrics)
		return;
	if (opfs_read(session->instance.dir, "metrics", &text, &err) < 0) {
		opfs_failed(&err);
		op_text_free(&text);
	}
	push_counters_metrics(&session->totals, &text);
	if (opfs_write_file(session->options->metrics, &text, &err) < 0)
		opfs_failed(&err);
}

/* Returns 1 if it is time to stop, 0 at the deadline, or -errno. */
static int wait_until(struct session *session, uint64_t deadline, struct op_error *err)
{
	struct pollfd waits[] = { { session->signals, POLLIN }, { session->buffer, POLLIN } };
	int result = 0;

	do {
		if (session->uploader)
			result = push_uploader_poll(session->uploader,
			                            (const int[]){ waits[0].fd, waits[1].fd },
			                            deadline, err);
		if (poll(waits, ARRAY_SIZE(waits),
		         session->uploader ? 0 : opfs_ms_until(deadline)) < 0 &&
		    errno != EINTR)
			return op_fail_errno(err, "cannot wait for the interval's end");
		if (result == 0 && opfs_signals_take(session->signals, 0)) {
			opfs_watchdog_arm(session->instance.watchdog);
			result = 1;
		}
		if (result == 0 && waits[1].revents)
			result = opfs_drain_buffer(session->buffer, NULL, err);
	} while (result == 0 && op_now() < deadline);
	return result;
}

/* `rotate` cuts between two samples, and the stop leaves the rest in `profile`: none is missed. */
static int go_on(struct session *session, struct op_error *err)
{
	const uint64_t interval = session->options->interval_ns;
	const char *seconds = session->options->common.duration;
	const uint64_t began = op_now();
	uint64_t duration = UINT64_MAX;
	int result;

	if (seconds)
		op_parse_seconds(seconds, &duration, NULL);
	for (uint64_t deadline = began + interval;
	     (result = wait_until(session, deadline, err)) == 0;
	     deadline += (op_now() - deadline) / interval * interval + interval) {
		/* A cut as the run ends would leave an empty interval, to push out a real one. */
		if (deadline - began >= duration)
			continue;
		/* The cut is made at once, though the answer may take a while. */
		const uint64_t now = op_clock_ns(CLOCK_REALTIME);
		struct op_error refusal;

		/* After a refusal the samples stay where they are, and join the next interval. */
		if (opfs_set(session->instance.dir, "rotate", "1", &refusal) == 0)
			collect(session, "previous", now);
		else
			opfs_failed(&refusal);
		write_metrics(session);
	}
	const uint64_t end = op_clock_ns(CLOCK_REALTIME);
	const int stopped = opfs_set(session->instance.dir, "enable", "0", result < 0 ? NULL : err);

	collect(session, "profile", end);
	return MIN(result, stopped);
}

int push_session(const struct push_options *options)
{
	CLEANUP(session_close)
	struct session session = { options, .instance.dir = -1, .signals = -1, .buffer = -1 };
	struct op_error err;

	if (start(&session, &err) < 0)
		return opfs_failed(&err);
	opfs_say("profiling; every %g s goes to %s%s", (double)options->interval_ns / NS_PER_SEC,
	         options->url ? "" : "the directory ",
	         options->url ? options->url : options->directory);
	const int status = go_on(&session, &err) < 0 ? opfs_failed(&err) : EXIT_SUCCESS;

	if (session.uploader)
		push_uploader_flush(session.uploader);
	write_metrics(&session);
	return push_counters_report(&session.totals) ? status : EXIT_FAILURE;
}
