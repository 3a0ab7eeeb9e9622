/* SPDX-License-Identifier: MIT */
/*
 * fp32 data that is cheap to write and to check. Element i of a ramp is
 * ramp_at(i) + offset: a small integer, so sums over ranks are exact.
 */
#ifndef ZCOLL_BENCH_PATTERN_H
#define ZCOLL_BENCH_PATTERN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RAMP_ROW 1024
#define RAMP_ROWS 1021 /* prime, so that no aligned chunk equals another */

static inline int ramp_at(size_t index)
{
	return (int)(index % RAMP_ROW + index / RAMP_ROW % RAMP_ROWS);
}

void ramp_write(float *buf, size_t count, int offset);
/* Reads every element, and returns their sum as integers, modulo 2^32. */
uint32_t ramp_sum(const float *buf, size_t count);
/* Whether each element i is @factor * ramp_at(i) + @offset. */
bool ramp_equals(const float *buf, size_t count, int factor, int offset);

#endif /* ZCOLL_BENCH_PATTERN_H */
