#include "proc/thread_list.h"

#include <sys/stat.h>

#include "base/error.h"
#include "base/table.h"

enum {
	LINKS_WITH_ONE_THREAD = 3,
};

static int add_new(struct op_thread_list *list, struct op_map *listed, DIR *folder)
{
	for (const struct dirent *entry; (errno = 0, entry = readdir(folder));) {
		const uint32_t tid = (uint32_t)strtoul(entry->d_name, NULL, 10);

		if (tid && !op_map_get(listed, tid) &&
		    (!op_map_put(listed, tid, list) || !OP_VECTOR_PUSH(&list->tids, tid)))
			return -ENOMEM;
	}
	return errno == ENOENT || errno == ESRCH ? 0 : -errno;
}

/*
 * If a thread exits while it is listed, the kernel finds its place again by counting, and may pass
 * over living ones. Amid short threads that is one listing in thousands, so there are two.
 */
int op_thread_list_read(struct op_thread_list *list, DIR *folder)
{
	CLEANUP(op_map_free) struct op_map listed = { 0 };
	struct stat status;
	const int result = add_new(list, &listed, folder);

	if (result < 0 || (fstat(dirfd(folder), &status) == 0 && list->tids.count == 1 &&
	                   status.st_nlink == LINKS_WITH_ONE_THREAD))
		return result;
	rewinddir(folder);
	return add_new(list, &listed, folder);
}

void op_thread_list_free(struct op_thread_list *list)
{
	free(list->tids.items);
}
