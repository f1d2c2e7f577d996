/*
 * The numbers that stand for files in the word stream. A cookie comes from its path's hash, so
 * that one kept from another run or mount never names the wrong file. Any thread may call these.
 */
#pragma once

#include "base/text.h"

struct op_cookies;

enum {
	OP_COOKIES_MAX_BYTES = 16 << 20
};

/* NULL when out of memory. */
struct op_cookies *op_cookies_new(size_t max_bytes);
/* Takes NULL. */
void op_cookies_free(struct op_cookies *cookies);
/* Ends the life of every cookie. */
void op_cookies_clear(struct op_cookies *cookies);

/* The same cookie for the same path; OP_INVALID_COOKIE past the cap or out of memory. */
uint64_t op_cookies_add(struct op_cookies *cookies, const char *path);

/* A cookie's index, from 0 in the order in which they were added; or -ENOENT. */
int op_cookies_find(struct op_cookies *cookies, uint64_t cookie);
/* The cookie at an index, or OP_NO_COOKIE. Appends its path, unless `path` is NULL. */
uint64_t op_cookies_at(struct op_cookies *cookies, uint32_t index, struct op_text *path);
