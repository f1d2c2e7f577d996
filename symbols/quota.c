#include "symbols/quota.h"

#include "symbols/idle.h"

struct op_quota *op_quota_get(struct op_symbolizer *symbolizer, uint64_t id)
{
	struct op_quota *quota = op_map_get(&symbolizer->quotas, id);

	if (quota)
		return quota;
	quota = malloc(sizeof(*quota));
	if (!quota || !op_map_put(&symbolizer->quotas, id, quota)) {
		free(quota);
		return NULL;
	}
	*quota = (struct op_quota){ .id = id, .pins = TAILQ_HEAD_INITIALIZER(quota->pins) };
	return quota;
}

void op_quota_trim(struct op_symbolizer *symbolizer, struct op_quota *quota)
{
	if (!quota->bytes && !quota->pin_count)
		free(op_map_remove(&symbolizer->quotas, quota->id));
}

size_t op_quota_room(const struct op_symbolizer *symbolizer, uint64_t id)
{
	const struct op_quota *quota = op_map_get(&symbolizer->quotas, id);
	const size_t taken = symbolizer->index_bytes + (quota ? quota->bytes : 0);

	/* Each byte counts twice: the owner has one more, and one less is free. */
	return (symbolizer->index_bytes_max - MIN(taken, symbolizer->index_bytes_max)) / 2;
}

bool op_quota_charge(struct op_symbolizer *symbolizer, uint64_t id, size_t bytes)
{
	if (!bytes)
		return true;
	struct op_quota *quota =
		bytes <= op_quota_room(symbolizer, id) ? op_quota_get(symbolizer, id) : NULL;

	if (!quota)
		return false;
	quota->bytes += bytes;
	symbolizer->index_bytes += bytes;
	op_idle_trim(symbolizer);
	return true;
}

void op_quota_uncharge(struct op_symbolizer *symbolizer, uint64_t id, size_t bytes)
{
	if (!bytes)
		return;
	struct op_quota *quota = op_map_get(&symbolizer->quotas, id);

	quota->bytes -= bytes;
	symbolizer->index_bytes -= bytes;
	op_quota_trim(symbolizer, quota);
}

struct op_quota *op_quota_with_max_pins(const struct op_symbolizer *symbolizer)
{
	struct op_quota *largest = NULL;
	struct op_quota *quota;

	for (size_t at = 0; (quota = op_map_next(&symbolizer->quotas, &at));)
		if (quota->pin_count > (largest ? largest->pin_count : 0))
			largest = quota;
	return largest;
}
