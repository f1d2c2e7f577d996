/*
 * A descriptor that keeps a file within reach. Closing one can wait for a disk, so that is a job.
 * A pin kept by op_pin_keep is released when it has not been used for a while, or at the cap, where
 * the owner with the most loses one.
 */
#pragma once

#include "symbols/quota.h"

struct op_pin {
	struct op_ref ref;
	int fd;
	uint64_t device;
	struct op_symbolizer *symbolizer;
	struct op_work close;
	struct op_pin **holder;
	struct op_quota *quota;
	TAILQ_ENTRY(op_pin) link;
	TAILQ_ENTRY(op_pin) quota_link;
	uint64_t used;
};

#define AUTO_PIN CLEANUP(op_pin_drop)

/* Owns `fd`, also on failure. Returns NULL if there is no room, or if `fd` is negative. */
struct op_pin *op_pin_new(struct op_symbolizer *symbolizer, int fd, uint64_t device);
/* Puts the reference, if there is one, and clears the variable. */
void op_pin_drop(struct op_pin **pin);

/* These three need the symbolizer's lock, which guards each `holder`. */
void op_pin_keep(struct op_pin **holder, struct op_pin *pin, uint64_t quota_id);
/* Returns a new reference, or NULL, and marks the pin as just used. */
struct op_pin *op_pin_use(struct op_pin **holder);
void op_pin_release(struct op_pin **holder);

/* Releases the pins that have been unused too long. The work queue's alarm calls it. */
void op_pins_age(struct op_symbolizer *symbolizer);
