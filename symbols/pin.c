#include "symbols/pin.h"

enum {
	/* Room for the pins that threads hold outside any slot. */
	PINS_IN_USE_MAX = 128
};

/* Confined instances divide their descriptors equally. */
static size_t max_kept(const struct op_symbols *symbols)
{
	const struct op_symbols *shared = symbols->shared;

	if (!shared)
		return symbols->pins_max;
	return MIN(symbols->pins_max, MAX(shared->confined_pins_max / shared->confined_count, 1));
}

static void close_now(struct op_pool_job *job, bool cancelled UNUSED)
{
	struct op_pin *pin = CONTAINER_OF(job, struct op_pin, close);

	close(pin->fd);
	pin->symbols->open_pins--;
	free(pin);
}

static void release(struct op_ref *ref)
{
	struct op_pin *pin = CONTAINER_OF(ref, struct op_pin, ref);

	if (!op_pool_submit(pin->symbols->pool, op_lane(OP_LANE_CLOSE, pin->device), &pin->close))
		close_now(&pin->close, true);
}

struct op_pin *op_pin_new(struct op_symbols *symbols, int fd, uint64_t device)
{
	/* Where closing stalls, the descriptors that wait for it must not pile up. */
	const bool has_room = symbols->open_pins < 2 * max_kept(symbols) + PINS_IN_USE_MAX;
	struct op_pin *pin = fd >= 0 && has_room ? malloc(sizeof(*pin)) : NULL;

	if (!pin) {
		op_close(&fd);
		return NULL;
	}
	*pin = (struct op_pin){ .fd = fd, .device = device, .symbols = symbols };
	pin->close.run = close_now;
	symbols->open_pins++;
	op_ref_init(&pin->ref, release);
	return pin;
}

void op_pin_drop(struct op_pin **pin)
{
	if (*pin)
		op_ref_put(&TAKE(*pin)->ref);
}

void op_pin_keep(struct op_pin **slot, struct op_pin *pin, uint64_t quota_id)
{
	struct op_symbols *symbols = pin->symbols;

	op_pin_let_go(slot);
	while (symbols->pin_count >= max_kept(symbols))
		op_pin_let_go(TAILQ_FIRST(&op_quota_with_most_pins(symbols)->pins)->slot);
	pin->quota = op_quota_get(symbols, quota_id);
	if (!pin->quota)
		return;
	op_ref_get(&pin->ref);
	*slot = pin;
	pin->slot = slot;
	pin->used = op_now();
	TAILQ_INSERT_TAIL(&symbols->pins, pin, link);
	TAILQ_INSERT_TAIL(&pin->quota->pins, pin, quota_link);
	symbols->pin_count++;
	pin->quota->pin_count++;
	op_pool_set_alarm(symbols->pool, pin->used + symbols->pin_age_ns);
}

struct op_pin *op_pin_use(struct op_pin **slot)
{
	struct op_pin *pin = *slot;

	if (pin) {
		op_ref_get(&pin->ref);
		pin->used = op_now();
		TAILQ_REMOVE(&pin->symbols->pins, pin, link);
		TAILQ_INSERT_TAIL(&pin->symbols->pins, pin, link);
		TAILQ_REMOVE(&pin->quota->pins, pin, quota_link);
		TAILQ_INSERT_TAIL(&pin->quota->pins, pin, quota_link);
	}
	return pin;
}

void op_pin_let_go(struct op_pin **slot)
{
	struct op_pin *pin = *slot;

	if (pin) {
		TAILQ_REMOVE(&pin->symbols->pins, pin, link);
		TAILQ_REMOVE(&pin->quota->pins, pin, quota_link);
		pin->symbols->pin_count--;
		pin->quota->pin_count--;
		op_quota_trim(pin->symbols, TAKE(pin->quota));
		op_pin_drop(slot);
	}
}

void op_pins_age(struct op_symbols *symbols)
{
	LOCKED(&symbols->lock);
	/* Those that are nearly due go too, which saves waking up for each. */
	const uint64_t soon = op_now() + symbols->pin_age_ns / 8;
	const struct op_pin *pin;

	while ((pin = TAILQ_FIRST(&symbols->pins)) && pin->used + symbols->pin_age_ns <= soon)
		op_pin_let_go(pin->slot);
	if (pin)
		op_pool_set_alarm(symbols->pool, pin->used + symbols->pin_age_ns);
}
