/*
 * A descriptor that keeps a file within reach. Closing one can wait for a disk, so that is a job.
 * Pins kept in a slot are let go when they have not been used for a while, or at the cap, where
 * whoever has the most loses one.
 */
#pragma once

#include "symbols/quota.h"

struct op_pin {
	struct op_ref ref;
	int fd;
	uint64_t device;
	struct op_symbolizer *symbolizer;
	struct op_work close;
	struct op_pin **slot;
	struct op_quota *quota;
	TAILQ_ENTRY(op_pin) link;
	TAILQ_ENTRY(op_pin) quota_link;
	uint64_t used;
};

#define AUTO_PIN CLEANUP(op_pin_drop)

/* Owns `fd`, even when it gives NULL for want of room; a negative one gives NULL too. */
struct op_pin *op_pin_new(struct op_symbolizer *symbolizer, int fd, uint64_t device);
/* Puts the reference, if there is one, and clears the variable. */
void op_pin_drop(struct op_pin **pin);

/* These three need the symbols' lock, which guards slots. */
void op_pin_keep(struct op_pin **slot, struct op_pin *pin, uint64_t quota_id);
/* A new reference, or NULL. Makes the pin young again. */
struct op_pin *op_pin_use(struct op_pin **slot);
void op_pin_let_go(struct op_pin **slot);

/* The pool's alarm. */
void op_pins_age(struct op_symbolizer *symbolizer);
