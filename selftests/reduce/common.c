// SPDX-License-Identifier: MIT
#include <string.h>

#include "common.h"

const struct layout layouts[ZCOLL_NR_TYPES] = {
	[ZCOLL_F64] = { 11, 52, 0x3ff0000000000000, 0x7fefffffffffffff,
			0x7ff8000000000000 },
	[ZCOLL_F32] = { 8, 23, 0x3f800000, 0x7f7fffff, 0x7fc00000 },
	[ZCOLL_F16] = { 5, 10, 0x3c00, 0x7bff, 0x7e00 },
	[ZCOLL_BF16] = { 8, 7, 0x3f80, 0x7f7f, 0x7fc0 },
	[ZCOLL_F8_E4M3] = { 4, 3, 0x38, 0x7e, 0x7f },
	[ZCOLL_F8_E5M2] = { 5, 2, 0x3c, 0x7b, 0x7e },
};

uint64_t get_element(enum zcoll_type type, const void *array, size_t i)
{
	uint64_t bits = 0;

	memcpy(&bits, (const char *)array + i * size_of(type), size_of(type));
	return bits;
}

void set_element(enum zcoll_type type, void *array, size_t i, uint64_t bits)
{
	memcpy((char *)array + i * size_of(type), &bits, size_of(type));
}

uint64_t random_bits(void)
{
	static uint64_t state = 1;

	state = state * 6364136223846793005 + 1442695040888963407;
	return (state ^ state >> 32) * 0x9e3779b97f4a7c15 >> 32 |
	       (state & 0xffffffff00000000);
}
