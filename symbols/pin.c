#include "symbols/pin.h"

enum {
	/* Room for the pins that threads hold without op_pin_keep. */
	PINS_IN_USE_MAX = 128
};

/* Confined instances divide their descriptors equally. */
static size_t max_kept(const struct op_symbolizer *symbolizer)
{
	const struct op_symbolizer *shared = symbolizer->shared;

	if (!shared)
		return symbolizer->pins_max;
	return MIN(symbolizer->pins_max,
	           MAX(shared->confined_pins_max / shared->confined_count, 1));
}

static void close_now(struct op_work *job, bool cancelled UNUSED)
{
	struct op_pin *pin = CONTAINER_OF(job, struct op_pin, close);

	close(pin->fd);
	pin->symbolizer->open_pins--;
	free(pin);
}

static void release(struct op_ref *ref)
{
	struct op_pin *pin = CONTAINER_OF(ref, struct op_pin, ref);

	if (!op_workqueue_submit(pin->symbolizer->workqueue,
	                         op_queue_key(OP_QUEUE_CLOSE, pin->device), &pin->close))
		close_now(&pin->close, true);
}

struct op_pin *op_pin_new(struct op_symbolizer *symbolizer, int fd, uint64_t device)
{
	/* Where closing stalls, the descriptors that wait for it must not pile up. */
	const bool has_room = symbolizer->open_pins < 2 * max_kept(symbolizer) + PINS_IN_USE_MAX;
	struct op_pin *pin = fd >= 0 && has_room ? malloc(sizeof(*pin)) : NULL;

	if (!pin) {
		op_close(&fd);
		return NULL;
	}
	*pin = (struct op_pin){ .fd = fd, .device = device, .symbolizer = symbolizer };
	pin->close.run = close_now;
	symbolizer->open_pins++;
	op_ref_init(&pin->ref, release);
	return pin;
}

void op_pin_drop(struct op_pin **pin)
{
	if (*pin)
		op_ref_put(&TAKE(*pin)->ref);
}

void op_pin_keep(struct op_pin **holder, struct op_pin *pin, uint64_t quota_id)
{
	struct op_symbolizer *symbolizer = pin->symbolizer;

	op_pin_release(holder);
	while (symbolizer->pin_count >= max_kept(symbolizer))
		op_pin_release(TAILQ_FIRST(&op_quota_with_max_pins(symbolizer)->pins)->holder);
	pin->quota = op_quota_get(symbolizer, quota_id);
	if (!pin->quota)
		return;
	op_ref_get(&pin->ref);
	*holder = pin;
	pin->holder = holder;
	pin->used = op_now();
	TAILQ_INSERT_TAIL(&symbolizer->pins, pin, link);
	TAILQ_INSERT_TAIL(&pin->quota->pins, pin, quota_link);
	symbolizer->pin_count++;
	pin->quota->pin_count++;
	op_workqueue_set_alarm(symbolizer->workqueue, pin->used + symbolizer->pin_age_ns);
}

struct op_pin *op_pin_use(struct op_pin **holder)
{
	struct op_pin *pin = *holder;

	if (pin) {
		op_ref_get(&pin->ref);
		pin->used = op_now();
		TAILQ_REMOVE(&pin->symbolizer->pins, pin, link);
		TAILQ_INSERT_TAIL(&pin->symbolizer->pins, pin, link);
		TAILQ_REMOVE(&pin->quota->pins, pin, quota_link);
		TAILQ_INSERT_TAIL(&pin->quota->pins, pin, quota_link);
	}
	return pin;
}

void op_pin_release(struct op_pin **holder)
{
	struct op_pin *pin = *holder;

	if (pin) {
		TAILQ_REMOVE(&pin->symbolizer->pins, pin, link);
		TAILQ_REMOVE(&pin->quota->pins, pin, quota_link);
		pin->symbolizer->pin_count--;
		pin->quota->pin_count--;
		op_quota_trim(pin->symbolizer, TAKE(pin->quota));
		op_pin_drop(holder);
	}
}

void op_pins_age(struct op_symbolizer *symbolizer)
{
	LOCKED(&symbolizer->lock);
	/* Those that are nearly due go too, which saves waking up for each. */
	const uint64_t soon = op_now() + symbolizer->pin_age_ns / 8;
	const struct op_pin *pin;

	while ((pin = TAILQ_FIRST(&symbolizer->pins)) && pin->used + symbolizer->pin_age_ns <= soon)
		op_pin_release(pin->holder);
	if (pin)
		op_workqueue_set_alarm(symbolizer->workqueue, pin->used + symbolizer->pin_age_ns);
}
