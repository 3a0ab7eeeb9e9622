/* SPDX-License-Identifier: MIT */
/*
 * A pattern of fp32 data that is cheap to write and to check. Element i is
 * pattern_at(i) + offset. That is a small integer, so sums over ranks are
 * exact.
 */
#ifndef ZCOLL_BENCH_PATTERN_H
#define ZCOLL_BENCH_PATTERN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PATTERN_ROW 1024
#define PATTERN_ROWS 1021 /* prime, so that no aligned chunk equals another */

static inline int pattern_at(size_t index)
{
	return (int)(index % PATTERN_ROW + index / PATTERN_ROW % PATTERN_ROWS);
}

void pattern_write(float *buf, size_t count, int offset);
/* Reads every element, and returns their sum as integers, modulo 2^32. */
uint32_t pattern_sum(const float *buf, size_t count);
/* Whether each element i is @factor * pattern_at(i) + @offset. */
bool pattern_equals(const float *buf, size_t count, int factor, int offset);

#endif /* ZCOLL_BENCH_PATTERN_H */
