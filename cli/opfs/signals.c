#include "cli/opfs/signals.h"

#include <signal.h>
#include <sys/signalfd.h>

int opfs_signals_catch(bool for_child, struct op_error *err)
{
	struct sigaction hang_up = { 0 };
	sigset_t caught;

	signal(SIGCHLD, SIG_DFL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	sigemptyset(&caught);
	sigaddset(&caught, SIGINT);
	sigaddset(&caught, SIGTERM);
	/* Under nohup, SIGHUP stays ignored. */
	if (sigaction(SIGHUP, NULL, &hang_up) < 0 || hang_up.sa_handler != SIG_IGN)
		sigaddset(&caught, SIGHUP);
	if (for_child) {
		sigaddset(&caught, SIGCHLD);
		sigaddset(&caught, SIGQUIT);
		sigaddset(&caught, SIGUSR1);
		sigaddset(&caught, SIGUSR2);
	}
	sigprocmask(SIG_BLOCK, &caught, NULL);
	const int fd = signalfd(-1, &caught, SFD_NONBLOCK | SFD_CLOEXEC);

	return fd < 0 ? op_fail_errno(err, "cannot catch signals") : fd;
}

bool opfs_signals_take(int signals, pid_t child)
{
	struct signalfd_siginfo info;
	bool end = false;

	while (read(signals, &info, sizeof(info)) == sizeof(info)) {
		/* A signal from the terminal has reached the child too. */
		const bool shared = info.ssi_code == SI_KERNEL && info.ssi_signo != SIGHUP;

		if (info.ssi_signo == SIGCHLD)
			continue;
		end |= info.ssi_signo != SIGUSR1 && info.ssi_signo != SIGUSR2;
		if (child && !shared && info.ssi_pid != (uint32_t)child)
			kill(child, (int)info.ssi_signo);
	}
	return end;
}
