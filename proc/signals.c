#include "proc/signals.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

#include "base/file.h"

#define SIGNAL_BIT(signal) (UINT64_C(1) << ((signal)-1))
#define STOP_SIGNALS                                                                               \
	(SIGNAL_BIT(SIGSTOP) | SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU))

struct signals {
	bool known;
	uint64_t pending; /* and not blocked */
	uint64_t caught;
};

static uint64_t mask_of(const char *status, const char *key)
{
	return strtoull(op_after(status, key), NULL, 16);
}

static struct signals signals_of(pid_t thread)
{
	AUTO_TEXT struct op_text text = { 0 };
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/status", thread);
	op_read_file(AT_FDCWD, path, 64 * KIB, &text);
	const char *status = op_text_string(&text);

	return (struct signals){
		strstr(status, "\nSigCgt:"),
		(mask_of(status, "\nSigPnd:") | mask_of(status, "\nShdPnd:")) &
			~mask_of(status, "\nSigBlk:"),
		mask_of(status, "\nSigCgt:"),
	};
}

/* The kernel turns a fatal signal into a pending SIGKILL. */
bool op_thread_is_killed(pid_t thread)
{
	return signals_of(thread).pending & SIGNAL_BIT(SIGKILL);
}

bool op_thread_is_only_stopped(pid_t thread)
{
	const struct signals signals = signals_of(thread);

	return signals.known && !(signals.pending & (signals.caught | ~STOP_SIGNALS));
}
