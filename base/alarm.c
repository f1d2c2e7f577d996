#include "base/alarm.h"

#include <pthread.h>
#include <unistd.h>

/* It is ignored by default, so a handler that does nothing changes nothing else. */
#define ALARM_SIGNAL SIGURG

static void interrupt(int number UNUSED)
{
}

int op_alarm_set(struct op_alarm *alarm, uint64_t after_ns)
{
	const struct timespec after = { (time_t)(after_ns / NS_PER_SEC),
		                        (long)(after_ns % NS_PER_SEC) };
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = ALARM_SIGNAL };
	sigset_t wanted;

	event._sigev_un._tid = gettid();
	if (sigaction(ALARM_SIGNAL, &(struct sigaction){ .sa_handler = interrupt }, NULL) < 0 ||
	    timer_create(CLOCK_MONOTONIC, &event, &alarm->timer) < 0)
		return op_negative(errno);
	sigemptyset(&wanted);
	sigaddset(&wanted, ALARM_SIGNAL);
	pthread_sigmask(SIG_UNBLOCK, &wanted, &alarm->blocked_before);
	/* It repeats, as the first may come between two calls. */
	timer_settime(alarm->timer, 0, &(struct itimerspec){ after, after }, NULL);
	return 0;
}

void op_alarm_clear(struct op_alarm *alarm)
{
	timer_delete(alarm->timer);
	pthread_sigmask(SIG_SETMASK, &alarm->blocked_before, NULL);
}
