/*
 * To the kernel's filters, each argument of a system call is an unsigned word. The upper half of a
 * 32-bit one holds whatever the caller left there, and nothing can mask it, so such an argument is
 * compared bit by bit.
 */
#include "pmu/filter_text.h"

#include <ctype.h>
#include <inttypes.h>

#define BLANKS " \t\n\v\f\r"

/* An operator comes before any that begins it. */
enum relation {
	EQUAL,
	UNEQUAL,
	AT_MOST,
	AT_LEAST,
	BELOW,
	ABOVE,
	SHARES_BITS,
	RELATIONS
};
static const char *const operators[RELATIONS] = { "==", "!=", "<=", ">=", "<", ">", "&" };

struct argument {
	const char *name;
	uint64_t bits; /* of the word that are its own */
	uint64_t sign; /* 0 if it is unsigned */
};

static void add_test(struct op_text *out, const struct argument *argument, const char *before,
                     uint64_t mask, const char *after)
{
	op_text_printf(out, "%s%s&%#" PRIx64 "%s", before, argument->name, mask, after);
}

static void add_equal(struct op_text *out, const struct argument *argument, uint64_t value)
{
	if (argument->bits == UINT64_MAX) {
		op_text_printf(out, "%s==%" PRIu64, argument->name, value);
		return;
	}
	add_test(out, argument, "!(", argument->bits & ~value, ")");
	for (; value; value &= value - 1)
		add_test(out, argument, "&&", value & -value, "");
}

/* Down from the top, it needs each 1 of the value until it has a 1 where the value has none. */
static void add_unsigned_at_least(struct op_text *out, const struct argument *argument,
                                  uint64_t value)
{
	uint64_t zeroes = 0;
	int depth = 0;

	if (argument->bits == UINT64_MAX || !value) {
		op_text_printf(out, "%s>=%" PRIu64, argument->name, value);
		return;
	}
	for (uint64_t bit = argument->bits / 2 + 1; value; bit >>= 1) {
		if (!(value & bit)) {
			zeroes |= bit;
			continue;
		}
		if (zeroes)
			add_test(out, argument, "(", zeroes, "||");
		depth += zeroes != 0;
		zeroes = 0;
		value &= ~bit;
		add_test(out, argument, "", bit, value ? "&&" : "");
	}
	while (depth--)
		op_text_char(out, ')');
}

static void add_at_least(struct op_text *out, const struct argument *argument, uint64_t value)
{
	if (argument->sign)
		add_test(out, argument, "!(", argument->sign,
		         value & argument->sign ? ")||" : ")&&");
	add_unsigned_at_least(out, argument, value);
}

static void add_comparison(struct op_text *out, const struct argument *argument,
                           enum relation relation, uint64_t value)
{
	const bool is_negated = relation == UNEQUAL || relation == AT_MOST || relation == BELOW;

	op_text_add(out, is_negated ? "(!(" : "(");
	if (relation == SHARES_BITS)
		add_test(out, argument, "", value, "");
	else if (relation == EQUAL || relation == UNEQUAL)
		add_equal(out, argument, value);
	else if (relation == AT_LEAST || relation == BELOW)
		add_at_least(out, argument, value);
	else if (value == argument->bits - argument->sign)
		add_test(out, argument, "", 0, ""); /* nothing is above the largest */
	else
		add_at_least(out, argument, (value + 1) & argument->bits);
	op_text_add(out, is_negated ? "))" : ")");
}

/*
 * Returns how much of `rest`, which follows the field's name, it has rewritten: 0 unless that is an
 * operator and a number.
 */
static int rewrite_comparison(struct op_text *out, const struct op_trace_field *field,
                              const char *rest, struct op_error *err)
{
	const uint64_t bits = field->size == sizeof(uint32_t) ? UINT32_MAX : UINT64_MAX;
	const struct argument argument = { field->name, bits,
		                           field->kind == OP_TRACE_SIGNED ? bits / 2 + 1 : 0 };
	const char *at = rest + strspn(rest, BLANKS);
	enum relation relation = 0;
	char *end;

	while (relation < RELATIONS && !op_starts_with(at, operators[relation]))
		relation++;
	if (relation == RELATIONS)
		return 0;
	at += strlen(operators[relation]);
	at += strspn(at, BLANKS);
	const bool is_negative = *at == '-';

	if (!isdigit((unsigned char)at[is_negative]))
		return 0;
	errno = 0;
	const uint64_t size = strtoull(at + is_negative, &end, 0);
	const uint64_t max = relation == SHARES_BITS ? bits : bits - argument.sign;

	if (isalnum((unsigned char)*end))
		return 0;
	if (errno || size > (is_negative ? argument.sign : max))
		return op_fail(err, EINVAL,
		               "%s is from %s%" PRIu64 " to %" PRIu64
		               ", so it cannot be compared with %.*s",
		               field->name, argument.sign ? "-" : "", argument.sign,
		               bits - argument.sign, (int)MIN(end - at, 40), at);
	add_comparison(out, &argument, relation, (is_negative ? -size : size) & bits);
	return (int)(end - rest);
}

/* Whether reports show it as anything but the kernel's unsigned word. */
static bool is_narrowed(const struct op_trace_field *field)
{
	return field->kind == OP_TRACE_SIGNED ||
	       (field->kind == OP_TRACE_UNSIGNED && field->size == sizeof(uint32_t));
}

/* The kernel looks for a pointer's string in its own memory unless the field ends in .ustring. */
static bool is_user_string(const struct op_trace_field *field, const char *rest)
{
	rest += strspn(rest, " \t=!~");
	return (field->kind == OP_TRACE_PATH || field->kind == OP_TRACE_HEX) &&
	       (*rest == '"' || *rest == '\'');
}

static const struct op_trace_field *find_field(const struct op_trace_format *format,
                                               const char *name, size_t size)
{
	for (const struct op_trace_field *field = format->fields;
	     field < format->fields + format->count; field++)
		if (strlen(field->name) == size && memcmp(field->name, name, size) == 0)
			return field;
	return NULL;
}

/* The length of a quoted string, a word, or any other one character. */
static size_t token_size(const char *at)
{
	size_t size = 0;

	if (*at == '"' || *at == '\'') {
		const char *end = strchrnul(at + 1, *at);

		return (size_t)(end - at) + (*end != '\0');
	}
	while (isalnum((unsigned char)at[size]) || at[size] == '_')
		size++;
	return MAX(size, 1);
}

int op_filter_rewrite(struct op_text *out, const char *filter, const struct op_trace_format *format,
                      struct op_error *err)
{
	for (const char *at = filter; *at;) {
		const size_t size = token_size(at);
		const struct op_trace_field *field = find_field(format, at, size);
		const int taken = field && is_narrowed(field)
		                          ? rewrite_comparison(out, field, at + size, err)
		                          : 0;

		if (taken < 0)
			return taken;
		if (!taken)
			op_text_printf(out, "%.*s%s", (int)size, at,
			               field && is_user_string(field, at + size) ? ".ustring" : "");
		at += size + (size_t)taken;
	}
	return out->failed ? op_fail_memory(err) : 0;
}
