/* For a program that compares a table of offsets with an interpreter's headers. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* How many bytes of a structure to read for the sake of this field. */
#define THROUGH(type, field) ((offsetof(type, field) + sizeof(((type *)NULL)->field) + 7) / 8 * 8)

/* Prints each difference, or else the version. Returns the exit status. */
static inline int compare_layout(const uint16_t *layout, const size_t *offsets, int count,
                                 int major, int minor)
{
	int differences = 0;

	for (int i = 0; i < count; i++)
		if (!layout || layout[i] != offsets[i])
			differences += printf("offset %d is %zu\n", i, offsets[i]);
	if (!differences)
		printf("%d.%d\n", major, minor);
	return differences > 0;
}
