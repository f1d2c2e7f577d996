/* One of the kernel's perf rings, for one CPU. */
#pragma once

#include <linux/perf_event.h>

#include "base/cursor.h"

enum {
	OP_RECORD_MAX = 1 << 16
};

/* Start from { .fd = -1 }. */
struct op_ring {
	int fd; /* an event that writes nothing; others are pointed at it */
	struct perf_event_mmap_page *page;
	const uint8_t *data;
	size_t size;
	uint64_t head; /* as of op_ring_begin */
	uint64_t tail;
	size_t held; /* bytes before `tail` that the next op_ring_end does not release */
	bool was_over_half_full;
	bool was_nearly_full; /* see op_ring_may_have_overflowed */
};

/* An event that counts nothing, on the clock that all rings use, and that any user may open. */
struct perf_event_attr op_dummy_attr(void);

/*
 * `size` is a power of two, in whole pages. The ring polls readable each time `watermark` bytes
 * have been written. It lasts as long as the calling thread. -EPERM: past the locked memory limit.
 */
int op_ring_open(struct op_ring *ring, uint32_t cpu, size_t size, size_t watermark);
void op_ring_close(struct op_ring *ring);

/*
 * Returns how many records the kernel has dropped and not yet told of, or -errno. The ring must be
 * empty and released, and its events stopped. The calling thread moves to `cpu` for a moment.
 */
int64_t op_ring_untold_losses(struct op_ring *ring, uint32_t cpu,
                              uint64_t scratch[OP_RECORD_MAX / 8]);

static inline bool op_ring_has_more(const struct op_ring *ring)
{
	return ring->tail != ring->head;
}

/* Looks how far the kernel has written. Returns false if there is nothing new, or no ring. */
static inline bool op_ring_begin(struct op_ring *ring)
{
	/* Pairs with the kernel's barrier between writing a record and moving the head. */
	if (ring->page)
		ring->head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
	return op_ring_has_more(ring);
}

/* The next record, in place unless it wraps, when it is copied to `scratch`. Empty at the end. */
static inline struct op_cursor op_ring_peek(struct op_ring *ring,
                                            uint64_t scratch[OP_RECORD_MAX / 8])
{
	const size_t at = (size_t)ring->tail & (ring->size - 1);
	struct perf_event_header header;

	if (!op_ring_has_more(ring))
		return (struct op_cursor){ 0 };
	memcpy(&header, ring->data + at, sizeof(header));
	if (header.size < sizeof(header) || header.size % 8 ||
	    header.size > ring->head - ring->tail)
		return (struct op_cursor){ .failed = true };
	if (header.size <= ring->size - at)
		return op_cursor_over(ring->data + at, header.size);
	memcpy(scratch, ring->data + at, ring->size - at);
	memcpy((uint8_t *)scratch + (ring->size - at), ring->data, header.size - (ring->size - at));
	return op_cursor_over(scratch, header.size);
}

/* The bytes that the kernel has written, and may not write over yet. */
static inline uint64_t op_ring_used(const struct op_ring *ring)
{
	return __atomic_load_n(&ring->page->data_head, __ATOMIC_RELAXED) - ring->page->data_tail;
}

/* Whether there has been a moment when the largest record would not have fitted. */
static inline bool op_ring_may_have_overflowed(const struct op_ring *ring)
{
	return ring->was_nearly_full ||
	       (ring->page && op_ring_used(ring) + OP_RECORD_MAX >= ring->size);
}

/* Holds the bytes from `at` to `tail`, unless they are over a quarter of the ring. */
static inline bool op_ring_hold(struct op_ring *ring, const uint8_t *at)
{
	const size_t offset = (uintptr_t)at - (uintptr_t)ring->data;
	const size_t behind = (size_t)(ring->tail - offset) & (ring->size - 1);

	if (offset >= ring->size || behind > ring->size / 4)
		return false;
	ring->held = MAX(ring->held, behind);
	return true;
}

/* Releases the records before `tail` to the kernel. */
static inline void op_ring_end(struct op_ring *ring)
{
	ring->was_over_half_full |= op_ring_used(ring) > ring->size / 2;
	ring->was_nearly_full = op_ring_may_have_overflowed(ring);
	__atomic_store_n(&ring->page->data_tail, ring->tail - ring->held, __ATOMIC_RELEASE);
	ring->held = 0;
}
