/* An atomic reference count, embedded in the object that it keeps alive. */
#pragma once

#include <stdatomic.h>

#include "base/util.h"

struct op_ref {
	atomic_uint owners;
	void (*release)(struct op_ref *ref);
};

static inline void op_ref_init(struct op_ref *ref, void (*release)(struct op_ref *))
{
	atomic_init(&ref->owners, 1);
	ref->release = release;
}

static inline struct op_ref *op_ref_get(struct op_ref *ref)
{
	if (ref)
		atomic_fetch_add_explicit(&ref->owners, 1, memory_order_relaxed);
	return ref;
}

static inline void op_ref_put(struct op_ref *ref)
{
	if (ref && atomic_fetch_sub_explicit(&ref->owners, 1, memory_order_acq_rel) == 1)
		ref->release(ref);
}

/* Takes a reference to something found in a table, unless it is being released. */
static inline bool op_ref_revive(struct op_ref *ref)
{
	unsigned owners = atomic_load(&ref->owners);

	while (owners && !atomic_compare_exchange_weak(&ref->owners, &owners, owners + 1))
		continue;
	return owners;
}
