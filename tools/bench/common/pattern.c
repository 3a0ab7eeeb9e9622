// SPDX-License-Identifier: MIT
/* Writes and reads the test pattern, as an application would use its buffers. */
#include <sys/param.h>

#include "pattern.h"
#include "vectors.h"

WIDE_VECTORS void pattern_write(float *buf, size_t count, int offset)
{
	for (size_t row = 0; row < count; row += PATTERN_ROW) {
		int len = (int)MIN(count - row, PATTERN_ROW);
		int first = pattern_at(row) + offset;

		for (int i = 0; i < len; i++)
			buf[row + i] = (float)(first + i);
	}
}

WIDE_VECTORS uint32_t pattern_sum(const float *buf, size_t count)
{
	uint32_t sum = 0;

	for (size_t i = 0; i < count; i++)
		sum += (int32_t)buf[i];
	return sum;
}

WIDE_VECTORS bool pattern_equals(const float *buf, size_t count, int factor,
				 int offset)
{
	int wrong = 0;

	for (size_t row = 0; row < count; row += PATTERN_ROW) {
		int len = (int)MIN(count - row, PATTERN_ROW);
		int first = factor * pattern_at(row) + offset;

		for (int i = 0; i < len; i++)
			wrong |= buf[row + i] != (float)(first + factor * i);
	}
	return !wrong;
}
