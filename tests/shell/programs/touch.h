/* TOUCH(n) makes n page faults on its own line, so that a test knows each function's samples. */
#include <stddef.h>
#include <sys/mman.h>

#define TOUCH(pages)                                                                               \
	for (volatile char *page = (char *)mmap(NULL, (size_t)(pages) << 16, PROT_WRITE,           \
	                                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),               \
	                   *end = page + ((size_t)(pages) << 16);                                  \
	     page < end; page += 1 << 16)                                                          \
	*page = 1
#define INLINED inline __attribute__((always_inline))
#define CALLED __attribute__((noinline))
