#include "tasks/absent_pages.h"

#include "proc/memory.h"

/* Samples that were taken before a request keep coming for a while. */
static const uint64_t repeat_ns = NS_PER_SEC / 4;

struct op_page_request {
	struct op_async async;
	uint32_t pid;
	uint64_t address;
};

static void touch(struct op_async *async)
{
	const struct op_page_request *request = CONTAINER_OF(async, struct op_page_request, async);

	op_proc_touch(request->pid, request->address);
}

static void clear(struct op_async *async)
{
	(void)async;
}

void op_absent_pages_request(struct op_absent_pages *pages, struct op_symbolizer *symbolizer,
                             uint32_t pid, uint64_t address)
{
	const uint64_t page = address & ~(4 * KIB - 1);
	struct op_page_request **slot = &pages->requests[op_hash_mix(page, pid) % OP_ABSENT_PAGES];

	if (*slot &&
	    (!op_async_is_done(&(*slot)->async) || op_now() - (*slot)->async.queued_at < repeat_ns))
		return;
	if (*slot)
		op_async_put(&(*slot)->async);
	if (!(*slot = malloc(sizeof(**slot))))
		return;
	**slot = (struct op_page_request){ { .work = touch, .clear = clear }, pid, page };
	/* No device has this number, so a page that never comes holds up only these requests. */
	op_async_send(&(*slot)->async, symbolizer, op_queue_key(OP_QUEUE_JIT, UINT64_MAX));
}

void op_absent_pages_free(struct op_absent_pages *pages)
{
	for (size_t i = 0; i < OP_ABSENT_PAGES; i++)
		if (pages->requests[i])
			op_async_put(&TAKE(pages->requests[i])->async);
}
