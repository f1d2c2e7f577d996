/*
 * Sends profiles oldest first, one part at a time, from a bounded queue. Nothing here waits but
 * push_uploader_poll, so a slow server never delays the next interval.
 */
#pragma once

#include "cli/push/counters.h"
#include "cli/push/options.h"

struct push_uploader;

/* Checks the URL, the labels and the token, and sends nothing. Both arguments must outlive it. */
struct push_uploader *push_uploader_new(const struct push_options *options,
                                        struct push_counters *totals, struct op_error *err);

/* Takes the profile's bytes. A full queue drops its oldest. */
void push_uploader_add(struct push_uploader *uploader, struct push_profile *profile);

/* Sends until something happens, one of `wake` is readable, or `deadline`. */
int push_uploader_poll(struct push_uploader *uploader, const int wake[static 2], uint64_t deadline,
                       struct op_error *err);

/* Goes on sending for one time-out at most, and counts what is left. */
void push_uploader_flush(struct push_uploader *uploader);
void push_uploader_free(struct push_uploader *uploader);
