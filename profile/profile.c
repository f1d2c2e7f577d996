#include "profile/profile.h"

#include <string.h>

#include "base/table.h"
#include "base/vector.h"

enum {
	/* Past this many, new data addresses are summed by image and leave the cap to stacks. */
	/* One exact data address for so much of the cap, which leaves most of it to stacks. */
	CAP_BYTES_PER_ADDRESS = 1024
};

/* Item 0 of each array is [over limit], and is in neither table. A copy has empty tables. */
struct op_profile {
	struct op_stack_store *store;
	OP_VECTOR(struct op_profile_entry) rows;
	OP_VECTOR(struct op_access) accesses;
	struct op_table row_table;
	struct op_table access_table;
	uint32_t last_row;
};

struct op_profile *op_profile_blank(size_t rows)
{
	struct op_profile *profile = calloc(1, sizeof(*profile));

	if (!profile || !OP_VECTOR_RESERVE(&profile->rows, rows + 1) || !profile->rows.items) {
		op_profile_free(profile);
		return NULL;
	}
	/* The page faults are most of what a copy costs. */
	explicit_bzero(profile->rows.items, rows * sizeof(struct op_profile_entry));
	return profile;
}

static bool fill(struct op_profile *blank, struct op_stack_store *store,
                 const struct op_profile_entry *rows, size_t row_count,
                 const struct op_access *accesses, size_t access_count)
{
	if (!OP_VECTOR_RESERVE(&blank->rows, row_count) ||
	    !OP_VECTOR_RESERVE(&blank->accesses, access_count) || !row_count || !access_count)
		return false;
	blank->store = op_stack_store_of(op_ref_get(op_stack_store_ref(store)));
	memcpy(blank->rows.items, rows, row_count * sizeof(*rows));
	memcpy(blank->accesses.items, accesses, access_count * sizeof(*accesses));
	blank->rows.count = row_count;
	blank->accesses.count = access_count;
	return true;
}

struct op_profile *op_profile_new(struct op_stack_store *store)
{
	struct op_profile *profile = op_profile_blank(0);

	if (profile &&
	    !fill(profile, store, &(struct op_profile_entry){ OP_OVER_LIMIT, OP_OVER_LIMIT }, 1,
	          &(struct op_access){ OP_OVER_LIMIT }, 1))
		op_profile_free(TAKE(profile));
	return profile;
}

bool op_profile_copy(struct op_profile *blank, const struct op_profile *profile)
{
	return fill(blank, profile->store, profile->rows.items, profile->rows.count,
	            profile->accesses.items, profile->accesses.count);
}

void op_profile_free(struct op_profile *profile)
{
	if (!profile)
		return;
	if (profile->store)
		op_ref_put(op_stack_store_ref(profile->store));
	free(profile->rows.items);
	free(profile->accesses.items);
	op_table_free(&profile->row_table);
	op_table_free(&profile->access_table);
	free(profile);
}

/* A row's index, or 0 if it is new and there is no room. */
static inline uint32_t find_row(struct op_profile *profile, uint32_t task_info, uint32_t stack)
{
	const uint64_t hash = op_hash_mix(task_info, stack);
	struct op_probe probe = op_table_probe(&profile->row_table, hash);
	uint32_t id;

	while ((id = op_table_next(&profile->row_table, &probe)))
		if (profile->rows.items[id].stack == stack &&
		    profile->rows.items[id].task_info == task_info)
			return id;
	id = (uint32_t)profile->rows.count;
	if (!op_stack_store_charge(profile->store,
	                           sizeof(struct op_profile_entry) + OP_TABLE_ENTRY_BYTES) ||
	    !OP_VECTOR_RESERVE(&profile->rows, (size_t)id + 1) ||
	    !op_table_add(&profile->row_table, hash, id))
		return 0;
	profile->rows.items[profile->rows.count++] = (struct op_profile_entry){ task_info, stack };
	return id;
}

void op_profile_expect(const struct op_profile *profile, uint32_t task_info, uint32_t stack)
{
	op_table_prefetch(&profile->row_table, op_hash_mix(task_info, stack));
}

void op_profile_add(struct op_profile *profile, const struct op_profile_entry *more)
{
	struct op_profile_entry *row = &profile->rows.items[profile->last_row];

	if (row->stack != more->stack || row->task_info != more->task_info || !profile->last_row) {
		profile->last_row = find_row(profile, more->task_info, more->stack);
		row = &profile->rows.items[profile->last_row];
	}
	row->samples += more->samples;
	row->weight += more->weight;
}

static uint32_t find_access(struct op_profile *profile, const struct op_frame *data,
                            uint64_t data_src, bool may_add)
{
	const uint64_t hash =
		op_hash_mix(op_hash_mix((uintptr_t)data->image, data->offset), data_src);
	struct op_probe probe = op_table_probe(&profile->access_table, hash);
	uint32_t id;

	while ((id = op_table_next(&profile->access_table, &probe))) {
		const struct op_access *access = &profile->accesses.items[id];
		const struct op_frame *known = op_stack_store_frame(profile->store, access->frame);

		if (access->data_src == data_src && known->image == data->image &&
		    known->offset == data->offset)
			return id;
	}
	const uint32_t frame =
		may_add ? op_stack_store_add_frame(profile->store, data) : OP_OVER_LIMIT;

	id = (uint32_t)profile->accesses.count;
	if (frame == OP_OVER_LIMIT ||
	    !op_stack_store_charge(profile->store,
	                           sizeof(struct op_access) + OP_TABLE_ENTRY_BYTES) ||
	    !OP_VECTOR_RESERVE(&profile->accesses, (size_t)id + 1) ||
	    !op_table_add(&profile->access_table, hash, id))
		return 0;
	profile->accesses.items[profile->accesses.count++] = (struct op_access){ frame, data_src };
	return id;
}

void op_profile_add_access(struct op_profile *profile, const struct op_frame *data,
                           const struct op_sample *sample)
{
	const uint64_t data_src =
		sample->flags & OP_SAMPLE_DATA_SRC ? op_data_src_level(sample->detail.data_src) : 0;
	const size_t max_exact = op_stack_store_max_bytes(profile->store) / CAP_BYTES_PER_ADDRESS;
	uint32_t id = 0;

	/* Anonymous memory has no variables to tell apart. */
	if (data->image && op_image_kind(data->image) != OP_IMAGE_ANON)
		id = find_access(profile, data, data_src, profile->accesses.count < max_exact);
	if (!id) {
		const struct op_frame whole = { data->image, data->image ? OP_ANYWHERE : 0,
			                        data->role };

		id = find_access(profile, &whole, data_src, true);
	}
	struct op_access *access = &profile->accesses.items[id];

	access->samples++;
	access->weight += sample->period;
	if (sample->flags & OP_SAMPLE_WEIGHT && sample->detail.weight) {
		access->timed++;
		access->latency += sample->detail.weight;
	}
}

struct op_sums op_profile_sums(const struct op_profile *profile)
{
	if (!profile)
		return (struct op_sums){ 0 };
	const size_t first_row = !profile->rows.items[0].samples;
	const size_t first_access = !profile->accesses.items[0].samples;

	return (struct op_sums){
		.store = profile->store,
		.rows = profile->rows.items + first_row,
		.row_count = profile->rows.count - first_row,
		.accesses = profile->accesses.items + first_access,
		.access_count = profile->accesses.count - first_access,
	};
}
