/*
 * Builds text or bytes. Start from { 0 }. Running out of memory, or past `limit`, sets `failed`
 * permanently and drops what follows, so a writer checks once, at the end.
 */
#pragma once

#include <string.h>

#include "base/util.h"

struct op_text {
	char *data;
	size_t size;
	size_t capacity;
	size_t limit; /* 0: none */
	bool failed;
};

#define AUTO_TEXT CLEANUP(op_text_free)

void op_text_free(struct op_text *text);
bool op_text_grow(struct op_text *text, size_t more);

/* Room for `more` bytes at the end, or NULL. The caller adds what it wrote to `size`. */
static inline char *op_text_room(struct op_text *text, size_t more)
{
	if ((more >= text->capacity - text->size || text->failed) && !op_text_grow(text, more))
		return NULL;
	return text->data + text->size;
}

static inline void op_text_bytes(struct op_text *text, const void *bytes, size_t size)
{
	char *room = op_text_room(text, size);

	if (room && size) {
		memcpy(room, bytes, size);
		text->size += size;
	}
}

static inline void op_text_add(struct op_text *text, const char *string)
{
	op_text_bytes(text, string, strlen(string));
}

static inline void op_text_char(struct op_text *text, char character)
{
	op_text_bytes(text, &character, 1);
}

void op_text_printf(struct op_text *text, const char *format, ...) PRINTF_LIKE(2, 3);
void op_text_decimal(struct op_text *text, uint64_t value);
/* With 0x. */
void op_text_hex(struct op_text *text, uint64_t value);

enum {
	OP_DIGITS_MAX = 20,
};

/*
 * The same two for a buffer with room for OP_DIGITS_MAX bytes. They return the end, and add no NUL.
 */
char *op_put_decimal(char *at, uint64_t value);
char *op_put_hex(char *at, uint64_t value);

/*
 * An untrusted name as one field of valid UTF-8: \t, \n and \\, and \xNN for other control
 * characters, invalid UTF-8 and each byte of `also`, where a blank stands for all of Unicode's.
 */
void op_text_escaped(struct op_text *text, const char *name, const char *also);

/* Puts blanks between `size` bytes of NUL-terminated words, and ends them; needs one byte more. */
char *op_join_words(char *words, size_t size);

/* The text so far, NUL-terminated; valid until the next change. */
const char *op_text_string(struct op_text *text);
