#include "symbols/pin.h"

static void close_now(struct op_pool_job *job, bool cancelled UNUSED)
{
	struct op_pin *pin = CONTAINER_OF(job, struct op_pin, close);

	close(pin->fd);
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
	struct op_pin *pin = fd < 0 ? NULL : malloc(sizeof(*pin));

	if (!pin) {
		op_close(&fd);
		return NULL;
	}
	*pin = (struct op_pin){ .fd = fd, .device = device, .symbols = symbols };
	pin->close.run = close_now;
	op_ref_init(&pin->ref, release);
	return pin;
}

void op_pin_drop(struct op_pin **pin)
{
	if (*pin)
		op_ref_put(&TAKE(*pin)->ref);
}

void op_pin_keep(struct op_pin **slot, struct op_pin *pin)
{
	struct op_symbols *symbols = pin->symbols;

	op_pin_let_go(slot);
	if (symbols->pin_count >= symbols->pins_max)
		op_pin_let_go(TAILQ_FIRST(&symbols->pins)->slot);
	op_ref_get(&pin->ref);
	*slot = pin;
	pin->slot = slot;
	pin->used = op_now();
	TAILQ_INSERT_TAIL(&symbols->pins, pin, link);
	symbols->pin_count++;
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
	}
	return pin;
}

void op_pin_let_go(struct op_pin **slot)
{
	struct op_pin *pin = *slot;

	if (pin) {
		TAILQ_REMOVE(&pin->symbols->pins, pin, link);
		pin->symbols->pin_count--;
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
