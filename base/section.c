#include "base/section.h"

#include <string.h>

struct header {
	uint32_t type;
	uint32_t size; /* of the data, in bytes; zeroes pad it to a whole word */
};

static struct header *header_at(const struct op_sections *sections, size_t word)
{
	return (struct header *)(uintptr_t)(sections + 1) + word;
}

static size_t words_of(size_t size)
{
	return OP_SECTION_BYTES(size) / sizeof(uint64_t);
}

/* Returns the word at which the section starts. The block must have that type. */
static size_t start_of(const struct op_sections *sections, enum op_section_type type)
{
	size_t word = 0;

	while (header_at(sections, word)->type != type)
		word += words_of(header_at(sections, word)->size);
	return word;
}

void *op_sections_add(struct op_sections *sections, enum op_section_type type, size_t size)
{
	if (!sections || sections->types & OP_SECTION_BIT(type) ||
	    size > OP_SECTIONS_MAX_WORDS * sizeof(uint64_t) ||
	    sections->words + words_of(size) > sections->capacity)
		return NULL;
	struct header *header = header_at(sections, sections->words);

	memset(header, 0, OP_SECTION_BYTES(size));
	*header = (struct header){ type, (uint32_t)size };
	sections->types |= OP_SECTION_BIT(type);
	sections->words += (uint16_t)words_of(size);
	return header + 1;
}

struct op_section op_sections_find(const struct op_sections *sections, enum op_section_type type)
{
	if (!(op_sections_types(sections) & OP_SECTION_BIT(type)))
		return (struct op_section){ 0 };
	const struct header *header = header_at(sections, start_of(sections, type));

	return (struct op_section){ header + 1, header->size };
}

void op_sections_remove(struct op_sections *sections, enum op_section_type type)
{
	if (!(op_sections_types(sections) & OP_SECTION_BIT(type)))
		return;
	const size_t start = start_of(sections, type);
	const size_t words = words_of(header_at(sections, start)->size);

	sections->types &= ~OP_SECTION_BIT(type);
	sections->words -= (uint16_t)words;
	memmove(header_at(sections, start), header_at(sections, start + words),
	        (sections->words - start) * sizeof(uint64_t));
}

void op_sections_copy(void *to, const struct op_sections *sections)
{
	if (!op_sections_types(sections))
		return;
	memcpy(to, sections, op_sections_size(sections));
	((struct op_sections *)to)->capacity = 0;
}

struct op_sections *op_sections_select(struct op_sections *sections, uint32_t types,
                                       struct op_section_buffer *buffer)
{
	if (!(op_sections_types(sections) & ~types))
		return sections;
	struct op_sections *selected = op_sections_start(buffer);

	for (size_t word = 0; word < sections->words;) {
		const struct header *header = header_at(sections, word);
		void *data = types & OP_SECTION_BIT(header->type)
		                     ? op_sections_add(selected, header->type, header->size)
		                     : NULL;

		if (data)
			memcpy(data, header + 1, header->size);
		word += words_of(header->size);
	}
	return selected;
}

void op_sections_set_memory_access(struct op_sections *sections,
                                   const struct op_memory_access *access)
{
	op_sections_remove(sections, OP_SECTION_MEMORY);
	if (!access->addr && !access->weight && !access->has_data_src)
		return;
	struct op_memory_access *data = op_sections_add(sections, OP_SECTION_MEMORY, sizeof(*data));

	if (data)
		*data = *access;
}

struct op_ibs_registers op_ibs_registers_of(const struct op_sections *sections)
{
	const struct op_section section = op_sections_find(sections, OP_SECTION_IBS);
	struct op_ibs_registers registers = {
		.count = (uint32_t)MIN(section.size / sizeof(uint64_t), OP_IBS_REGISTERS_MAX),
	};

	if (section.data)
		memcpy(registers.values, section.data, registers.count * sizeof(uint64_t));
	return registers;
}
