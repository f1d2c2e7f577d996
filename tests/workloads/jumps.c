/*
 * jumps SHAPE: stops itself, enters or leaves frames in an unusual way, and stops itself again.
 *
 *   unwind       libgcc runs three cleanups, as it does for an exception
 *   longjmp      to a buffer on the stack
 *   setcontext
 *   thread       starts one
 *   null         calls a null pointer
 */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <ucontext.h>
#include <unwind.h>

#include "tests/workloads/workload.h"

#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

static struct _Unwind_Exception exception;
static void (*volatile nothing)(void);
static void (*volatile leave)(void *);

static _Unwind_Reason_Code go_on(int version UNUSED, _Unwind_Action actions UNUSED,
                                 _Unwind_Exception_Class class UNUSED,
                                 struct _Unwind_Exception *thrown UNUSED,
                                 struct _Unwind_Context *context UNUSED, void *argument UNUSED)
{
	return _URC_NO_REASON;
}

static void by_unwinding(void *to UNUSED)
{
	KEEP(_Unwind_ForcedUnwind(&exception, go_on, NULL));
}

static void by_longjmp(void *to)
{
	/* If it could not return, GCC would add a push and a pop that its CFI leaves out. */
	if (to)
		_longjmp(to, 1);
}

static void by_setcontext(void *to)
{
	KEEP(setcontext(to));
}

static void by_null(void *to)
{
	nothing();
	KEEP(to);
}

static void tidy(void **to)
{
	KEEP(*to);
}

static NOINLINE void inner(void *to)
{
	CLEANUP(tidy) void *kept = to;

	leave(kept);
}

static NOINLINE void middle(void *to)
{
	inner(to);
	KEEP(to);
}

static void rethrow(void **to UNUSED)
{
	KEEP(_Unwind_Resume_or_Rethrow(&exception));
}

static NOINLINE void outer(void *to)
{
	CLEANUP(rethrow) void *kept = to;

	middle(kept);
}

static void stop(void **to UNUSED)
{
	raise(SIGSTOP);
}

static NOINLINE void outermost(void *to)
{
	CLEANUP(stop) void *kept = to;

	outer(kept);
}

static void *idle(void *argument)
{
	return argument;
}

int main(int argc, char **argv)
{
	volatile bool back = false;
	ucontext_t context;
	pthread_t thread;
	jmp_buf buffer;

	require(argc == 2, "no shape");
	/* In a static program, libgcc first sorts its tables. */
	KEEP(_Unwind_FindEnclosingFunction(__builtin_return_address(0)));
	raise(SIGSTOP);
	if (strcmp(argv[1], "thread") == 0) {
		require(!pthread_create(&thread, NULL, idle, NULL), "pthread_create");
	} else if (strcmp(argv[1], "longjmp") == 0) {
		leave = by_longjmp;
		if (!_setjmp(buffer))
			outermost(buffer);
	} else if (strcmp(argv[1], "setcontext") == 0) {
		leave = by_setcontext;
		getcontext(&context);
		if (!back) {
			back = true;
			outermost(&context);
		}
	} else {
		leave = strcmp(argv[1], "null") == 0 ? by_null : by_unwinding;
		outermost(NULL);
	}
	raise(SIGSTOP);
	return 0;
}
