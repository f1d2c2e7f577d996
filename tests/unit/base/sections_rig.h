/* Sections for tests. They share one buffer, so a block holds only until the next is made. */
#pragma once

#include <string.h>

#include "base/section.h"
#include "tests/unit/unit.h"

/* A type that the daemon has no code for. */
#define UNKNOWN_SECTION ((enum op_section_type)(OP_SECTION_TYPE_LIMIT - 1))
#define ACCESS(...) with_access(no_sections(), (struct op_memory_access){ __VA_ARGS__ })

static inline struct op_sections *no_sections(void)
{
	static struct op_section_buffer buffer;

	return op_sections_start(&buffer);
}

static inline struct op_sections *
with_section(struct op_sections *sections, enum op_section_type type, const void *data, size_t size)
{
	void *to = op_sections_add(sections, type, size);

	if (!to)
		abort();
	memcpy(to, data, size);
	return sections;
}

static inline struct op_sections *with_access(struct op_sections *sections,
                                              struct op_memory_access access)
{
	op_sections_set_memory_access(sections, &access);
	return sections;
}

static inline struct op_sections *with_ibs(struct op_sections *sections, const uint64_t *registers,
                                           size_t count)
{
	return with_section(sections, OP_SECTION_IBS, registers, count * sizeof(*registers));
}

static inline void assert_access(const struct op_sections *sections,
                                 struct op_memory_access expected)
{
	const struct op_memory_access access = op_memory_access_of(sections);

	assert_int_equal(access.addr, expected.addr);
	assert_int_equal(access.weight, expected.weight);
	assert_int_equal(access.data_src, expected.data_src);
	assert_int_equal(access.has_data_src, expected.has_data_src);
}
