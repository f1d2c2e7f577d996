/*
 * remapper MS: moves two of its functions to anonymous memory at the same address, as programs do
 * to get huge pages. Then it prints a line, and spins in them for that much CPU time.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#define PAGE 65536
#define MOVED __attribute__((section("moved"), noinline))

__asm__(".section moved, \"ax\"; .balign 65536; moved_start: .text");
extern char moved_start[] __attribute__((visibility("hidden")));

static MOVED void inner(void)
{
	for (volatile int i = 0; i < 100000; i++)
		;
}

static MOVED void outer(long ms)
{
	for (const clock_t end = clock() + ms * (CLOCKS_PER_SEC / 1000); clock() < end;)
		inner();
}

/* Keeps the code that does the move off the page that is moved. */
__asm__(".section moved, \"ax\"; .subsection 1; .balign 65536; .byte 0; .text");

int main(int count, char **arguments)
{
	static char copy[PAGE];

	memcpy(copy, moved_start, PAGE);
	if (count != 2 || mmap(moved_start, PAGE, PROT_READ | PROT_WRITE,
	                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
		return 1;
	memcpy(moved_start, copy, PAGE);
	__builtin___clear_cache(moved_start, moved_start + PAGE);
	if (mprotect(moved_start, PAGE, PROT_READ | PROT_EXEC) < 0 || puts("moved") < 0 ||
	    fflush(stdout))
		return 1;
	outer(strtol(arguments[1], NULL, 10));
	return 0;
}
