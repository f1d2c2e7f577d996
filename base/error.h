/* An error is an errno and a message. It is made where the cause is known, and says what to do. */
#pragma once

#include <errno.h>

#include "base/util.h"

enum {
	OP_ERROR_MAX = 512
};

struct op_error {
	int code;
	char text[OP_ERROR_MAX];
};

/* `err` may be NULL. */
void op_error_set(struct op_error *err, int code, const char *format, ...) PRINTF_LIKE(3, 4);

/* As op_error_set, and appends what the errno means, naming the limit behind it if it has one. */
void op_error_set_system(struct op_error *err, int code, const char *format, ...) PRINTF_LIKE(3, 4);

/* Puts "PREFIX: " before the message. */
void op_error_prefix(struct op_error *err, const char *format, ...) PRINTF_LIKE(2, 3);

/* Always negative, which static analysis can see. */
static inline int op_negative(int code)
{
	return code > 0 ? -code : -EIO;
}

/* These record the error and return -errno: `return op_fail(err, EINVAL, "...")`. */
#define op_fail(err, code, ...)                                                                    \
	({                                                                                         \
		const int failed_with = (code);                                                    \
		op_error_set(err, failed_with, __VA_ARGS__);                                       \
		op_negative(failed_with);                                                          \
	})
#define op_fail_system(err, code, ...)                                                             \
	({                                                                                         \
		const int failed_with = (code);                                                    \
		op_error_set_system(err, failed_with, __VA_ARGS__);                                \
		op_negative(failed_with);                                                          \
	})
#define op_fail_errno(err, ...) op_fail_system(err, errno, __VA_ARGS__)
#define op_fail_memory(err)                                                                        \
	op_fail(err, ENOMEM, "out of memory; raise the memory limit or free some")
