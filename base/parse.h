/*
 * Values as people type them. Parsers take a trimmed string, and leave the result alone on error.
 */
#pragma once

#include "base/error.h"
#include "base/text.h"

/* Drops blanks (no-break spaces too), line ends and a byte order mark from both ends, in place. */
char *op_trim(char *value);

/* Cuts the next item off a list separated by blanks, commas and line ends; NULL at its end. */
char *op_next_item(char **list);

/* Decimal or 0x hex, from `min` to `max`; 010 is ten. */
int op_parse_number(const char *value, uint64_t min, uint64_t max, uint64_t *number,
                    struct op_error *err);

/* The same, with an optional K, M or G for powers of 1024. */
int op_parse_bytes(const char *value, uint64_t min, uint64_t max, uint64_t *bytes,
                   struct op_error *err);

/* 1/0, on/off, yes/no, true/false. */
int op_parse_switch(const char *value, bool *on, struct op_error *err);

/* Seconds with up to nine decimals, as nanoseconds. */
int op_parse_seconds(const char *value, uint64_t *ns, struct op_error *err);
void op_format_seconds(struct op_text *text, uint64_t ns);

/* The index of `value` in a list that ends with NULL, in any letter case, or -EINVAL. */
int op_parse_keyword(const char *value, const char *const *keywords, struct op_error *err);
