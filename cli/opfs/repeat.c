/*
 * opfs stat -r. Each run has a process of its own, so that every command starts as the first did.
 */
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "cli/opfs/cli.h"
#include "cli/opfs/counts.h"
#include "cli/opfs/measure.h"

static void end_signals(sigset_t *signals)
{
	sigemptyset(signals);
	sigaddset(signals, SIGINT);
	sigaddset(signals, SIGTERM);
	sigaddset(signals, SIGHUP);
	sigaddset(signals, SIGQUIT);
}

/* Passes on the signals that the terminal has not sent to the child too. Returns its status. */
static int wait_for_run(pid_t child, const sigset_t *signals, bool *is_interrupted)
{
	siginfo_t info;
	int status = 0;

	while (waitpid(child, &status, WNOHANG) == 0) {
		if (sigwaitinfo(signals, &info) < 0 || info.si_signo == SIGCHLD)
			continue;
		*is_interrupted = true;
		if (info.si_code != SI_KERNEL)
			kill(child, info.si_signo);
	}
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static bool write_means(const struct opfs_outputs *outputs, const struct opfs_counts *runs,
                        uint32_t count)
{
	AUTO_TEXT struct op_text text = { 0 };
	struct opfs_outputs finished = *outputs;

	opfs_counts_format_means(&text, runs, count);
	finished.summary = op_text_string(&text);
	return !text.failed && opfs_outputs_write(&finished, -1, 0);
}

int opfs_measure_repeatedly(const struct opfs_options *options, const struct opfs_outputs *outputs,
                            char *const *command)
{
	const size_t size = outputs->repeats * sizeof(struct opfs_counts);
	struct opfs_counts *runs =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	sigset_t signals;
	sigset_t original;
	bool is_interrupted = false;
	uint32_t done = 0;
	int status = 0;

	if (runs == MAP_FAILED)
		return opfs_failed_system(errno, "cannot keep the counts of %u runs",
		                          outputs->repeats);
	end_signals(&signals);
	sigaddset(&signals, SIGCHLD);
	sigprocmask(SIG_BLOCK, &signals, &original);
	const sighandler_t on_child = signal(SIGCHLD, SIG_DFL);

	/* A command that fails has not done the work that was to be measured again. */
	while (done < outputs->repeats && status == 0 && !is_interrupted) {
		const pid_t child = fork();

		if (child == 0) {
			struct opfs_outputs one = *outputs;

			one.counts = &runs[done];
			prctl(PR_SET_PDEATHSIG, SIGTERM);
			signal(SIGCHLD, on_child);
			sigprocmask(SIG_SETMASK, &original, NULL);
			exit(opfs_measure(options, &one, command));
		}
		status = child < 0 ? opfs_failed_system(errno, "cannot start run %u", done + 1)
		                   : wait_for_run(child, &signals, &is_interrupted);
		done += runs[done].elapsed_ns && (!done || (status == 0 && !is_interrupted));
	}
	if (done && done < outputs->repeats)
		opfs_say("stopped after %u of %u runs, with status %d", done, outputs->repeats,
		         status);
	if (done && !write_means(outputs, runs, done))
		status = OPFS_EXIT_NO_PROFILE;
	munmap(runs, size);
	return status;
}
